"""Tables that fit a terminal's width."""

import io
import shutil
import sys
import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from vqagen.core.tables.table import Printed, Table, columns_that_fit, folded

_GAP = 3
_PIPE_WIDTH = 110
_FOLDED_LETTERS = 20


def _texts(table: Table, is_stacked: bool, is_folded: bool) -> list[list[Text]]:
    def text(cell: Printed) -> Text:
        value = "\n".join(folded(cell.value, _FOLDED_LETTERS)) if is_folded else cell.value
        shown = Text.assemble((value, "bold" if cell.is_best else ""))
        return shown.append(("\n" if is_stacked else " ") + cell.spread, "dim") if cell.spread else shown

    return [list(map(text, row)) for row in [list(map(Printed, table.header)), *table.printed()]]


def _widths(rows: list[list[Text]]) -> list[float]:
    columns = zip(*rows, strict=True)
    return [_GAP + max(line.cell_len for cell in column for line in cell.split()) for column in columns]


def for_terminal(table: Table) -> str:
    """Where it is too wide, intervals go under their values, then long names are folded, and then it is divided."""
    width = shutil.get_terminal_size((_PIPE_WIDTH, 24)).columns
    for is_stacked, is_folded in ((False, False), (True, False), (True, True)):
        rows = _texts(table, is_stacked, is_folded)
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
