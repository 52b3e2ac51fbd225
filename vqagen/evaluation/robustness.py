"""How much one model loses, and to which shift."""

from typing import Any

import numpy as np

from vqagen.core.records import NONE
from vqagen.evaluation.benchmarks import consensus
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import Bootstrap, each_question_once, percent
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.rows import MISSING, ExamRows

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


class Robustness:
    def __init__(self, exam: Exam, paper: Paper, bootstrap: Bootstrap) -> None:
        self._exam, self._paper, self._bootstrap = exam, paper, bootstrap
        self._clean = paper.marks.get("clean")

    def report(self) -> dict[str, Any]:
        views = {view: self._view(view) for view in VIEW_ORDER if view in self._paper.marks}
        return {
            "accuracy": {view: figures["accuracy"]["value"] for view, figures in views.items()},
            "views": views,
            "matrix": self._matrix(),
            "joint_excess": self._joint_excess(),
            "consensus": self._consensus(),
        }

    def _view(self, view: str) -> dict[str, Any]:
        rows, score = self._exam.rows[view], self._paper.marks[view].score
        shifted, safe = shifted_rows(rows), ~rows.risky
        breakdowns = {}
        for column in _BREAKDOWNS[view]:
            category = rows.by[column]
            names = sorted(name for name in category.names if name not in (None, NONE))
            groups = {str(name): self._group(view, shifted & category.equals(name)) for name in names}
            breakdowns[column] = {name: group for name, group in groups.items() if group}
        figures = {
            "rows": len(score),
            "accuracy": self._bootstrap.percentage(score, rows.question),
            "risky_rows": int(rows.risky.sum()),
            "without_risk": self._bootstrap.percentage(score[safe], rows.question[safe]) if safe.any() else None,
            "by": breakdowns,
        }
        if view == "clean":
            kinds = rows.by["question_type"]
            by_kind = {name: percent(score[kinds.equals(name)].mean()) for name in kinds.names if name is not None}
            return figures | {"question_types": by_kind}
        figures |= {"shifted": self._group(view, shifted), "shifted_without_risk": self._group(view, shifted & safe)}
        return figures | ({"severity_curves": self._severity_curves()} if view == "image" else {})

    def _group(self, view: str, chosen: np.ndarray) -> dict[str, Any] | None:
        """Each question counts once, and is compared with itself."""
        if not len(at := np.flatnonzero(chosen)):
            return None
        rows, marks = self._exam.rows[view], self._paper.marks[view]
        question, answer, score, safe = rows.question[at], marks.answer[at], marks.score[at], ~rows.risky[at]
        weights = each_question_once(question)
        group: dict[str, Any] = {
            "rows": len(at),
            "questions": round(weights.sum()),
            "coverage": percent(weights.sum() / len(self._exam.questions)),
            "accuracy": self._bootstrap.percentage(score, question, weights),
            "without_risk": None,
            "answer_words": None,
        }
        if (given := answer != MISSING).any():
            lengths = self._paper.words[answer[given]]
            group["answer_words"] = round(float(np.average(lengths, weights=weights[given])), 2)
        if safe.any():
            group["without_risk"] = percent(np.average(score[safe], weights=each_question_once(question[safe])))
        if self._clean and view != "clean":
            clean, meanings = self._clean.score[question], self._paper.meanings
            flipped = (meanings[answer] != meanings[self._clean.answer[question]]) | (answer == MISSING)
            shares = {
                "clean": clean,
                "flips": flipped,
                "right_to_wrong": (clean > 0) & (score == 0),
                "wrong_to_right": (clean == 0) & (score > 0),
            }
            group |= {name: percent(np.average(values, weights=weights)) for name, values in shares.items()}
            group["drop"] = self._bootstrap.percentage(clean - score, question, weights)
        return group

    def _crossed(
        self, view: str, across: str, down: str, with_clean: bool = False
    ) -> dict[str, dict[str, dict[str, Any]]]:
        first, second = (self._exam.rows[view].by[column] for column in (across, down))
        cell = first.codes.astype(np.int32) * len(second.names) + second.codes
        size = len(first.names) * len(second.names)
        counts, sums = np.bincount(cell, minlength=size), np.bincount(cell, self._paper.marks[view].score, size)
        clean_sums = None
        if with_clean and self._clean:
            clean_sums = np.bincount(cell, self._clean.score[self._exam.rows[view].question], size)
        table: dict[str, dict[str, dict[str, Any]]] = {}
        for number in np.flatnonzero(counts):
            one, other = first.names[number // len(second.names)], second.names[number % len(second.names)]
            if other is not None:
                figures = {"accuracy": percent(sums[number] / counts[number]), "rows": int(counts[number])}
                if clean_sums is not None:
                    figures["clean"] = percent(clean_sums[number] / counts[number])
                table.setdefault(one, {})[str(other)] = figures
        return {name: dict(sorted(cells.items())) for name, cells in table.items()}

    def _matrix(self) -> dict[str, Any] | None:
        return self._crossed("joint", "image_shift", "question_shift") if "joint" in self._paper.marks else None

    def _severity_curves(self) -> dict[str, Any]:
        return self._crossed("image", "image_shift", "severity", with_clean=True)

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

    def _joint_excess(self) -> dict[str, Any] | None:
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

    def _consensus(self) -> dict[str, Any] | None:
        if not self._clean or "question" not in self._paper.marks:
            return None
        groups = np.concatenate([np.arange(len(self._clean.score)), self._exam.rows["question"].question])
        return consensus(groups, np.concatenate([self._clean.score, self._paper.marks["question"].score]) > 0)


def corruption_error(model: dict[str, Any], baseline: dict[str, Any] | None, baseline_name: str | None) -> dict | None:
    """From two reports. Errors are summed over the severities that were built."""

    def errors(report: dict[str, Any], relative: bool = False) -> dict[str, float]:
        """A relative error is measured from the clean accuracy on the questions that have the corruption."""
        curves = report["views"].get("image", {}).get("severity_curves", {})
        return {
            name: float(np.mean([(cell["clean"] if relative else 100) - cell["accuracy"] for cell in cells.values()]))
            for name, cells in curves.items()
        }

    def ratios(relative: bool) -> dict[str, float | None]:
        assert baseline is not None
        own, other = errors(model, relative), errors(baseline, relative)
        return {name: percent(own[name] / other[name]) if abs(other.get(name, 0)) > 1e-9 else None for name in own}

    def mean(values: dict[str, Any]) -> float | None:
        return None if None in values.values() else round(float(np.mean([*values.values()])), 4)

    if not errors(model):
        return None
    result: dict[str, Any] = {"corruptions": len(errors(model)), "unnormalised": mean(errors(model))}
    if baseline:
        result |= {"baseline": baseline_name, "mce": mean(ratios(False)), "by_corruption": ratios(False)}
        if "clean" in model["accuracy"] and "clean" in baseline["accuracy"]:
            result["relative_mce"] = mean(ratios(True))
    return result
