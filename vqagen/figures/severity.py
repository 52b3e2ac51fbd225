"""Accuracy as each corruption grows stronger: a small panel for each, the worst first."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from vqagen.evaluation.corruption_error import severity_curves
from vqagen.evaluation.report import Group, ModelReport, Percentage, ScoreReport, clean_of, models_of
from vqagen.figures.style import (
    Drawing,
    add_legend,
    line_of,
    mark_of,
    model_entries,
    new_figure,
    percent_ticks,
    point,
    shortened,
)

Curve = dict[int, Percentage]
"""By severity, where 0 is clean."""
_COLUMNS, _MOST_PANELS = 3, 24


def _from_clean(group: Group, curve: Curve) -> Curve:
    return {0: clean_of(group)} | curve if "clean" in group else curve


def _pooled(model: ModelReport, view: str) -> Curve:
    if view not in model["views"] or not (groups := model["views"][view]["by"]["severity"]):
        return {}
    return _from_clean(next(iter(groups.values())), {int(level): group["accuracy"] for level, group in groups.items()})


def _curve(model: ModelReport, shift: str) -> Curve:
    group = model["views"]["image"]["by"]["image_shift"].get(shift) if "image" in model["views"] else None
    if not group or not (cells := severity_curves(model).get(shift)):
        return {}
    return _from_clean(group, {int(level): cell["by_question"] for level, cell in cells.items()})


def _panels(report: ScoreReport) -> dict[str, list[Curve]]:
    """Each model's curve, by the panel's title."""
    models = models_of(report)
    shifts = [ranked["shift"] for ranked in report["ranking"] if ranked["side"] == "image"]
    panels = {shift: curves for shift in shifts if any(curves := [_curve(model, shift) for model in models])}
    if len(panels) == 1:
        return panels
    title, view = ("all together", "image") if panels else ("all joint rows", "joint")
    pooled = [_pooled(model, view) for model in models]
    return {title: pooled} | panels if any(pooled) else {}


def _draw(axes: Axes, curves: list[Curve]) -> None:
    for at, curve in enumerate(curves):
        # Side by side, so that the models' intervals do not hide each other.
        aside = min(0.22, 0.8 / len(curves)) * (at - (len(curves) - 1) / 2)
        mark, places = mark_of(at) | {"markersize": 2.6}, [level + aside for level in curve]
        axes.plot(places, [figure["value"] for figure in curve.values()], color=mark["color"], linestyle=line_of(at))
        for place, figure in zip(places, curve.values(), strict=True):
            point(axes, place, figure, mark)


def severity(report: ScoreReport) -> Iterator[Drawing]:
    if not (every_panel := _panels(report)):
        return
    panels = dict(list(every_panel.items())[:_MOST_PANELS])
    columns = 2 if len(panels) == 4 else min(_COLUMNS, len(panels))
    rows = -(-len(panels) // columns)
    figure = new_figure(0.4 + rows * (0.85 if rows > 2 else 1.15))
    levels = sorted({level for curves in panels.values() for curve in curves for level in curve})
    first = None
    for at, (title, curves) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, at + 1, sharey=first)
        first = first or axes
        _draw(axes, curves)
        axes.set_title(shortened(title, 54 // columns))
        axes.set_xticks(levels)
        axes.set_xlim(levels[0] - 0.6, levels[-1] + 0.6)
        axes.tick_params(labelleft=at % columns == 0)
        percent_ticks(axes.yaxis, 4)
        axes.grid(axis="y")
    figure.supxlabel("Severity (0 is clean)" if 0 in levels else "Severity")
    figure.supylabel("Accuracy (%)")
    drawn = {at for curves in panels.values() for at, curve in enumerate(curves) if curve}
    add_legend(figure, model_entries(models_of(report), drawn, with_lines=True))
    which = "the worst shifts" if len(panels) < len(every_panel) else "each shift that has severities"
    caption = "Joint accuracy by severity." if "all joint rows" in panels else f"Accuracy by severity, under {which}."
    yield Drawing("severity", caption, figure)
