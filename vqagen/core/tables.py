"""Tables of figures for a terminal, Markdown, CSV or LaTeX."""

import csv
import io
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text
from tabulate import tabulate

from vqagen.core.errors import unknown

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
_LATEX |= {character: f"\\{character}" for character in "&%$#_{}"}


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[Any]]
    """A cell is text, a number, None, or a dict of `value` with an `interval` or a `deviation`."""
    digits: int = 2

    def texts(self) -> list[list[str]]:
        return [[self._text(cell) for cell in row] for row in self.rows]

    def _text(self, cell: Any) -> str:
        if isinstance(cell, dict):
            spread = f" ± {self._text(cell['deviation'])}" if cell.get("deviation") is not None else ""
            interval = f" [{', '.join(map(self._text, cell['interval']))}]" if cell.get("interval") else ""
            return self._text(cell["value"]) + spread + interval
        return "-" if cell is None else f"{cell:.{self.digits}f}" if isinstance(cell, float) else str(cell)


def _terminal(table: Table) -> str:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, name in enumerate(table.header):
        grid.add_column(Text(name), justify="right" if number else "left")
    for row in table.texts():
        grid.add_row(*map(Text, row))
    console = Console(file=io.StringIO(), width=10_000, force_terminal=sys.stdout.isatty())
    with console.capture() as captured:
        console.print(Text(table.title, style="bold"), grid)
    return captured.get()


def _laid_out(table: Table, layout: str, escaped: Callable[[str], str]) -> str:
    header, *rows = ([escaped(" ".join(text.split())) for text in row] for row in [table.header, *table.texts()])
    alignment = ["left", *["right"] * (len(header) - 1)]
    # tabulate gives a table without rows no columns, which LaTeX refuses.
    return tabulate(rows or [[""] * len(header)], header, layout, disable_numparse=True, colalign=alignment)


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\|<>*`&]|\](?=\()", r"\\\g<0>", text)


def _for_latex(text: str) -> str:
    """tabulate's own escapes leave out |, [ and ±."""
    return "".join(_LATEX.get(character, character) for character in text)


def _markdown(table: Table) -> str:
    return f"**{_for_markdown(' '.join(table.title.split()))}**\n\n{_laid_out(table, 'pipe', _for_markdown)}\n"


def _latex(table: Table) -> str:
    caption = rf"\caption{{{_for_latex(' '.join(table.title.split()))}}}"
    body = _laid_out(table, "latex_raw", _for_latex)
    return "\n".join([r"\begin{table}", r"\centering", caption, body, r"\end{table}", ""])


def _csv(tables: list[Table]) -> str:
    """One figure a line, so that all the tables fit in one sheet."""

    def safe(cell: Any) -> Any:
        # A spreadsheet would run text that starts like a formula.
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["table", "row", "column", "value", "low", "high", "deviation"])
    for table in tables:
        for row in table.rows:
            labels = next((at for at, cell in enumerate(row) if not isinstance(cell, str)), 1)
            for column, cell in list(zip(table.header, row, strict=True))[labels:]:
                figure = cell if isinstance(cell, dict) else {"value": cell}
                spread = [*(figure.get("interval") or (None, None)), figure.get("deviation")]
                writer.writerow(map(safe, [table.title, " / ".join(row[:labels]), column, figure["value"], *spread]))
    return text.getvalue()


_RENDERERS = {"terminal": _terminal, "markdown": _markdown, "latex": _latex}
FORMATS = (*_RENDERERS, "csv")


def check_format(name: str) -> str:
    if name not in FORMATS:
        raise unknown("format", name, FORMATS)
    return name


def render(tables: list[Table], format_name: str) -> str:
    return _csv(tables) if check_format(format_name) == "csv" else "\n".join(map(_RENDERERS[format_name], tables))
