"""IV-VQA's and CV-VQA's flips, on the rows of a build's removals."""

import numpy as np

from vqagen.core.metrics.edits import BACKGROUND, COUNTED, REMOVAL_SHIFTS, UNRELATED, falls_by_one, is_no_number
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import Bootstrap, percent
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.report import RemovalFigures
from vqagen.evaluation.rows import MISSING


def removal_figures(exam: Exam, paper: Paper, bootstrap: Bootstrap) -> dict[str, RemovalFigures] | None:
    """By shift. It takes predictions for the clean view and the image view."""
    if not {"clean", "image"} <= paper.marks.keys():
        return None
    rows, edited, clean = exam.rows["image"], paper.marks["image"], paper.marks["clean"]
    figures: dict[str, RemovalFigures] = {}
    flips_of_question: dict[str, dict[int, bool]] = {}
    for shift in REMOVAL_SHIFTS:
        at = np.flatnonzero(rows.by["image_shift"].equals(shift) & rows.by["image_family"].equals("removal"))
        if not len(at):
            continue
        question = rows.question[at]
        before, after = _texts(paper, clean.answer[question]), _texts(paper, edited.answer[at])
        flips = (
            ~np.array(list(map(falls_by_one, before, after)))
            if shift == COUNTED
            else paper.flips("image", at, question)
        )
        was_right, is_right = clean.score[question] > 0, edited.score[at] > 0
        figures[shift] = RemovalFigures(
            rows=len(at),
            accuracy=bootstrap.percentage(edited.score[at], question),
            flips=bootstrap.percentage(flips, question),
            p2n=percent(np.mean(flips & was_right & ~is_right)),
            n2p=percent(np.mean(flips & ~was_right & is_right)),
            n2n=percent(np.mean(flips & ~was_right & ~is_right)),
        )
        if shift == COUNTED:
            figures[shift]["not_a_number"] = percent(np.mean(list(map(is_no_number, after))))
        flips_of_question[shift] = dict(zip(question.tolist(), flips.tolist(), strict=True))
    unrelated, control = (flips_of_question.get(shift, {}) for shift in (UNRELATED, BACKGROUND))
    if both := sorted(unrelated.keys() & control.keys()):
        excess = np.array([unrelated[question] - control[question] for question in both])
        figures[UNRELATED]["flips_beyond_control"] = bootstrap.percentage(excess, np.array(both))
    return figures or None


def _texts(paper: Paper, replies: np.ndarray) -> list[str | None]:
    return [None if reply == MISSING else paper.replies.text(reply) for reply in replies.tolist()]
