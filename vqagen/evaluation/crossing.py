"""The joint matrix in the order in which it is shown: the worst row and the worst column first."""

from typing import NamedTuple

from vqagen.evaluation.report import Cell, Group, Matrix, ModelReport

Side = dict[str, Group | None]
"""The figures of each shift's whole row or column. `none` has no figures, and comes last."""


class Crossing(NamedTuple):
    rows: Side
    columns: Side
    cells: Matrix

    def cell(self, row: str, column: str) -> Cell | None:
        return self.cells[row].get(column)

    def worst(self, most: int) -> "Crossing":
        return Crossing(dict(list(self.rows.items())[:most]), dict(list(self.columns.items())[:most]), self.cells)


def _side(names: set[str], groups: dict[str, Group]) -> Side:
    ranked = sorted(groups, key=lambda name: groups[name]["accuracy"]["value"])
    return {name: groups.get(name) for name in [*ranked, *sorted(names.difference(groups))]}


def crossing(model: ModelReport) -> Crossing | None:
    """None unless both sides are shifted."""
    if not (cells := model["matrix"]):
        return None
    by = model["views"]["joint"]["by"]
    if not (by["image_shift"] and by["question_shift"]):
        return None
    columns = {column for row in cells.values() for column in row}
    return Crossing(_side(set(cells), by["image_shift"]), _side(columns, by["question_shift"]), cells)
