"""Data files name a VQA v2 question as `vqa:ID`, and its text is read from the user's copy."""

import csv
import gzip
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

_PREFIX = "vqa:"


def vqa_questions(folder: Path, split: str) -> dict[str, str]:
    [path] = folder.glob(f"v2_OpenEnded_mscoco_{split}2014_questions.json*")
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        return {f"{_PREFIX}{row['question_id']}": row["question"] for row in json.load(file)["questions"]}


def question_text(entry: str, vqa: Mapping[str, str]) -> str:
    return vqa[entry] if entry.startswith(_PREFIX) else entry


def read_rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
