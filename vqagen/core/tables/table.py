"""A table of figures, before it has a format."""

import re
from typing import Any, NamedTuple


class Printed(NamedTuple):
    """A cell as text."""

    value: str
    spread: str = ""
    is_best: bool = False

    def __str__(self) -> str:
        return f"{self.value} {self.spread}" if self.spread else self.value


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]
    """A cell is text, a number, None, or a dict of `value` with an `interval` or a `deviation`, and maybe `best`."""
    digits: int = 2
    interval_digits: int | None = None
    notes: tuple[str, ...] = ()
    """Sentences that a reader needs beside the figures."""
    label: str | None = None
    """For LaTeX to refer to it by. Without one, it is made from the title."""

    def printed(self) -> list[list[Printed]]:
        return [list(map(self._printed, row)) for row in self.rows]

    def _printed(self, cell: Any) -> Printed:
        if not isinstance(cell, dict):
            return Printed(_text(cell, self.digits))
        spread = ""
        if cell.get("deviation") is not None:
            spread = f"± {_text(cell['deviation'], self.digits)}"
        elif cell.get("interval"):
            low, high = (_text(bound, self.interval_digits or self.digits) for bound in cell["interval"])
            spread = f"[{low}, {high}]"
        return Printed(_text(cell["value"], self.digits), spread, cell.get("best", False))

    @property
    def label_columns(self) -> int:
        """How many columns, from the left, name the rows."""
        for at in range(1, len(self.header)):
            if not all(isinstance(row[at], str) for row in self.rows):
                return at
        return 1


def _text(cell: Any, digits: int) -> str:
    if cell is None:
        return "-"
    return f"{cell:z.{digits}f}" if isinstance(cell, float) else " ".join(str(cell).split())


def folded(text: str, letters: int) -> list[str]:
    """Names of files and shifts have no spaces, so they break after their separators too."""
    lines = [""]
    for piece in re.findall(rf"[^ _/+-]{{1,{letters}}}[ _/+-]?|[ _/+-]", text):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > letters:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]


def columns_that_fit(widths: list[float], labels: int, room: float) -> list[list[int]]:
    """Divides a wide table's columns among several tables, each of which repeats the labels."""
    groups = [list(range(labels))]
    for column in range(labels, len(widths)):
        if len(groups[-1]) > labels and sum(widths[at] for at in [*groups[-1], column]) > room:
            groups.append(list(range(labels)))
        groups[-1].append(column)
    return groups
