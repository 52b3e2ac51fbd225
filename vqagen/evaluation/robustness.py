"""How much one model loses, and to which shift."""

from functools import cached_property

import numpy as np

from vqagen.core.metrics.open_answers import exact_form
from vqagen.core.metrics.yes_no import YES_NO, YesCounts
from vqagen.core.records import NONE
from vqagen.evaluation.benchmarks import consensus
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import Bootstrap, each_question_once, percent
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.report import Cell, Figures, Group, Matrix, Percentage, ViewReport
from vqagen.evaluation.rows import MISSING, Category, ExamRows

VIEW_ORDER = ("clean", "image", "question", "joint")
_BREAKDOWNS = {
    "joint": ("image_family", "question_family", "image_shift", "question_shift", "severity", "answer_type"),
    "image": ("image_family", "image_shift", "severity", "answer_type"),
    "question": ("question_family", "question_shift", "answer_type"),
    "clean": ("answer_type",),
}


def shifted_rows(rows: ExamRows) -> np.ndarray:
    """Leaves out the rows that kept their source question or image, on a side that the dataset shifts."""
    keep = np.ones(len(rows.question), bool)
    for side in ("image_shift", "question_shift"):
        if not (unshifted := rows.by[side].equals(NONE)).all():
            keep &= ~unshifted
    return keep


def _mean_among(values: np.ndarray, question: np.ndarray, among: np.ndarray) -> float | None:
    return percent(np.average(values[among], weights=each_question_once(question[among]))) if among.any() else None


