"""Whether a model's answers to logic rows follow from its own answers to their parts."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from vqagen.core.metrics.logic import LOGIC_SHIFTS, truth_of
from vqagen.core.metrics.yes_no import read_yes_or_no
from vqagen.dataset.folder import split_of
from vqagen.dataset.schema import MADE_FROM_KEY, NEGATED_KEY
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import Bootstrap, percent
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.report import LogicFigures, Percentage
from vqagen.evaluation.rows import MISSING


class _Composed(NamedTuple):
    row: int
    """Its place in the exam's question view."""
    shift: str
    parts: list[int] | None
    """Places among the exam's questions. None if one of them is not scored, as in a sample."""
    negated: list[bool]


class LogicExam:
    def __init__(self, exam: Exam, bootstrap: Bootstrap) -> None:
        self._exam, self._bootstrap = exam, bootstrap

    def figures(self, paper: Paper) -> dict[str, LogicFigures] | None:
        """By shift. It takes predictions for the clean view and the question view."""
        if not {"clean", "question"} <= paper.marks.keys():
            return None
        by_shift = {shift: [each for each in self._composed if each.shift == shift] for shift in LOGIC_SHIFTS}
        return {shift: self._of(paper, rows) for shift, rows in by_shift.items() if rows} or None

    @cached_property
    def _composed(self) -> list[_Composed]:
        rows = self._exam.rows["question"]
        at = np.flatnonzero(rows.by["question_family"].equals("logic"))
        return list(self._read(dict(zip(rows.ids.take(at).to_pylist(), at.tolist(), strict=True)))) if len(at) else []

    def _read(self, row_of: dict[str, int]) -> Iterator[_Composed]:
        corpus = self._exam.corpus
        place_of = {name: place for place, name in enumerate(self._exam.questions["id"].to_pylist())}
        for part in (part for part in corpus.parts if split_of(part) in self._exam.splits):
            table = corpus.rows(part, "question", ["id", "metadata"]).filter(pc.field("question_family") == "logic")
            for row in table.select(["id", "metadata", "question_shift"]).to_pylist():
                if row["id"] in row_of:
                    notes = json.loads(row["metadata"])
                    is_whole = all(name in place_of for name in notes[MADE_FROM_KEY])
                    parts = [place_of[name] for name in notes[MADE_FROM_KEY]] if is_whole else None
                    yield _Composed(row_of[row["id"]], row["question_shift"], parts, notes[NEGATED_KEY])

    def _of(self, paper: Paper, rows: list[_Composed]) -> LogicFigures:
        def says_yes(view: str, at: int) -> bool | None:
            reply = int(paper.marks[view].answer[at])
            said = None if reply == MISSING else read_yes_or_no(paper.replies.text(reply))
            return None if said is None else said == "yes"

        def is_consistent(row: _Composed) -> bool:
            """Not if any of the answers is neither yes nor no, so that leaving one out cannot help."""
            truths = [says_yes("clean", part) for part in row.parts or ()]
            if None in truths:
                return False
            return says_yes("question", row.row) == truth_of(row.shift, list(map(bool, truths)), row.negated)

        def mean(values: list[float], among: list[_Composed]) -> Percentage | None:
            questions = self._exam.rows["question"].question[[row.row for row in among]]
            return self._bootstrap.percentage(np.array(values, float), questions) if among else None

        score, clean_score = paper.marks["question"].score, paper.marks["clean"].score
        whole = [row for row in rows if row.parts]
        parts_right = [row for row in whole if (clean_score[row.parts] > 0).all()]
        return LogicFigures(
            rows=len(rows),
            accuracy=mean([score[row.row] for row in rows], rows),
            says_yes=percent(np.mean([says_yes("question", row.row) is True for row in rows])),
            rows_with_parts=len(whole),
            consistency=mean(list(map(is_consistent, whole)), whole),
            accuracy_given_parts=mean([score[row.row] for row in parts_right], parts_right),
        )
