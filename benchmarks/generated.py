"""Made-up sources and datasets of any size."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.images.codec import Pixels, encode
from vqagen.recipe import Recipe
from vqagen.shards.schema import SCHEMA, VIEWS
from vqagen.shifts import select_shifts
from vqagen.sources.vqa_v2 import OFFICIAL

_LINKS_PER_FILE = 50_000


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
            f"Is the {split} dog number {number % (1 + questions * 7 // 10)} asleep?" for number in range(questions)
        )
        records = [pair | {"question": text} for pair, text in zip(ids, texts, strict=True)]
        (folder / f"v2_OpenEnded_mscoco_{name}_questions.json").write_text(json.dumps({"questions": records}))
        annotations = {"annotations": [pair | labels for pair in ids]}
        (folder / f"v2_mscoco_{name}_annotations.json").write_text(json.dumps(annotations))
        first_id += photos


def write_scorable(out: Path, photos: int, questions: int) -> list[str]:
    """A finished dataset of 19 rows a question, without image bytes. Returns its ids."""
    (out / "data").mkdir(parents=True)
    rng, (images, texts), shards, ids = np.random.default_rng(0), select_shifts(Recipe()), {}, []
    for number, members in enumerate(np.array_split(np.arange(questions), -(-photos // 100))):
        rows = []
        for question in members.tolist():
            answers = [f"word {answer}" for answer in (rng.zipf(1.5, 10) % 3000).tolist()]
            shared = {"question_id": str(question), "image_id": str(question * photos // questions)}
            shared |= {"answers": answers, "answer": answers[0], "answer_type": "other", "question_type": "what"}
            for slot, (image, text) in enumerate(zip(images, map(texts.__getitem__, rng.permutation(19)), strict=True)):
                shifts = {"image_shift": image.name, "image_family": image.family, "severity": 3 if slot < 15 else None}
                shifts |= {"question_shift": text.name, "question_family": text.family}
                rows.append({"id": f"{question}-{slot:02d}", **shared, **shifts})
        path = out / f"data/val-{number:05d}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, SCHEMA), path, row_group_size=5 * 19)
        views = dict.fromkeys(VIEWS, len(rows)) | {"clean": len(members)}
        shards[path.stem] = {"rows": len(rows), "bytes": path.stat().st_size, "sha256": "", "views": views}
        ids += [row["id"] for row in rows]
    manifest = {"format": "vqagen", "format_version": 1, "complete": True, "source": {"name": "vqa_v2"}}
    (out / "manifest.json").write_text(
        json.dumps(manifest | {"splits": ["val"], "planned_shards": shards, "shards": shards})
    )
    return ids