class Robustness:
    def __init__(self, exam: Exam, paper: Paper, bootstrap: Bootstrap, is_circular: bool) -> None:
        self._is_circular = is_circular
        self._exam, self._paper, self._bootstrap = exam, paper, bootstrap
        self._clean = paper.marks.get("clean")

    def view(self, view: str, faulty_rows: dict[str, int]) -> ViewReport:
        rows, score = self._exam.rows[view], self._paper.marks[view].score
        shifted, safe = shifted_rows(rows), ~rows.risky
        report = ViewReport(
            rows=len(score),
            accuracy=self._bootstrap.percentage(score, rows.question),
            risky_rows=int(rows.risky.sum()),
            without_risk=self._bootstrap.percentage(score[safe], rows.question[safe]) if safe.any() else None,
            by={column: self._groups(view, rows.by[column], shifted) for column in _BREAKDOWNS[view]},
            faulty_rows=faulty_rows,
        )
        if self._is_circular:
            first = self._paper.rotations[view][0].marks.score
            report["unrotated"] = self._bootstrap.percentage(first, rows.question)
        if self._exam.scoring.metric == "pope" and not self._exam.has_options.all():
            report["pope"] = self._pope(view, np.arange(len(score)))
        if view == "clean":
            kinds = rows.by["question_type"]
            names = [name for name in kinds.names if name is not None]
            report["question_types"] = {name: percent(score[kinds.equals(name)].mean()) for name in names}
            return report
        report["shifted"] = self._group(view, shifted)
        report["shifted_without_risk"] = self._group(view, shifted & safe)
        if view == "image":
            report["severity_curves"] = self._crossed("image", "image_shift", "severity", with_clean=True)
        return report

    def summary(self, views: dict[str, ViewReport]) -> dict[str, Group]:
        groups = {view: figures.get("shifted") for view, figures in views.items()}
        if self._clean:
            groups["clean"] = self._group("clean", np.ones(len(self._clean.score), bool))
        return {view: group for view, group in groups.items() if group}

    def _groups(self, view: str, category: Category, among: np.ndarray) -> dict[str, Group]:
        names = sorted(name for name in category.names if name not in (None, NONE))
        return {str(name): group for name in names if (group := self._group(view, among & category.equals(name)))}

    def _group(self, view: str, chosen: np.ndarray) -> Group | None:
        """Each question counts once, and is compared with itself."""
        if not len(at := np.flatnonzero(chosen)):
            return None
        rows, marks = self._exam.rows[view], self._paper.marks[view]
        question, answer, score = rows.question[at], marks.answer[at], marks.score[at]
        weights = each_question_once(question)
        group = Group(
            rows=len(at),
            questions=round(weights.sum()),
            coverage=percent(weights.sum() / len(self._exam.questions)),
            accuracy=self._bootstrap.percentage(score, question, weights),
            risky_rows=int(rows.risky[at].sum()),
            without_risk=_mean_among(score, question, ~rows.risky[at]),
            answer_words=None,
        )
        if self._is_circular:
            first = self._paper.rotations[view][0].marks.score[at]
            group["unrotated"] = self._bootstrap.percentage(first, question, weights)
        if (given := answer != MISSING).any():
            lengths = self._paper.words[answer[given]]
            group["answer_words"] = round(float(np.average(lengths, weights=weights[given])), 2)
        if self._exam.scoring.metric == "pope" and not self._exam.has_options[question].all():
            group["pope"] = self._pope(view, at)
        if self._clean and view != "clean":
            clean, flipped = self._clean.score[question], self._paper.flips(view, at, question)
            when_clean = self._bootstrap.percentage(clean, question, weights)
            group["clean"], group["clean_interval"] = when_clean["value"], when_clean["interval"]
            # Where the label has changed, the answer ought to.
            group["flips"] = _mean_among(flipped, question, rows.keeps_label[at])
            group["right_to_wrong"] = percent(np.average((clean > 0) & (score == 0), weights=weights))
            group["wrong_to_right"] = percent(np.average((clean == 0) & (score > 0), weights=weights))
            group["drop"] = self._bootstrap.percentage(clean - score, question, weights)
            safe = ~rows.risky[at]
            group["drop_without_risk"] = (
                self._bootstrap.by_question((clean - score)[safe], question[safe]) if not safe.all() else group["drop"]
            )
        return group

    @cached_property
    def _label_is_yes(self) -> np.ndarray:
        return np.array([exact_form(label) == "yes" for label in self._exam.top_answers.to_pylist()])

    def _pope(self, view: str, at: np.ndarray) -> Figures:
        at = at[~self._exam.has_options[self._exam.rows[view].question[at]]]
        said_yes = self._paper.marks[view].option[at] == YES_NO.index("yes")
        is_yes = self._label_is_yes[self._exam.labels_of(view)[at]]
        counts = YesCounts(len(at), said_yes.sum(), is_yes.sum(), (said_yes & is_yes).sum())
        return {name: percent(share) for name, share in counts.shares().items()}

    def _crossed(self, view: str, down: str, across: str, with_clean: bool = False) -> Matrix:
        rows = self._exam.rows[view]
        first, second = rows.by[down], rows.by[across]
        cell_of_row = first.codes.astype(np.int32) * len(second.names) + second.codes
        score, counts = self._paper.marks[view].score, np.bincount(cell_of_row)
        rows_of_cell = np.split(np.argsort(cell_of_row, kind="stable"), np.cumsum(counts)[:-1])
        matrix: Matrix = {}
        for number, at in enumerate(rows_of_cell):
            one, other = first.names[number // len(second.names)], second.names[number % len(second.names)]
            question = rows.question[at]
            if other is not None and (accuracy := self._bootstrap.by_question(score[at], question)):
                cell = Cell(
                    accuracy=percent(score[at].mean()),
                    rows=len(at),
                    questions=len(np.unique(question)),
                    by_question=accuracy,
                )
                if with_clean and self._clean:
                    cell["clean"] = percent(self._clean.score[question].mean())
                matrix.setdefault(one, {})[str(other)] = cell
        return {name: dict(sorted(cells.items())) for name, cells in matrix.items()}

    def matrix(self) -> Matrix | None:
        return self._crossed("joint", "image_shift", "question_shift") if "joint" in self._paper.marks else None

    def _single(self, view: str, columns: tuple[str, ...], at: np.ndarray) -> np.ndarray:
        """For some joint rows, the score of the same question under just one of their two shifts, or NaN."""

        def keys(rows: ExamRows) -> np.ndarray:
            key = rows.question.astype(np.int64)
            for column in columns:
                key = key * len(rows.by[column].names) + rows.by[column].codes
            return key

        single, wanted = keys(self._exam.rows[view]), keys(self._exam.rows["joint"])[at]
        order = np.argsort(single)
        found = order[np.searchsorted(single[order], wanted).clip(max=len(single) - 1)]
        return np.where(single[found] == wanted, self._paper.marks[view].score[found], np.nan)

    def joint_excess(self) -> dict[str, Percentage] | None:
        if len(self._paper.marks) < len(VIEW_ORDER) or not self._clean:
            return None
        joint = self._exam.rows["joint"]
        at = np.flatnonzero(shifted_rows(joint))
        image_alone = self._single("image", ("image_shift", "severity"), at)
        question_alone = self._single("question", ("question_shift",), at)
        # Under a filter, the joint rows that are left may have no shift on one side.
        has_both = ~np.isnan(image_alone + question_alone)
        if not has_both.any():
            return None
        at = at[has_both]
        question = joint.question[at]
        clean, weights = self._clean.score[question], each_question_once(question)
        drops = {
            "image_drop": clean - image_alone[has_both],
            "question_drop": clean - question_alone[has_both],
            "joint_drop": clean - self._paper.marks["joint"].score[at],
        }
        drops["excess"] = drops["joint_drop"] - drops["image_drop"] - drops["question_drop"]
        return {name: self._bootstrap.percentage(values, question, weights) for name, values in drops.items()}

    def consensus(self) -> Figures | None:
        """Among a question and its rewordings. A question with a new label is not one of those."""
        if not self._clean or "question" not in self._paper.marks:
            return None
        rows, score = self._exam.rows["question"], self._paper.marks["question"].score
        groups = np.concatenate([np.arange(len(self._clean.score)), rows.question[rows.keeps_label]])
        return consensus(groups, np.concatenate([self._clean.score, score[rows.keeps_label]]) > 0)
