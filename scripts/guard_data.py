"""Labelled pairs for the guard, split by original question so that no question is on both sides."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple


class Example(NamedTuple):
    original: str
    rewrite: str
    answer: str | None
    keep: bool

    @property
    def held_out(self) -> bool:
        return hashlib.sha256(self.original.lower().encode()).digest()[0] % 4 == 3


def labelled_pairs(path: Path) -> list[Example]:
    """JSON lines of original, rewrite, answer and label. Those labelled `unsure` are left out."""
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [
        Example(row["original"], row["rewrite"], row["answer"], row["label"] == "keep")
        for row in rows
        if row["label"] != "unsure"
    ]


def small_edits() -> list[Example]:
    examples, original = [], ""
    for line in Path(__file__).with_name("guard_cases.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith(("+", "-")):
            examples.append(Example(original, line[2:], None, line[0] == "+"))
        else:
            original = line
    return examples


def further_pairs(path: Path, part: str) -> list[Example]:
    """The pairs of an unlabelled file that guard_labels.txt labels, for `tuning` or for the `test`."""
    lines = Path(__file__).with_name("guard_labels.txt").read_text(encoding="utf-8").splitlines()
    labels = {key: label for name, label, *keys in map(str.split, lines) if name == part for key in keys}
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [
        Example(row["original"], row["rewrite"], row["answer"], label == "keep")
        for row in rows
        if (label := labels.get(pair_key(row["original"], row["rewrite"])))
    ]


def pair_key(original: str, rewrite: str) -> str:
    return hashlib.sha256(f"{original}\n{rewrite}".encode()).hexdigest()[:9]
