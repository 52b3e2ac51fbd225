"""The rows, pictures and rejects that a report shows."""

import json
import math
import random
from collections import defaultdict
from difflib import SequenceMatcher
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from vqagen.core.records import NONE
from vqagen.core.text import wording
from vqagen.dataset.built import Built
from vqagen.dataset.corpus import of_questions
from vqagen.dataset.folder import REJECTED
from vqagen.dataset.schema import Row
from vqagen.evaluation.marking import Marks
from vqagen.evaluation.score import Scored
from vqagen.pages import embedded

# At most 2 x (114 + 12 + 16) + 3 x 25 pictures of 24 kB, a third more in base64: 11.5 MB.
PAIRS, RISKY_PAIRS, FAILURES, SHEETS, SHEET_CELLS, _SIDE, _BYTES = 114, 12, 16, 3, 24, 320, 24_000
REWRITTEN_QUESTIONS, REJECTS_PER_REASON, _REJECTS_READ = 12, 15, 200_000


def marked(source: str, rewrite: str) -> list[tuple[str, bool]]:
    """The rewrite's words, each with whether it is new."""
    old, new = source.split(), rewrite.split()
    blocks = SequenceMatcher(
        None, list(map(wording, old)), list(map(wording, new)), autojunk=False
    ).get_matching_blocks()
    kept = {block.b + offset for block in blocks for offset in range(block.size)}
    return [(word, at not in kept) for at, word in enumerate(new)]


def _shown(corpus: Built, part: str, view: str, rows: Any) -> list[Row]:
    return [
        row
        | {"image": embedded(row["image"], _SIDE, _BYTES), "source_image": embedded(clean, _SIDE, _BYTES)}
        | {"words": marked(row["source_question"], row["question"])}
        for row, clean in corpus.with_both_images(part, view, rows)
    ]


def pairs(corpus: Built, seed: int) -> list[Row]:
    """A random sample, and a few flagged rows, which it might lack."""
    chosen = corpus.sampled_rows("joint", PAIRS, seed)
    shown = [row for part, rows in chosen.items() for row in _shown(corpus, part, "joint", rows)]
    room, rng = RISKY_PAIRS, np.random.default_rng(seed)
    for part, sampled in chosen.items():
        rows = corpus.rows(part, "joint")
        rows = rows.filter(pc.field("answer_risk").is_valid() & ~pc.field("id").isin(sampled["id"]))
        if count := min(room, len(rows), math.ceil(RISKY_PAIRS / len(chosen))):
            shown += _shown(corpus, part, "joint", rows.take(np.sort(rng.choice(len(rows), count, replace=False))))
            room -= count
    random.Random(seed).shuffle(shown)
    return shown


def sheets(corpus: Built, seed: int) -> list[Row]:
    """For a few photos, each image shift, at the middle one of the severities."""
    severities, found = corpus.manifest["recipe"]["severity"], dict[str, Row]()
    at_middle = pc.field("severity").is_null() | (pc.field("severity") == severities[len(severities) // 2])
    for part, questions in corpus.sampled_rows("clean", 4 * SHEETS, seed).items() if "image" in corpus.views else ():
        for question in questions.to_pylist():
            if len(found) < SHEETS and question["image_id"] not in found:
                rows = of_questions(corpus.rows(part, "image"), {question["question_id"]}).filter(at_middle)
                if cells := _shown(corpus, part, "image", rows[:SHEET_CELLS]):
                    found[question["image_id"]] = question | {"cells": cells}
    return list(found.values())


def rewrites(corpus: Built, seed: int) -> list[list[Row]]:
    groups = defaultdict(list)
    order = corpus.manifest["shifts"]["question_shifts"]
    for part, questions in corpus.sampled_rows("clean", REWRITTEN_QUESTIONS, seed).items():
        rows = of_questions(corpus.rows(part, "question"), questions["question_id"].to_pylist()).to_pylist()
        for row in sorted(rows, key=lambda row: order.index(row["question_shift"])):
            groups[row["question_id"]].append(row | {"words": marked(row["source_question"], row["question"])})
    return list(groups.values())


def rejects(corpus: Built, seed: int) -> dict[str, list[Row]]:
    by_reason = defaultdict(list)
    if corpus.dataset.exists(REJECTED):
        with corpus.dataset.open(REJECTED) as file:
            for reject in map(json.loads, islice(file, _REJECTS_READ)):
                by_reason[reject["reason"]].append(reject)
    return {
        reason: [
            reject | {"words": marked(reject["original"], reject["rewrite"][:1000])}
            for reject in random.Random(seed).sample(found, min(len(found), REJECTS_PER_REASON))
        ]
        for reason, found in sorted(by_reason.items())
    }


def _said(scored: Scored, marks: Marks, row: int, question: int) -> str:
    """A letter may be of another rotation than the page shows, so a chosen option is given in its words."""
    choices = scored.exam.questions["choices"][question].as_py()
    if choices and marks.option[row] >= 0:
        return choices[marks.option[row]]
    return scored.papers[0].replies.text(marks.answer[row])


def worst_failures(corpus: Built, scored: Scored) -> list[Row]:
    """A failed row of each of the questions that lose most, among those that the model gets right when clean."""
    exam, paper = scored.exam, scored.papers[0]
    view = next((each for each in ("joint", "image", "question") if each in paper.marks), None)
    if view is None or "clean" not in paper.marks:
        return []
    rows, marks, clean = exam.rows[view], paper.marks[view], paper.marks["clean"]
    loss = np.where((marks.answer >= 0) & ~rows.risky, clean.score[rows.question] - marks.score, 0)
    mean_loss = np.bincount(rows.question, loss) / np.maximum(1, np.bincount(rows.question))
    wanted = {}
    for question in (q for q in np.argsort(-mean_loss, kind="stable")[:FAILURES] if mean_loss[q] > 0):
        members = np.flatnonzero(rows.question == question)
        # Starting at a place of its own keeps the first shift from winning every tie.
        at = max(np.roll(members, question), key=loss.__getitem__)
        answers = {
            "prediction": _said(scored, marks, int(at), int(question)),
            "clean_prediction": _said(scored, clean, int(question), int(question)),
        }
        wanted[rows.ids[at].as_py()] = {k: text[:300] for k, text in answers.items()} | {"loss": mean_loss[question]}
    shown = []
    for part in corpus.parts if wanted else ():
        if pc.any(pc.is_in(corpus.rows(part, view, ["id"])["id"], pc.cast(list(wanted), "string"))).as_py():
            found = corpus.rows(part, view).filter(pc.field("id").isin(list(wanted)))
            shown += [row | wanted[row["id"]] for row in _shown(corpus, part, view, found)]
    return sorted(shown, key=lambda row: -row["loss"])


def filter_choices(shown: list[Row]) -> dict[str, list[str]]:
    columns = ("image_family", "image_shift", "question_family", "question_shift", "answer_risk")
    choices = {column: sorted({row[column] or NONE for row in shown}) for column in columns}
    return {column: names for column, names in choices.items() if len(names) > 1}
