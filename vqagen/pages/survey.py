"""The relevance survey: a blind page for raters, and the key that says which question was which."""

import json
import random
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc

from vqagen.analysis.ratings import CONDITIONS
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.records import NONE
from vqagen.dataset.built import Built
from vqagen.pages import embedded, write_page
from vqagen.pages.controls import Controls

MOST_SETS, _SIDE, _BYTES = 100, 640, 100_000
_QUESTIONS_READ = 5000


class Written(NamedTuple):
    sets: int
    """At most one a photo."""
    built_in_controls: int


def key_path(page: Path) -> Path:
    return page.with_suffix(".key.json")


def write_survey(corpus: Built, page: Path, sets: int, seed: int) -> Written:
    if not 1 <= sets <= MOST_SETS:
        raise InputError(f"--sets must be from 1 to {MOST_SETS}, not {sets}.")
    rng, sampled = random.Random(seed), corpus.sampled_rows("joint", 50 * sets, seed)
    candidates = [(part, at, row) for part, rows in sampled.items() for at, row in enumerate(rows.to_pylist())]
    rng.shuffle(candidates)
    # A set shows one answer beside the original and its rewrite, so a question with a new label will not do.
    chosen = {
        row["image_id"]: (part, at)
        for part, at, row in candidates
        if row["question_shift"] != NONE and row["relabelled_by"] != "question"
    }
    if not chosen:
        raise InputError(f"{corpus.name} has no rewritten question to rate.")
    pool = corpus.sampled_rows("clean", _QUESTIONS_READ, seed).values()
    controls = Controls([text for rows in pool for text in rows["question"].to_pylist()], rng)
    shown: list[dict[str, Any]] = []
    items = {}
    for image_id, (part, at) in chosen.items():
        if len(shown) == sets:
            break
        own = corpus.rows(part, "clean").filter(pc.field("image_id") == image_id).to_pylist()
        if not (control := controls.for_photo(own)):
            continue
        number = len(shown) + 1
        [row] = corpus.with_images(part, "joint", sampled[part][at : at + 1])
        texts = dict(zip(CONDITIONS, (row["source_question"], row["question"], control.question), strict=True))
        questions = {}
        for letter, condition in zip("abc", rng.sample(CONDITIONS, len(CONDITIONS)), strict=True):
            questions[f"{number}{letter}"] = texts[condition]
            origin = {name: row[name] for name in ("id", "image_shift", "question_shift")}
            if condition == "irrelevant":
                origin["built_in"] = control.is_built_in
            items[f"{number}{letter}"] = {"condition": condition, "question": texts[condition], **origin}
        about = {"image": embedded(row["image"], _SIDE, _BYTES), "answer": row["answer"], "questions": questions}
        shown.append(about | {name: row[name] for name in ("context", "choices") if row[name]})
    if not shown:
        raise InputError(f"No question is sure to be irrelevant to any photo of {corpus.name}. Build more photos.")
    key: dict[str, Any] = {
        "format": "vqagen-survey",
        "format_version": 1,
        "survey": digest(items, shown)[:16],
        "items": items,
    }
    write_with_key("survey", page, key, sets=shown)
    return Written(len(shown), sum(item.get("built_in", False) for item in items.values()))


def write_with_key(template: str, page: Path, key: dict[str, Any], **values: Any) -> None:
    if key_path(page).exists() and key["survey"] not in key_path(page).read_text(encoding="utf-8"):
        raise InputError(f"{key_path(page)} is another survey's key, which its ratings need. Choose another name.")
    if page.exists() and page.stat().st_size and key["survey"].encode() not in page.read_bytes():
        raise InputError(f"{page} is another survey, or a report. Choose another name.")
    write_page(template, page, survey=key["survey"], **values)
    key_path(page).write_text(json.dumps(key, indent=1) + "\n", encoding="utf-8")
