"""A folder for lmms-eval's --include_path: a task for each split, its rows, and the functions that it calls."""

import glob
import json
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core import metrics
from vqagen.core.metrics.posing import usual_instruction
from vqagen.core.metrics.replies import MAX_ANSWER_TOKENS
from vqagen.core.paths import shipped
from vqagen.dataset.exports.stream import Export, short_signature
from vqagen.dataset.manifest import BUILD_KEY
from vqagen.dataset.schema import IMAGE, SCHEMA, TEXT_COLUMNS, Row
from vqagen.dataset.writer import GROUP_ROWS

_ABOUT_THE_TASK = ("view", "split", "metric", BUILD_KEY)
_SCHEMA = pa.schema(
    [
        *map(SCHEMA.field, TEXT_COLUMNS),
        *((name, pa.string()) for name in _ABOUT_THE_TASK),
        ("rotation", pa.int32()),
        ("image", IMAGE),
    ],
    metadata={"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})},
)


def write_lmms_eval(job: Export) -> None:
    # The scoring rules travel as files, so that lmms-eval's environment needs no vqagen.
    shutil.copyfile(shipped("dataset.exports", "vqagen_task.py"), job.folder / "vqagen_task.py")
    (job.folder / "vqagen_metrics").mkdir()
    for module in Path(metrics.__file__).parent.glob("*.py"):
        shutil.copyfile(module, job.folder / "vqagen_metrics" / module.name)
    for split in job.counts:
        docs = _docs(job, split)
        with pq.ParquetWriter(job.folder / f"{split}.parquet", _SCHEMA, dictionary_pagesize_limit=2**30) as writer:
            while group := list(islice(docs, GROUP_ROWS)):
                writer.write_table(pa.Table.from_pylist(group, _SCHEMA))
        task = f"vqagen_{job.view}_{split}"
        (job.folder / f"{task}.yaml").write_text(_task_file(job, task, split), encoding="utf-8")


def _docs(job: Export, split: str) -> Iterator[Row]:
    """`choices` are in the stored order, and `rotation` says how they are shown."""
    about = {
        "view": job.view,
        "split": split,
        "metric": job.built.scoring.metric,
        BUILD_KEY: short_signature(job.built),
    }
    for row in job.rows(split):
        for rotation in job.rotations(row):
            yield row | about | {"rotation": rotation if job.circular else None, "image": {"bytes": row["image"]}}


def _task_file(job: Export, task: str, split: str) -> str:
    metric = job.built.scoring.metric
    prompts = {
        "pre_prompt": "",
        "post_prompt": f"\n{usual_instruction(metric, has_options=False)}",
        "option_post_prompt": f"\n{usual_instruction(metric, has_options=True)}",
    }
    settings = {
        "task": task,
        "task_alias": f"{task} ({metric}{', circular' if job.circular else ''})",
        "dataset_path": "parquet",
        # `datasets` takes a file's name as a pattern.
        "dataset_kwargs": {"data_files": {split: glob.escape(str(job.target / f"{split}.parquet"))}},
        "test_split": split,
        "output_type": "generate_until",
        "doc_to_target": "answer",
        "generation_kwargs": {"max_new_tokens": MAX_ANSWER_TOKENS, "temperature": 0, "do_sample": False},
        "lmms_eval_specific_kwargs": {"default": prompts},
    }
    lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
    lines += [f"{name}: !function vqagen_task.{name}" for name in ("doc_to_visual", "doc_to_text", "process_results")]
    aggregations = {"accuracy": "circular_accuracy" if job.circular else "mean_accuracy"}
    if metric == "pope":
        aggregations |= {"f1": "pope_f1", "yes_share": "pope_yes_share"}
    lines.append("metric_list:")
    for name, aggregation in (aggregations | {"predictions": "save_predictions"}).items():
        lines += [f"  - metric: {name}", f"    aggregation: !function vqagen_task.{aggregation}"]
        lines.append("    higher_is_better: true")
    return "\n".join([*lines, ""])
