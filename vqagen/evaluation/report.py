"""The report of `vqagen score`, as it is printed in JSON. docs/scoring.md defines each figure."""

from collections.abc import Collection
from typing import Any, NotRequired, TypedDict

from vqagen.core.metrics.accuracy import Mode
from vqagen.core.metrics.keys import Metric

Figures = dict[str, float | None]
"""By name. Counts are among them."""


class Percentage(TypedDict):
    value: float
    interval: list[float] | None


class Group(TypedDict):
    """Some rows of a view, in which each question counts once."""

    rows: int
    questions: int
    coverage: float
    accuracy: Percentage
    risky_rows: int
    without_risk: float | None
    answer_words: float | None
    unrotated: NotRequired[Percentage]
    pope: NotRequired[Figures]
    # These need predictions for the clean view.
    clean: NotRequired[float]
    """The clean accuracy on the same questions."""
    clean_interval: NotRequired[list[float] | None]
    flips: NotRequired[float | None]
    right_to_wrong: NotRequired[float]
    wrong_to_right: NotRequired[float]
    drop: NotRequired[Percentage]
    drop_without_risk: NotRequired[Percentage | None]


class Cell(TypedDict):
    accuracy: float
    """The row mean."""
    rows: int
    questions: int
    by_question: Percentage
    """The accuracy."""
    clean: NotRequired[float]


Matrix = dict[str, dict[str, Cell]]


class ViewReport(TypedDict):
    rows: int
    accuracy: Percentage
    """The row mean."""
    risky_rows: int
    without_risk: Percentage | None
    by: dict[str, dict[str, Group]]
    faulty_rows: dict[str, int]
    unrotated: NotRequired[Percentage]
    pope: NotRequired[Figures]
    question_types: NotRequired[dict[str, float]]
    shifted: NotRequired[Group | None]
    shifted_without_risk: NotRequired[Group | None]
    severity_curves: NotRequired[Matrix]


class CorruptionError(TypedDict):
    corruptions: int
    unnormalised: float | None
    baseline: NotRequired[str]
    mce: NotRequired[float | None]
    by_corruption: NotRequired[Figures]
    relative_mce: NotRequired[float | None]


class LogicFigures(TypedDict):
    rows: int
    accuracy: Percentage | None
    says_yes: float
    rows_with_parts: int
    """Those whose parts are all scored. The figures below are of these."""
    consistency: Percentage | None
    accuracy_given_parts: Percentage | None


class RemovalFigures(TypedDict):
    rows: int
    accuracy: Percentage
    flips: Percentage
    p2n: float
    n2p: float
    n2n: float
    not_a_number: NotRequired[float]
    flips_beyond_control: NotRequired[Percentage]


class PriorGap(TypedDict):
    val_questions: int
    test_questions: int
    """Both count only the types that the two splits share."""
    same_priors: Percentage
    changed_priors: Percentage
    gap: Percentage


class FileFault(TypedDict):
    count: int
    ids: list[str]


class AnswerFault(FileFault):
    example: str | None


class Filters(TypedDict):
    image_shifts: Collection[str] | None
    question_shifts: Collection[str] | None
    skip_risky: bool


class OtherMode(TypedDict):
    mode: Mode
    accuracy: dict[str, float]


class Difference(TypedDict):
    accuracy: Percentage
    """Of the row means."""
    by_question: Percentage | None
    """Of the accuracies."""
    drop: Percentage | None


class RankedShift(TypedDict):
    shift: str
    side: str
    view: str
    """The side's own view, or the joint one if that is what was predicted."""
    mean_drop: float | None
    """Over the models. None if one has no clean predictions."""
    is_rare: bool
    """It has so few photos, beside the other shifts, that it comes last whatever its drop."""


class ModelReport(TypedDict):
    name: str
    model: Any
    """What predict recorded of it."""
    metric: Metric
    circular: bool
    questions_with_options: int
    """These are scored by `choice`, whatever the metric of the others."""
    mode: Mode
    splits: list[str]
    questions: int
    sample: int | None
    only_answered: bool
    unlabelled_questions: int
    excluded_rows: int
    """Of the scored splits, by `vqagen exclude`."""
    filters: Filters
    faults: dict[str, FileFault]
    answers: dict[str, AnswerFault]
    accuracy: dict[str, float]
    """The row means."""
    summary: dict[str, Group]
    """By view, all of its shifted rows."""
    views: dict[str, ViewReport]
    matrix: Matrix | None
    joint_excess: dict[str, Percentage] | None
    consensus: Figures | None
    logic: dict[str, LogicFigures] | None
    removal: dict[str, RemovalFigures] | None
    prior_gap: dict[str, PriorGap] | None
    benchmark: dict[str, str | float | None] | None
    """Its `name`, and its figures."""
    other_mode: OtherMode
    warnings: list[str]
    corruption_error: CorruptionError | None


class ScoreReport(ModelReport):
    """The first file's, with those of the other files."""

    others: list[ModelReport]
    comparison: dict[str, dict[str, Difference]]
    ranking: list[RankedShift]
    """The worst first."""
    ranking_warnings: dict[str, list[str]]
    """About the order of the `shifts`, and of the `models` by accuracy and by their `drops`."""


def clean_of(group: Group) -> Percentage:
    return Percentage(value=group["clean"], interval=group["clean_interval"])


def models_of(report: ScoreReport) -> list[ModelReport]:
    return [report, *report["others"]]


def warnings_of(report: ScoreReport) -> list[str]:
    return [text for model in models_of(report) for text in model["warnings"]]


def faulty_rows(model: ModelReport, kind: str) -> int:
    """In all of its views."""
    return sum(view["faulty_rows"][kind] for view in model["views"].values())


def lowers_accuracy(ranked: RankedShift) -> bool:
    """Without clean predictions, any shift may."""
    return ranked["mean_drop"] is None or ranked["mean_drop"] > 0


def doubts_of(report: ScoreReport, kinds: Collection[str | None] = ("shifts", "models", "drops")) -> list[str]:
    return list(
        dict.fromkeys(text for kind, texts in report["ranking_warnings"].items() if kind in kinds for text in texts)
    )


def shift_figures(model: ModelReport, ranked: RankedShift) -> Group | None:
    """None if the model has no predictions for that view."""
    view = model["views"].get(ranked["view"])
    return view["by"][f"{ranked['side']}_shift"].get(ranked["shift"]) if view else None
