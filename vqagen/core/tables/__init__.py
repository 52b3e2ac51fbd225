"""Tables of figures for a terminal, Markdown, CSV or LaTeX."""

import csv
import io
import re
from typing import Any

from tabulate import tabulate

from vqagen.core.errors import unknown
from vqagen.core.tables.latex import for_latex
from vqagen.core.tables.table import Printed, Table
from vqagen.core.tables.terminal import for_terminal

__all__ = ["Table", "check_format", "render"]
FORMATS = ("terminal", "markdown", "latex", "csv")


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\|<>*`&]|\](?=\()", r"\\\g<0>", " ".join(text.split()))


def _markdown(table: Table) -> str:
    def text(cell: Printed) -> str:
        value = _for_markdown(cell.value)
        return str(cell._replace(value=f"**{value}**" if cell.is_best else value))

    header = list(map(_for_markdown, table.header))
    # tabulate gives a table without rows no columns.
    rows = [list(map(text, row)) for row in table.printed()] or [[""] * len(header)]
    alignment = ["left" if at < table.label_columns else "right" for at in range(len(header))]
    grid = tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment)
    paragraphs = [f"**{_for_markdown(table.title)}**", grid, _for_markdown(" ".join(table.notes))]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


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


def check_format(name: str) -> str:
    if name not in FORMATS:
        raise unknown("format", name, FORMATS)
    return name


def render(tables: list[Table], format_name: str) -> str:
    if check_format(format_name) == "csv":
        return _csv(tables)
    if format_name == "latex":
        return for_latex(tables)
    return "\n".join(map(_markdown if format_name == "markdown" else for_terminal, tables))
