"""Tables that fit a terminal's width."""

import io
import shutil
import sys
import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from vqagen.core.tables.table import Printed, Table, columns_that_fit

_GAP = 3
_PIPE_WIDTH = 110


def _text(cell: Printed, is_stacked: bool) -> Text:
    text = Text.assemble((cell.value, "bold" if cell.is_best else ""))
    return text.append(("\n" if is_stacked else " ") + cell.spread, "dim") if cell.spread else text


def _widths(rows: list[list[Text]]) -> list[float]:
    columns = zip(*rows, strict=True)
    return [_GAP + max(line.cell_len for cell in column for line in cell.split()) for column in columns]


def for_terminal(table: Table) -> str:
    """Where it is too wide, intervals go under their values. If it still is, it is divided."""
    width = shutil.get_terminal_size((_PIPE_WIDTH, 24)).columns
    for is_stacked in (False, True):
        rows = [list(map(Text, table.header)), *([_text(cell, is_stacked) for cell in row] for row in table.printed())]
        groups = columns_that_fit(_widths(rows), table.label_columns, width + _GAP)
        if len(groups) == 1:
            break
    console = Console(file=io.StringIO(), width=10_000, force_terminal=sys.stdout.isatty())
    with console.capture() as captured:
        console.print(Text(table.title, style="bold"))
        for number, group in enumerate(groups):
            grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for at in group:
                grid.add_column(rows[0][at], justify="left" if at < table.label_columns else "right")
            for row in rows[1:]:
                grid.add_row(*(row[at] for at in group))
            console.line(1 if number else 0)
            console.print(grid)
        for line in textwrap.wrap(" ".join(table.notes), width):
            console.print(Text(line, style="dim"))
    return captured.get()
