"""Joint accuracy, image shift by question shift. A cell's area shows how much it rests on."""

from collections.abc import Iterator
from itertools import product

from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from vqagen.evaluation.crossing import Crossing, crossings
from vqagen.evaluation.report import ScoreReport, models_of
from vqagen.figures.style import Drawing, mark_of, new_figure, percent_ticks, point, shortened

_MOST_SHIFTS = 30
_LETTER = 0.05
"""Inches."""


def _squares(axes: Axes, grid: Crossing, most: int, scale: Normalize) -> PatchCollection:
    squares, values = [], []
    for (y, row), (x, column) in product(enumerate(grid.rows), enumerate(grid.columns)):
        if cell := grid.cell(row, column):
            side = 0.94 * (cell["questions"] / most) ** 0.5
            squares.append(Rectangle((x - side / 2, y - side / 2), side, side))
            values.append(cell["by_question"]["value"])
        else:
            axes.plot(x, y, "x", color="0.55", markersize=2, markeredgewidth=0.4)
    # This map grows lighter all the way, so it survives printing in grey.
    collection = PatchCollection(squares, array=values, cmap="viridis", norm=scale, edgecolor="0.25", linewidth=0.2)
    axes.add_collection(collection)
    return collection


def _means(beside: Axes, above: Axes, grid: Crossing) -> None:
    mark = mark_of(0) | {"markersize": 2}
    for y, group in enumerate(grid.rows.values()):
        point(beside, group["accuracy"], y, mark)
    for x, group in enumerate(grid.columns.values()):
        point(above, x, group["accuracy"], mark)
    beside.set_xlabel("Accuracy\n(%)")
    above.set_ylabel("Accuracy\n(%)")
    percent_ticks(beside.xaxis, 2)
    percent_ticks(above.yaxis, 3)
    beside.grid(axis="x")
    above.grid(axis="y")
    beside.tick_params(left=False, labelleft=False, labelrotation=90)
    above.tick_params(bottom=False, labelbottom=False)


def _drawing(name: str, model_name: str, whole: Crossing, scale: Normalize) -> Drawing:
    grid = whole.worst(_MOST_SHIFTS)
    across = [shortened(column) for column in grid.columns]
    height = max(1.0, 0.1 * len(grid.rows))
    figure = new_figure(height + 1.5 + _LETTER * max(map(len, across)))
    layout = figure.add_gridspec(2, 2, width_ratios=[4.6, 1], height_ratios=[0.55, height])
    axes = figure.add_subplot(layout[1, 0])
    above = figure.add_subplot(layout[0, 0], sharex=axes)
    _means(figure.add_subplot(layout[1, 1], sharey=axes), above, grid)
    counts = [cell["questions"] for cell in grid.filled()]
    squares = _squares(axes, grid, max(counts), scale)
    axes.set(xlim=(-0.5, len(grid.columns) - 0.5), ylim=(len(grid.rows) - 0.5, -0.5))
    axes.set_xticks(range(len(across)), across, rotation=90, fontsize=min(6.5, 115 / len(across)))
    axes.set_yticks(range(len(grid.rows)), [shortened(row, 20) for row in grid.rows])
    axes.set(xlabel="Question shift", ylabel="Image shift")
    axes.tick_params(length=0)
    figure.colorbar(squares, ax=above, location="top", aspect=28, fraction=0.3, label="Accuracy of a cell (%)")
    figure.suptitle(shortened(model_name, 50), fontsize=7)
    sentences = [
        f"Joint accuracy of {model_name}, image shift by question shift, with that of each whole row and column.",
        f"A cell's area shows its number of questions, from {min(counts):,} to {max(counts):,}.",
        "A cross marks a pair without rows." * (len(counts) < len(grid.rows) * len(grid.columns)),
        f"Only the worst {_MOST_SHIFTS} shifts of a side are shown." * (grid != whole),
    ]
    return Drawing(name, " ".join(filter(None, sentences)), figure)


def matrices(report: ScoreReport) -> Iterator[Drawing]:
    """The first model's is `matrix`, the second's `matrix-2`. All have one scale."""
    if not (grids := crossings(models_of(report))):
        return
    values = [cell["by_question"]["value"] for grid in grids.values() for cell in grid.filled()]
    scale = Normalize(min(*values, 90), max(*values, min(*values, 90) + 10))
    for number, model in enumerate(models_of(report), 1):
        if grid := grids.get(model["name"]):
            yield _drawing("matrix" if number == 1 else f"matrix-{number}", model["name"], grid, scale)
