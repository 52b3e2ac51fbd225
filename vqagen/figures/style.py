"""What the figures share: their size, their type, and the mark of each model."""

import textwrap
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import LineStyleType

from vqagen.evaluation.report import ModelReport, Percentage

WIDTH, TALLEST = 3.3, 8.2
"""In inches: a column of a two-column paper, and what leaves a page room for the caption."""
STYLE: dict[str, Any] = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.titlepad": 3,
    "figure.labelsize": 7,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "legend.fontsize": 6.5,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "xtick.major.size": 2,
    "ytick.major.size": 2,
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "xtick.major.pad": 2,
    "ytick.major.pad": 2,
    "grid.color": "0.88",
    "grid.linewidth": 0.4,
    "lines.linewidth": 0.8,
    "lines.markersize": 3.4,
    "lines.markeredgewidth": 0.6,
    "savefig.dpi": 300,
    # Conferences refuse the Type 3 fonts that matplotlib would embed.
    "pdf.fonttype": 42,
    "svg.hashsalt": "vqagen",
    # A dollar sign in a name is no formula.
    "text.parse_math": False,
}
_COLOURS = ("#000000", "#0072b2", "#b84a00", "#007a59", "#a3467f", "#666666")
_MARKERS = "os^DvP"
_LINES: tuple[LineStyleType, ...] = ("-", "--", ":", "-.")
MOST_MODELS = 2 * len(_MARKERS)
_LEGEND_LETTERS, _LEGEND_LINE = 56, 0.14


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def new_figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def mark_of(number: int) -> dict[str, Any]:
    """Shape and filling tell the models apart. Colour only helps."""
    second_round, at = divmod(number, len(_MARKERS))
    is_hollow = (at + second_round) % 2 == 1
    return {"color": _COLOURS[at], "marker": _MARKERS[at], "markerfacecolor": "white" if is_hollow else _COLOURS[at]}


def line_of(number: int) -> LineStyleType:
    return _LINES[number % len(_LINES)]


def shortened(name: str, letters: int = 36) -> str:
    """Names differ at their ends, so the middle goes."""
    return name if len(name) <= letters else f"{name[: letters // 2 - 1]}…{name[-letters // 2 :]}"


def bounds(figure: Percentage) -> list[float]:
    return figure["interval"] or [figure["value"], figure["value"]]


def percent_ticks(axis: Axis, most: int) -> None:
    """An axis has a margin, which may reach past 0 or 100. No tick is labelled there."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: f"{value:zg}" if 0 <= value <= 100 else "")


def point(axes: Axes, x: Percentage | float, y: Percentage | float, mark: dict[str, Any]) -> None:
    """With a line for the interval of each coordinate that has one."""
    across, up = (each["value"] if isinstance(each, dict) else each for each in (x, y))
    if isinstance(x, dict):
        axes.plot(bounds(x), [up, up], color=mark["color"], linewidth=0.6)
    if isinstance(y, dict):
        axes.plot([across, across], bounds(y), color=mark["color"], linewidth=0.6)
    axes.plot(across, up, zorder=3, **mark)


def add_legend(figure: Figure, entries: Sequence[tuple[Artist, str]]) -> None:
    """Above the rest, which keeps its height."""
    labels = [textwrap.fill(label, _LEGEND_LETTERS - 8) for _, label in entries]
    columns = min(len(labels), max(1, _LEGEND_LETTERS // (max(map(len, labels)) + 7)))
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + _LEGEND_LINE * -(-lines // columns) + 0.1)
    legend = figure.legend(
        [artist for artist, _ in entries], ["-"] * len(labels), ncols=columns, loc="outside upper center"
    )
    # Set afterwards, since matplotlib leaves out a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def model_entries(
    models: list[ModelReport], drawn: Collection[int], with_lines: bool = False
) -> list[tuple[Artist, str]]:
    return [
        (Line2D([], [], linestyle=line_of(at) if with_lines else "none", **mark_of(at)), model["name"])
        for at, model in enumerate(models)
        if at in drawn
    ]
