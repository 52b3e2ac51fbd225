"""A folder for lmms-eval's --include_path: a task for each split, its rows, and the functions that it calls."""

import glob
import json
import shutil
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core import accuracy
from vqagen.core.paths import shipped
from vqagen.dataset.exports.stream import Export
from vqagen.dataset.schema import IMAGE, SCHEMA, TEXT_COLUMNS
from vqagen.dataset.writer import GROUP_ROWS
from vqagen.models.prompts import MAX_ANSWER_TOKENS, SHORT_ANSWER

_SCHEMA = pa.schema(
    [*map(SCHEMA.field, TEXT_COLUMNS), *((name, pa.string()) for name in ("view", "split")), ("image", IMAGE)],
    metadata={"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})},
)


def write_lmms_eval(job: Export) -> None:
    # The scoring rules travel as files, so that lmms-eval's environment needs no vqagen.
    shutil.copyfile(shipped("dataset.exports", "vqagen_task.py"), job.folder / "vqagen_task.py")
    shutil.copyfile(accuracy.__file__, job.folder / "vqagen_accuracy.py")
    for split in job.counts:
        rows = (row | {"view": job.view, "split": split, "image": {"bytes": row["image"]}} for row in job.rows(split))
        with pq.ParquetWriter(job.folder / f"{split}.parquet", _SCHEMA, dictionary_pagesize_limit=2**30) as writer:
            while group := list(islice(rows, GROUP_ROWS)):
                writer.write_table(pa.Table.from_pylist(group, _SCHEMA))
        task = f"vqagen_{job.view}_{split}"
        settings = {
            "task": task,
            "dataset_path": "parquet",
            # `datasets` takes a file's name as a pattern.
            "dataset_kwargs": {"data_files": {split: glob.escape(str(job.target / f"{split}.parquet"))}},
            "test_split": split,
            "output_type": "generate_until",
            "doc_to_target": "answer",
            "generation_kwargs": {"max_new_tokens": MAX_ANSWER_TOKENS, "temperature": 0, "do_sample": False},
            "lmms_eval_specific_kwargs": {"default": {"pre_prompt": "", "post_prompt": f"\n{SHORT_ANSWER}"}},
        }
        lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
        lines += [
            f"{name}: !function vqagen_task.{name}" for name in ("doc_to_visual", "doc_to_text", "process_results")
        ]
        lines.append("metric_list:")
        for metric, aggregation in (("accuracy", "mean_accuracy"), ("predictions", "save_predictions")):
            lines += [f"  - metric: {metric}", f"    aggregation: !function vqagen_task.{aggregation}"]
            lines.append("    higher_is_better: true")
        (job.folder / f"{task}.yaml").write_text("\n".join([*lines, ""]), encoding="utf-8")
