"""Each shift's failures: the rows that score nothing, of questions that score something when clean."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vqagen.dataset.built import Built
from vqagen.dataset.schema import Row
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.ranking import has_drops, losses
from vqagen.evaluation.report import RankedShift
from vqagen.evaluation.robustness import shifted_rows
from vqagen.evaluation.rows import MISSING
from vqagen.evaluation.score import Scored
from vqagen.pages.exhibits import shown_by_id
from vqagen.pages.gallery import Gallery

_WORST_SHIFTS, _FOR_THE_WORST, _FOR_THE_REST = 5, 4, 2
_LONGEST_ANSWER = 300


class Said(NamedTuple):
    """A model's answers to a row. None stands for no answer."""

    model: str
    when_clean: str | None
    here: str | None
    has_failed: bool


class ShiftFailures(NamedTuple):
    shift: str
    rows: int
    counts: dict[str, int]
    """By model."""
    examples: list[Row]


class _Failing:
    """The failures in one view."""

    def __init__(self, scored: Scored, view: str) -> None:
        self._exam, self._view, self._from_clean = scored.exam, view, has_drops(scored.papers)
        self.rows = scored.exam.rows[view]
        self.papers = [paper for paper in scored.papers if view in paper.marks]
        self.is_shifted = shifted_rows(self.rows)
        self._loss = [
            (losses(scored.exam, paper, view, self._from_clean) * (paper.marks[view].score == 0)).astype(np.float32)
            for paper in self.papers
        ]

    def of_each_model(self, among: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The surest come first: those without an answer risk, and then those that lose most."""
        found = []
        for loss in self._loss:
            at = rng.permutation(among[loss[among] > 0])
            found.append(at[np.lexsort((-loss[at], self.rows.risky[at]))])
        return found

    def answers(self, at: int) -> list[Said]:
        question = int(self.rows.question[at])
        return [
            Said(
                model=paper.name,
                when_clean=self._said(paper, "clean", question, question) if self._from_clean else None,
                here=self._said(paper, self._view, at, question),
                has_failed=bool(loss[at] > 0),
            )
            for paper, loss in zip(self.papers, self._loss, strict=True)
        ]

    def _said(self, paper: Paper, view: str, at: int, question: int) -> str | None:
        """A letter may be of another rotation than the page shows, so a chosen option is given in its words."""
        marks, new_label = paper.marks[view], MISSING if view == "clean" else self.rows.new_label[at]
        choices = self._exam.questions["choices"][question].as_py()
        if new_label != MISSING:
            choices = self._exam.new_labels[new_label].choices
        if marks.answer[at] == MISSING:
            return None
        if choices and marks.option[at] >= 0:
            return choices[marks.option[at]]
        return paper.replies.text(marks.answer[at])[:_LONGEST_ANSWER]


def _in_turns(failures: list[np.ndarray], question: np.ndarray, most: int, first: int) -> list[int]:
    """From each model in turn, and one for a question."""
    chosen: dict[int, int] = {}
    queues = [iter(each) for each in (*failures[first:], *failures[:first])]
    for queue in queues * most:
        at = next((int(at) for at in queue if question[at] not in chosen), None)
        if at is not None and len(chosen) < most:
            chosen[question[at]] = at
    return list(chosen.values())


def _of_shift(failing: _Failing, ranked: RankedShift, rank: int, seed: int) -> ShiftFailures:
    """Its examples have only their ids and answers so far."""
    rows = failing.rows
    among = np.flatnonzero(failing.is_shifted & rows.by[f"{ranked['side']}_shift"].equals(ranked["shift"]))
    failures = failing.of_each_model(among, np.random.default_rng([seed, rank]))
    most = _FOR_THE_WORST if rank < _WORST_SHIFTS else _FOR_THE_REST
    chosen = _in_turns(failures, rows.question, most, rank % len(failures))
    return ShiftFailures(
        shift=ranked["shift"],
        rows=len(among),
        counts={paper.name: len(each) for paper, each in zip(failing.papers, failures, strict=True)},
        examples=[{"id": rows.ids[at].as_py(), "said": failing.answers(at)} for at in chosen],
    )


def failures(corpus: Built, gallery: Gallery, scored: Scored, seed: int) -> list[ShiftFailures]:
    """In the order of the ranking."""
    ranking = scored.report["ranking"]
    failing = {view: _Failing(scored, view) for view in {ranked["view"] for ranked in ranking}}
    found = [_of_shift(failing[ranked["view"]], ranked, rank, seed) for rank, ranked in enumerate(ranking)]
    by_view: dict[str, list[Row]] = defaultdict(list)
    for ranked, each in zip(ranking, found, strict=True):
        by_view[ranked["view"]] += each.examples
    for view, examples in by_view.items():
        rows = {row["id"]: row for row in shown_by_id(corpus, gallery, view, {each["id"] for each in examples})}
        for example in examples:
            example.update(rows[example["id"]])
    return found
