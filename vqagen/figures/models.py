"""Clean against shifted accuracy, in a panel for each view. A model on the diagonal loses nothing."""

from collections.abc import Iterator

from vqagen.evaluation.report import ScoreReport, clean_of, models_of
from vqagen.evaluation.robustness import VIEW_ORDER
from vqagen.figures.style import Drawing, add_legend, bounds, mark_of, model_entries, new_figure, percent_ticks, point

_HEIGHTS = {1: 2.6, 2: 1.95, 3: 1.5}


def clean_against_shifted(report: ScoreReport) -> Iterator[Drawing]:
    models = models_of(report)
    points = [
        (view, at, clean_of(group), group["accuracy"])
        for view in VIEW_ORDER
        for at, model in enumerate(models)
        if (group := model["summary"].get(view)) and "clean" in group
    ]
    if not points:
        return
    views = list(dict.fromkeys(view for view, *_ in points))
    figure = new_figure(_HEIGHTS[len(views)])
    panels = dict(zip(views, figure.subplots(1, len(views), sharex=True, sharey=True, squeeze=False)[0], strict=True))
    for view, at, clean, shifted in points:
        point(panels[view], clean, shifted, mark_of(at))
    ends = [end for _, _, clean, shifted in points for end in (*bounds(clean), *bounds(shifted))]
    margin = max(2, 0.05 * (max(ends) - min(ends)))
    limits = (min(ends) - margin, max(ends) + margin)
    for view, axes in panels.items():
        axes.plot(limits, limits, color="0.55", linewidth=0.5, linestyle="--", zorder=1)
        axes.set(xlim=limits, ylim=limits, title=view)
        percent_ticks(axes.xaxis, 4)
        percent_ticks(axes.yaxis, 4)
        axes.grid()
    figure.supxlabel("Clean accuracy on the same questions (%)")
    panels[views[0]].set_ylabel("Shifted accuracy (%)")
    add_legend(figure, model_entries(models, {at for _, at, *_ in points}))
    caption = "Clean against shifted accuracy, by view. A model's distance below the dashed line is its drop."
    yield Drawing("models", caption, figure)
