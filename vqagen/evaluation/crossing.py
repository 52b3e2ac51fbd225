"""Joint matrices in the order in which they are shown: the worst row and the worst column first."""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

from vqagen.evaluation.report import Cell, Group, Matrix, ModelReport


class Crossing(NamedTuple):
    rows: dict[str, Group]
    """The figures of each image shift's whole row."""
    columns: dict[str, Group]
    cells: Matrix

    def cell(self, row: str, column: str) -> Cell | None:
        return self.cells[row].get(column)

    def filled(self) -> list[Cell]:
        return [cell for row in self.rows for column in self.columns if (cell := self.cell(row, column))]

    def worst(self, most: int) -> "Crossing":
        return Crossing(dict(list(self.rows.items())[:most]), dict(list(self.columns.items())[:most]), self.cells)


def _sides(models: list[ModelReport], column: str) -> list[dict[str, Group]]:
    """In one order for all the models, so that their matrices can be compared."""
    sides, accuracies = [model["views"]["joint"]["by"][column] for model in models], defaultdict(list)
    for side in sides:
        for name, group in side.items():
            accuracies[name].append(group["accuracy"]["value"])
    return [{name: side[name] for name in sorted(side, key=lambda name: fmean(accuracies[name]))} for side in sides]


def crossings(models: list[ModelReport]) -> dict[str, Crossing]:
    """By model. There are none unless both sides are shifted."""
    models = [model for model in models if model["matrix"]]
    sides = zip(models, _sides(models, "image_shift"), _sides(models, "question_shift"), strict=True)
    return {
        model["name"]: Crossing(rows, columns, model["matrix"] or {})
        for model, rows, columns in sides
        if rows and columns
    }
