"""The relevance survey: a blind page for raters, and the key that says which question was which."""

import json
import random
from pathlib import Path
from typing import Any

from vqagen.analysis.ratings import CONDITIONS
from vqagen.core.english import content_stems
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.records import NONE
from vqagen.dataset.built import Built
from vqagen.pages import embedded, write_page

MOST_SETS, _SIDE, _BYTES = 100, 640, 100_000
# Few photos have any one of these, so a question about it is unlikely to fit by chance.
_THINGS = content_stems(
    "bicycle car motorcycle airplane plane bus train truck boat bird cat dog horse sheep cow elephant bear zebra "
    "giraffe umbrella suitcase frisbee ski snowboard kite bat skateboard surfboard racket banana apple sandwich "
    "broccoli carrot pizza donut cake couch bed toilet television laptop keyboard phone microwave oven sink "
    "refrigerator clock vase scissors toothbrush bench hydrant"
)


def key_path(page: Path) -> Path:
    return page.with_suffix(".key.json")


def _irrelevant(own: list[dict[str, Any]], pool: list[dict[str, Any]], rng: random.Random) -> str:
    """Another photo's question: one that names a thing, and shares no word with this photo's questions or answers."""
    known = {term for row in own for text in (row["question"], row["answer"] or "") for term in content_stems(text)}

    def unfitness(row: dict[str, Any]) -> tuple[int, bool]:
        content = content_stems(row["question"])
        return len(known.intersection(content)), _THINGS.isdisjoint(content)

    texts = {row["question"] for row in own}
    others = [row for row in pool if row["image_id"] != own[0]["image_id"] and row["question"] not in texts]
    if not others:
        raise InputError("A survey needs other photos' questions as its irrelevant ones. Build more photos.")
    return min(rng.sample(others, len(others)), key=unfitness)["question"]


def write_survey(corpus: Built, page: Path, sets: int, seed: int) -> int:
    """Returns the number of sets, which is at most one a photo."""
    if not 1 <= sets <= MOST_SETS:
        raise InputError(f"--sets must be from 1 to {MOST_SETS}, not {sets}.")
    rng, sampled = random.Random(seed), corpus.sampled_rows("joint", 50 * sets, seed)
    candidates = [(part, at, row) for part, rows in sampled.items() for at, row in enumerate(rows.to_pylist())]
    pool = [row | {"question": row["source_question"], "answer": row["source_answer"]} for _, _, row in candidates]
    rng.shuffle(candidates)
    # A set shows one answer beside the original and its rewrite, so a question with a new label will not do.
    chosen = {
        row["image_id"]: (part, at)
        for part, at, row in candidates
        if row["question_shift"] != NONE and row["relabelled_by"] != "question"
    }
    if not chosen:
        raise InputError(f"{corpus.name} has no rewritten question to rate.")
    shown, items = [], {}
    for number, (part, at) in enumerate(list(chosen.values())[:sets], 1):
        [row] = corpus.with_images(part, "joint", sampled[part][at : at + 1])
        own = [each for each in corpus.rows(part, "clean").to_pylist() if each["image_id"] == row["image_id"]]
        texts = dict(
            zip(CONDITIONS, (row["source_question"], row["question"], _irrelevant(own, pool, rng)), strict=True)
        )
        questions = {}
        for letter, condition in zip("abc", rng.sample(CONDITIONS, len(CONDITIONS)), strict=True):
            questions[f"{number}{letter}"] = texts[condition]
            origin = {name: row[name] for name in ("id", "image_shift", "question_shift")}
            items[f"{number}{letter}"] = {"condition": condition, "question": texts[condition], **origin}
        about = {"image": embedded(row["image"], _SIDE, _BYTES), "answer": row["answer"], "questions": questions}
        shown.append(about | {name: row[name] for name in ("context", "choices") if row[name]})
    key: dict[str, Any] = {
        "format": "vqagen-survey",
        "format_version": 1,
        "survey": digest(items, shown)[:16],
        "items": items,
    }
    write_with_key("survey", page, key, sets=shown)
    return len(shown)


def write_with_key(template: str, page: Path, key: dict[str, Any], **values: Any) -> None:
    if key_path(page).exists() and key["survey"] not in key_path(page).read_text(encoding="utf-8"):
        raise InputError(f"{key_path(page)} is another survey's key, which its ratings need. Choose another name.")
    write_page(template, page, survey=key["survey"], **values)
    key_path(page).write_text(json.dumps(key, indent=1) + "\n", encoding="utf-8")
