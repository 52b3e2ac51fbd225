"""Rows as a report shows them: with their pictures, and with the words that a rewrite changed."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.text import wording
from vqagen.dataset.built import Built
from vqagen.dataset.corpus import of_questions
from vqagen.dataset.schema import Row
from vqagen.pages.gallery import Gallery

SHEETS, SHEET_CELLS, REWRITTEN_QUESTIONS = 3, 24, 12
_LONGEST_TEXT = 1000


class Word(NamedTuple):
    text: str
    is_changed: bool


def compared(source: str, rewrite: str) -> dict[str, list[Word]]:
    """The source's words, with those that were dropped, and the rewrite's, with those that are new."""
    old, new = source[:_LONGEST_TEXT].split(), rewrite[:_LONGEST_TEXT].split()
    matcher = SequenceMatcher(None, list(map(wording, old)), list(map(wording, new)), autojunk=False)
    kept = [(block.a + at, block.b + at) for block in matcher.get_matching_blocks() for at in range(block.size)]
    kept_old, kept_new = {at for at, _ in kept}, {at for _, at in kept}
    return {
        "source_words": _words(old, kept_old, len(source) > _LONGEST_TEXT),
        "words": _words(new, kept_new, len(rewrite) > _LONGEST_TEXT),
    }


def _words(texts: list[str], kept: set[int], is_cut: bool) -> list[Word]:
    return [Word(text, at not in kept) for at, text in enumerate(texts)] + [Word("…", False)] * is_cut


def shown(corpus: Built, gallery: Gallery, part: str, view: str, rows: pa.Table, is_large: bool = True) -> list[Row]:
    return [
        row
        | {"image": gallery.add(row["image"], is_large), "source_image": gallery.add(clean, is_large)}
        | compared(row["source_question"], row["question"])
        for row, clean in corpus.with_both_images(part, view, rows)
    ]


def shown_by_id(corpus: Built, gallery: Gallery, view: str, ids: Collection[str]) -> Iterator[Row]:
    wanted = pa.array(ids, pa.string())
    for part in corpus.parts if ids else ():
        if pc.any(pc.is_in(corpus.rows(part, view, ["id"])["id"], wanted)).as_py():
            yield from shown(corpus, gallery, part, view, corpus.rows(part, view).filter(pc.field("id").isin(wanted)))


def sheets(corpus: Built, gallery: Gallery, seed: int) -> list[Row]:
    """For a few photos, each image shift, at the middle one of the severities."""
    severities, found = corpus.manifest["recipe"]["severity"], dict[str, Row]()
    at_middle = pc.field("severity").is_null() | (pc.field("severity") == severities[len(severities) // 2])
    for part, questions in corpus.sampled_rows("clean", 4 * SHEETS, seed).items() if "image" in corpus.views else ():
        for question in questions.to_pylist():
            if len(found) < SHEETS and question["image_id"] not in found:
                rows = of_questions(corpus.rows(part, "image"), {question["question_id"]}).filter(at_middle)
                if cells := shown(corpus, gallery, part, "image", rows[:SHEET_CELLS], is_large=False):
                    found[question["image_id"]] = question | {"cells": cells, "shifts": len(rows)}
    return list(found.values())


def rewrites(corpus: Built, seed: int) -> list[list[Row]]:
    groups = defaultdict(list)
    order = corpus.manifest["shifts"]["question_shifts"]
    for part, questions in corpus.sampled_rows("clean", REWRITTEN_QUESTIONS, seed).items():
        rows = of_questions(corpus.rows(part, "question"), questions["question_id"].to_pylist()).to_pylist()
        for row in sorted(rows, key=lambda row: order.index(row["question_shift"])):
            groups[row["question_id"]].append(row | compared(row["source_question"], row["question"]))
    return list(groups.values())
