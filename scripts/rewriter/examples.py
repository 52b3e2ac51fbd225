"""The model-written rewrites that the embedded rewriter learns from: a file for each persona."""

from pathlib import Path
from typing import NamedTuple

from scripts.vqa_questions import question_text, read_rows, vqa_questions
from vqagen.core.text import tidy

DATA = Path(__file__).with_name("data")


class Example(NamedTuple):
    persona: str
    question: str
    rewrite: str


def read_examples(vqa_folder: Path) -> list[Example]:
    vqa = vqa_questions(vqa_folder, "train") | vqa_questions(vqa_folder, "val")
    return [
        Example(persona=path.stem, question=tidy(question_text(row["question"], vqa)), rewrite=row["rewrite"])
        for path in sorted(DATA.glob("*.tsv"))
        for row in read_rows(path)
    ]
