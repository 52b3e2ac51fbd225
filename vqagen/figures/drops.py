"""The shifts, ranked by what each costs."""

from collections.abc import Iterator
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from vqagen.evaluation.paper_tables import N_QUESTIONS, ranks_by_drop
from vqagen.evaluation.report import Group, ModelReport, Percentage, RankedShift, ScoreReport, models_of, shift_figures
from vqagen.evaluation.scope import ranking_words
from vqagen.figures.style import (
    TALLEST,
    Drawing,
    add_legend,
    bounds,
    mark_of,
    model_entries,
    new_figure,
    point,
    shortened,
)

_BARS: dict[str, dict[str, Any]] = {
    "image": {"facecolor": "#7f9fc4", "edgecolor": "#7f9fc4", "linewidth": 0.5},
    "question": {"facecolor": "#fbe9d0", "edgecolor": "#b98a4a", "linewidth": 0.5},
}
_WITHOUT_RISK: dict[str, Any] = {"marker": "D", "markersize": 2.6, "color": "black", "markerfacecolor": "white"}
_MARGINS, _LEGEND_ROOM = 0.55, 0.9


def _shown(group: Group, by_drop: bool) -> Percentage:
    return group["drop"] if by_drop else group["accuracy"]


def _bars(axes: Axes, model: ModelReport, ranking: list[RankedShift], by_drop: bool) -> list[tuple[Artist, str]]:
    """For one model. Returns the legend."""
    has_risks = False
    for row, ranked in enumerate(ranking):
        if not (group := shift_figures(model, ranked)):
            continue
        figure = _shown(group, by_drop)
        axes.barh(row, figure["value"], 0.72, **_BARS[ranked["side"]])
        axes.plot(bounds(figure), [row, row], color="black", linewidth=0.6)
        if group["risky_rows"] and (safe := group.get("drop_without_risk")):
            axes.plot(safe["value"], row, zorder=3, **_WITHOUT_RISK)
            has_risks = True
    sides = sorted({ranked["side"] for ranked in ranking})
    entries: list[tuple[Artist, str]] = [(Patch(**_BARS[side]), f"{side} shift") for side in sides]
    return entries + [(Line2D([], [], linestyle="none", **_WITHOUT_RISK), "without risky rows")] * has_risks


def _dots(axes: Axes, models: list[ModelReport], ranking: list[RankedShift], by_drop: bool) -> None:
    for row, ranked in enumerate(ranking):
        if row % 2:
            axes.axhspan(row - 0.5, row + 0.5, color="0.94", linewidth=0, zorder=0)
        for at, model in enumerate(models):
            if group := shift_figures(model, ranked):
                place = row + 0.8 * ((at + 0.5) / len(models) - 0.5)
                point(axes, _shown(group, by_drop), place, mark_of(at) | {"markersize": 2.8})


def _name_rows(axes: Axes, models: list[ModelReport], ranking: list[RankedShift]) -> None:
    rows = range(len(ranking))
    axes.set_yticks(rows, [shortened(ranked["shift"]) for ranked in ranking])
    axes.set_ylim(len(ranking) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    groups = [next(filter(None, (shift_figures(model, ranked) for model in models))) for ranked in ranking]
    counts = axes.secondary_yaxis("right")
    counts.set_yticks(rows, [f"{group['questions']:,}" for group in groups])
    counts.tick_params(length=0, labelcolor="0.35")
    counts.spines["right"].set_visible(False)
    axes.annotate("n", (1, 1), (2, 1), "axes fraction", "offset points", style="italic", color="0.35", va="bottom")


def drops(report: ScoreReport) -> Iterator[Drawing]:
    models, by_drop = models_of(report), ranks_by_drop(report)
    row_height = max(0.115, 0.055 * len(models) + 0.035)
    ranking = report["ranking"][: int((TALLEST - _MARGINS - _LEGEND_ROOM) / row_height)]
    if not ranking:
        return
    figure = new_figure(_MARGINS + max(0.5, row_height * len(ranking)))
    axes = figure.add_subplot()
    axes.use_sticky_edges = False
    if len(models) == 1:
        add_legend(figure, _bars(axes, report, ranking, by_drop))
    else:
        _dots(axes, models, ranking, by_drop)
        drawn = {at for at, model in enumerate(models) for ranked in ranking if shift_figures(model, ranked)}
        add_legend(figure, model_entries(models, drawn))
    _name_rows(axes, models, ranking)
    axes.axvline(0, color="black", linewidth=0.5)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    axes.set_xlabel("Drop from clean (points)" if by_drop else "Accuracy (%)")
    sentences = [
        "Drop by shift" if by_drop else "Accuracy by shift",
        f" for {report['name']}, worst first" if len(models) == 1 else ", worst first on average",
        f": the worst {len(ranking)} of {len(report['ranking'])}" * (len(ranking) < len(report["ranking"])),
        f". {N_QUESTIONS}",
        *(f" {words}" for words in ranking_words(ranking)),
    ]
    yield Drawing("drops", "".join(sentences), figure)
