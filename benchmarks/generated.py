"""Made-up sources and datasets of any size."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core.codec import Pixels, encode
from vqagen.core.settings import Recipe
from vqagen.dataset.folder import FORMAT_VERSION
from vqagen.dataset.schema import SCHEMA, VIEWS, schema_of
from vqagen.shifts.selection import select_shifts
from vqagen.sources.vqa_v2 import OFFICIAL

DISTINCT_SHARE = 0.7
_LINKS_PER_FILE, _QUESTIONS_PER_SHARD = 50_000, 534


def write_source(folder: Path, photos_and_questions: dict[str, tuple[int, int]], pictures: list[Pixels]) -> None:
    """Photos are links to a few files. As in VQA v2, about 30% of questions repeat an earlier text."""
    first_id = 0
    for split, (photos, questions) in photos_and_questions.items():
        name = OFFICIAL[split].coco_name
        (folder / name).mkdir(parents=True)
        paths = [folder / name / f"COCO_{name}_{first_id + number:012d}.jpg" for number in range(photos)]
        originals = len(pictures) * (1 + photos // _LINKS_PER_FILE)
        for number, path in enumerate(paths):
            if number < originals:
                path.write_bytes(encode(pictures[number % len(pictures)], "jpeg"))
            else:
                os.link(paths[number % originals], path)
        answers = [{"answer": "yes", "answer_confidence": "yes", "answer_id": number} for number in range(1, 11)]
        labels = {"answers": answers, "multiple_choice_answer": "yes", "answer_type": "yes/no", "question_type": "is"}
        ids = [
            {"image_id": (image := first_id + number % photos), "question_id": image * 1000 + number // photos}
            for number in range(questions)
        ]
        texts = (
            f"Is the {split} dog number {number % (1 + int(questions * DISTINCT_SHARE))} asleep?"
            for number in range(questions)
        )
        records = [pair | {"question": text} for pair, text in zip(ids, texts, strict=True)]
        (folder / f"v2_OpenEnded_mscoco_{name}_questions.json").write_text(json.dumps({"questions": records}))
        annotations = {"annotations": [pair | labels for pair in ids]}
        (folder / f"v2_mscoco_{name}_annotations.json").write_text(json.dumps(annotations))
        first_id += photos


def write_scorable(out: Path, questions: dict[str, int], format_version: int = FORMAT_VERSION) -> None:
    """A finished dataset of 19 rows a question, in each split, without image bytes. Photos are as many as VQA v2's."""
    (out / "data").mkdir(parents=True)
    rng, (images, texts), shards, first = np.random.default_rng(0), select_shifts(Recipe()), {}, 0
    for split, count in questions.items():
        for number, members in enumerate(np.array_split(first + np.arange(count), -(-count // _QUESTIONS_PER_SHARD))):
            labels = [
                [f"word {answer}" for answer in row] for row in (rng.zipf(1.5, (len(members), 10)) % 3000).tolist()
            ]
            of_row, slots = np.repeat(np.arange(len(members)), 19), np.tile(np.arange(19), len(members))
            rewrites = np.concatenate([rng.permutation(19) for _ in members])
            by_question = {
                "question_id": [str(100_000_000 + each) for each in members],
                "image_id": [str(each * 100 // _QUESTIONS_PER_SHARD) for each in members],
                "source_question": [f"What is thing number {each}?" for each in members],
                "answers": labels,
                "answer": [answers[0] for answers in labels],
                "answer_type": ["other"] * len(members),
                "question_type": ["what"] * len(members),
            }
            columns = {name: pa.array(cells).take(of_row) for name, cells in by_question.items()}
            columns |= {"source_answer": columns["answer"], "source_answers": columns["answers"]}
            columns["id"] = pa.array(f"{each}-{slot:02d}" for each in by_question["question_id"] for slot in range(19))
            columns["severity"] = pa.array(np.full(len(slots), 3, np.int32), mask=slots >= 15)
            for side, shifts, chosen in (("image", images, slots), ("question", texts, rewrites)):
                columns[f"{side}_shift"] = pa.array([shift.name for shift in shifts]).take(chosen)
                columns[f"{side}_family"] = pa.array([shift.family for shift in shifts]).take(chosen)
            columns |= {field.name: pa.nulls(len(slots), field.type) for field in SCHEMA if field.name not in columns}
            path = out / f"data/{split}-{number:05d}.parquet"
            pq.write_table(pa.table(columns, schema_of(format_version)), path, row_group_size=5 * 19)
            views = dict.fromkeys(VIEWS, len(slots)) | {"clean": len(members)}
            shards[path.stem] = {"rows": len(slots), "bytes": path.stat().st_size, "sha256": "", "views": views}
        first += count
    manifest = {"format": "vqagen", "format_version": format_version, "complete": True, "source": {"name": "vqa_v2"}}
    manifest |= {"splits": list(questions), "planned_shards": shards, "shards": shards}
    manifest |= {"shifts": {"image_shifts": [], "question_shifts": []}, "recipe": {"severity": [3]}}
    (out / "manifest.json").write_text(json.dumps(manifest))
