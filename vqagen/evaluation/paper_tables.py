"""The tables that a paper leads with. Each takes any number of models."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vqagen.core.tables import Table
from vqagen.evaluation.diagnosis import WORDY_SHARE_WORTH_A_WARNING
from vqagen.evaluation.model_tables import faults_in
from vqagen.evaluation.report import (
    Group,
    ModelReport,
    Percentage,
    RankedShift,
    ScoreReport,
    faulty_rows,
    lowers_accuracy,
    models_of,
    shift_figures,
)
from vqagen.evaluation.robustness import VIEW_ORDER
from vqagen.evaluation.scope import missing_words, ranking_words, scope_words

_WORST = 5
N_QUESTIONS = "Each shift rests on n questions."


def _with_best(
    models: list[ModelReport], figures: Sequence[Percentage | None], best: Callable[..., float]
) -> list[Any]:
    """Values that print alike are marked alike. None is marked while a model has missing rows."""
    values = [round(figure["value"], 2) for figure in figures if figure]
    if len(values) < 2 or missing_words(models):
        return list(figures)
    return [figure and {**figure, "best": round(figure["value"], 2) == best(values)} for figure in figures]


def _figure(group: Group | None, key: str) -> Any:
    return group.get(key) if group else None


def _views(models: list[ModelReport]) -> list[str]:
    return [view for view in VIEW_ORDER if any(view in model["summary"] for model in models)]


def _models_down(models: list[ModelReport], views: list[str], key: str, best: Callable[..., float]) -> list[list[Any]]:
    columns = [
        _with_best(models, [_figure(model["summary"].get(view), key) for model in models], best) for view in views
    ]
    return [[column[at] for column in columns] for at in range(len(models))]


def _coverage_notes(models: list[ModelReport]) -> tuple[str, ...]:
    """Without this, a reader who subtracts two accuracies would not get the drop."""
    covered = {view: group["questions"] for model in models for view, group in model["summary"].items()}
    partial = [f"{count:,} in the {view} view" for view, count in covered.items() if count < models[0]["questions"]]
    return (f"Shifted questions: {', '.join(partial)}.",) if partial else ()


def _is_often_wordy(model: ModelReport) -> bool:
    """Any model gives a few long wrong answers, which are no fault of its file."""
    rows = sum(view["rows"] for view in model["views"].values())
    return faulty_rows(model, "wordy") >= WORDY_SHARE_WORTH_A_WARNING * rows


def summary(report: ScoreReport) -> Iterator[Table]:
    models = models_of(report)
    views = _views(models)
    faults = [kind for kind in faults_in(models) if kind != "wordy" or any(map(_is_often_wordy, models))]
    rows = []
    for model, figures in zip(models, _models_down(models, views, "accuracy", max), strict=True):
        rows.append([model["name"], *figures, *(faulty_rows(model, kind) for kind in faults)])
    header = ["model", *views, *(f"{kind.replace('_', ' ')} rows" for kind in faults)]
    yield Table(f"Accuracy on {scope_words(report)}", header, rows, notes=_coverage_notes(models), label="summary")


def drops(report: ScoreReport) -> Iterator[Table]:
    models = [model for model in models_of(report) if "clean" in model["summary"]]
    views = [view for view in _views(models) if view != "clean"]
    if not views:
        return
    kinds = {"not risky": "drop_without_risk"}
    if not report["filters"]["skip_risky"]:
        kinds = {"all": "drop"} | kinds
    figures = {words: _models_down(models, views, key, min) for words, key in kinds.items()}
    rows = [[model["name"], words, *figures[words][at]] for at, model in enumerate(models) for words in kinds]
    title = "Drop from clean on the same questions, in points"
    yield Table(title, ["model", "rows", *views], rows, notes=missing_words(models), label="drops")


def ranks_by_drop(report: ScoreReport) -> bool:
    return all("clean" in model["views"] for model in models_of(report))


def _by_shift(report: ScoreReport, ranking: list[RankedShift], keys: dict[str, str], title: str, label: str) -> Table:
    """One model gets a column for each of `keys`. Several get a column each, for the first."""
    models, rows = models_of(report), []
    for ranked in ranking:
        groups = [shift_figures(model, ranked) for model in models]
        if len(models) == 1:
            figures = [_figure(groups[0], key) for key in keys]
        else:
            key = next(iter(keys))
            figures = _with_best(models, [_figure(group, key) for group in groups], max if key == "accuracy" else min)
        rows.append([ranked["shift"], next(group["questions"] for group in groups if group), *figures])
    columns = list(keys.values()) if len(models) == 1 else [model["name"] for model in models]
    notes = (N_QUESTIONS, *ranking_words(ranking), *missing_words(models))
    if not any(map(lowers_accuracy, report["ranking"])):
        notes += ("No shift lowers the accuracy.",)
    return Table(title, ["shift", "n", *columns], rows, notes=notes, label=label)


def _order_words(report: ScoreReport, shown: int, order: str = "worst first") -> str:
    which = order if shown == len(report["ranking"]) else f"the worst {shown} of {len(report['ranking'])}"
    return f"{which} on average" if report["others"] else f"{which}, for {report['name']}"


def shifts(report: ScoreReport) -> Iterator[Table]:
    if not ranks_by_drop(report):
        yield from shift_accuracy(report)
    elif ranking := report["ranking"]:
        keys = {"drop": "drop", "drop_without_risk": "without risky rows"}
        yield _by_shift(report, ranking, keys, f"Drop by shift, {_order_words(report, len(ranking))}", "shifts")


def worst(report: ScoreReport) -> Iterator[Table]:
    """With one figure for each model, so that it fits on the first screen."""
    if not ranks_by_drop(report):
        yield from shift_accuracy(report, _WORST)
    elif ranking := report["ranking"][:_WORST]:
        title = f"Drop by shift, {_order_words(report, len(ranking))}"
        yield _by_shift(report, ranking, {"drop": "drop"}, title, "worst")


def shift_accuracy(report: ScoreReport, most: int | None = None) -> Iterator[Table]:
    if ranking := report["ranking"][:most]:
        order = "largest drop first" if ranks_by_drop(report) else "worst first"
        title = f"Accuracy by shift, {_order_words(report, len(ranking), order)}"
        yield _by_shift(report, ranking, {"accuracy": "accuracy"}, title, "shift-accuracy")


def comparison(report: ScoreReport) -> Iterator[Table]:
    rows = [
        [name, view, figures["by_question"], figures["drop"]]
        for name, views in report["comparison"].items()
        for view, figures in views.items()
    ]
    if rows:
        header = ["model", "view", "accuracy", "drop"]
        yield Table(
            f"Paired difference from {report['name']}",
            header,
            rows,
            notes=missing_words(models_of(report)),
            label="comparison",
        )
