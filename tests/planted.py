"""Predictions whose weaknesses are known, for the tables, the figures and the report to find."""

import json
import random
from pathlib import Path
from typing import NamedTuple

import vqagen
from tests.llm_server import LLMServer
from tests.sources import write_vqa
from vqagen.dataset.built import Built

WEAK = {"pixelate": 0.8, "british_critic": 0.5}
"""How often each costs a right answer. Any other shift costs one in twenty."""
WRONG = "<i>mist</i>"


class Planted(NamedTuple):
    dataset: Path
    strong: Path
    weak: Path


def predict(dataset, path, skill, views=("clean", "image", "question", "joint")):
    corpus, rng, lines = Built(dataset), random.Random(path.stem), []
    knows = {question: rng.random() < skill for question in corpus.question_ids()}
    for view in views:
        for row in (row for part in corpus.parts for row in corpus.rows(part, view).to_pylist()):
            shifts = [row[side] for side in ("image_shift", "question_shift") if row[side] != "none"]
            is_right = knows[row["question_id"]] and all(rng.random() > WEAK.get(shift, 0.05) for shift in shifts)
            lines.append(json.dumps({"id": row["id"], "view": view, "answer": row["answer"] if is_right else WRONG}))
    path.write_text("\n".join(lines))
    return path


def write_planted(folder, scheduler):
    data, dataset = write_vqa(folder / "vqa", {"val": 40}), folder / "out"
    with LLMServer() as llm:
        vqagen.build(
            "vqa_v2",
            data,
            dataset,
            image_shifts="brightness,contrast,fog,pixelate",
            question_shifts="american_critic,british_critic,indian_critic,american_elementary_school_student",
            severity="1,5",
            llm_url=llm.url,
            settings={"guard.enabled": False},
            scheduler=scheduler,
            progress=False,
        )
    return Planted(
        dataset, predict(dataset, folder / "strong.jsonl", 0.95), predict(dataset, folder / "weak.jsonl", 0.6)
    )
