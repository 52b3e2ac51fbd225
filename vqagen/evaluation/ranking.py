"""Which shift hurts most and which model does best, and whether the sample is large enough to say."""

from collections.abc import Iterator

import numpy as np

from vqagen.core.records import NONE
from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import Bootstrap, Mean, percent, summed_up
from vqagen.evaluation.marking import Paper
from vqagen.evaluation.report import Difference, RankedShift
from vqagen.evaluation.robustness import VIEW_ORDER, shifted_rows

# With fewer, resampling gives intervals that are too narrow to trust.
FEW_PHOTOS = 30
# One wrong answer would put a shift with two photos at the top.
_RARE_PHOTOS, _RARE_SHARE = 10, 0.25
_MOST_RIVALS = 4
_NAMED = 3


def _is_unsure(difference: Mean) -> bool:
    """An exact tie in every resample is no doubt, since more photos would not break it."""
    interval = summed_up(difference)["interval"]
    return interval is None or (interval[0] <= 0 <= interval[1] and interval != [0, 0])


def _photos(exam: Exam, question: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(exam.photo[question])))


def _view_for(side: str, papers: list[Paper]) -> str:
    """Its own if any model has it, so that a model with fewer views does not change the others' figures."""
    return side if any(side in paper.marks for paper in papers) else "joint"


def has_drops(papers: list[Paper]) -> bool:
    return all("clean" in paper.marks for paper in papers)


def losses(exam: Exam, paper: Paper, view: str, from_clean: bool) -> np.ndarray:
    """For each row, what it scores less than its clean question, or less than full marks."""
    start = paper.marks["clean"].score[exam.rows[view].question] if from_clean else 1
    return start - paper.marks[view].score


def _shift_losses(exam: Exam, papers: list[Paper], bootstrap: Bootstrap) -> Iterator[tuple[RankedShift, Mean, int]]:
    """Each with its mean over the models, and its number of photos."""
    for side in ("image", "question"):
        view = _view_for(side, papers)
        if not (sitters := [paper for paper in papers if view in paper.marks]):
            continue
        rows = exam.rows[view]
        loss = sum((losses(exam, paper, view, has_drops(papers)) for paper in sitters), np.zeros(1)) / len(sitters)
        shifts, shifted = rows.by[f"{side}_shift"], shifted_rows(rows)
        for name in sorted(name for name in shifts.names if name not in (None, NONE)):
            if len(at := np.flatnonzero(shifted & shifts.equals(name))):
                mean = bootstrap.mean_by_question(loss[at], rows.question[at])
                drop = percent(mean.value) if has_drops(papers) else None
                ranked = RankedShift(shift=name, side=side, view=view, mean_drop=drop, is_rare=False)
                yield ranked, mean, _photos(exam, rows.question[at])


def rank_shifts(exam: Exam, papers: list[Paper], bootstrap: Bootstrap) -> tuple[list[RankedShift], list[str]]:
    """The worst first, and warnings."""
    found = list(_shift_losses(exam, papers, bootstrap))
    photos = max((count for _, _, count in found), default=0)
    for ranked, _, count in found:
        ranked["is_rare"] = count < min(_RARE_PHOTOS, photos * _RARE_SHARE)
    found.sort(key=lambda each: (each[0]["is_rare"], -round(each[1].value, 9)))
    ranking = [ranked for ranked, _, _ in found]
    if len(found) < 2:
        return ranking, []
    if photos < FEW_PHOTOS:
        return ranking, [
            f"The sample is too small to rank the shifts: it has {photos} of the {FEW_PHOTOS} photos needed."
        ]
    warnings = []
    (worst, worst_loss, worst_photos), *others = found
    rivals = sum(_is_unsure(worst_loss.less(loss)) for _, loss, _ in others)
    if rivals > min(_MOST_RIVALS, len(others) // 2):
        warnings.append(
            f"The sample is too small to rank the shifts: on {worst_photos:,} photos, the worst, {worst['shift']}, "
            f"cannot be told from {rivals} of the others."
        )
    if thin := [ranked["shift"] for ranked, _, count in found if count < FEW_PHOTOS]:
        names = ", ".join(thin[:_NAMED]) + (f" and {len(thin) - _NAMED} more" if len(thin) > _NAMED else "")
        warnings.append(f"Too few photos (under {FEW_PHOTOS}) to rank: {names}.")
    return ranking, warnings


def doubts_about_best(exam: Exam, papers: list[Paper], bootstrap: Bootstrap, by_drop: bool) -> list[str]:
    """The best has the highest accuracy, or the least drop."""
    papers = [paper for paper in papers if "clean" in paper.marks or not by_drop]
    if len(papers) < 2:
        return []
    photos = _photos(exam, np.arange(len(exam.questions)))
    if photos < FEW_PHOTOS:
        return [f"The sample is too small to rank the models: it has {photos} of the {FEW_PHOTOS} photos needed."]
    views_of: dict[tuple[str, str], list[str]] = {}
    for view in (view for view in VIEW_ORDER if view in exam.rows and not (by_drop and view == "clean")):
        at = np.flatnonzero(shifted_rows(exam.rows[view]))
        means = {
            paper.name: bootstrap.mean_by_question(losses(exam, paper, view, by_drop)[at], exam.rows[view].question[at])
            for paper in papers
            if view in paper.marks and len(at)
        }
        names = sorted(means, key=lambda name: means[name].value)
        if rivals := [name for name in names[1:] if _is_unsure(means[names[0]].less(means[name]))]:
            views_of.setdefault((names[0], ", ".join(rivals)), []).append(view)
    figure = "drop" if by_drop else "accuracy"
    return [
        f"The sample is too small to rank {best} above {rivals} by {figure}, in these views: {', '.join(views)}."
        for (best, rivals), views in views_of.items()
    ]


def differences(exam: Exam, first: Paper, other: Paper, bootstrap: Bootstrap) -> dict[str, Difference]:
    """`other` minus `first`, row by row."""
    views = [view for view in VIEW_ORDER if view in first.marks and view in other.marks]
    gains = {view: other.marks[view].score - first.marks[view].score for view in views}
    compared: dict[str, Difference] = {}
    for view, gain in gains.items():
        question, at = exam.rows[view].question, shifted_rows(exam.rows[view])
        compared[view] = Difference(
            accuracy=bootstrap.percentage(gain, question),
            by_question=bootstrap.by_question(gain[at], question[at]),
            drop=None,
        )
        if view != "clean" and "clean" in gains:
            compared[view]["drop"] = bootstrap.by_question(gains["clean"][question[at]] - gain[at], question[at])
    return compared
