"""A table's cells, as text and as lists."""

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.json_files import number_text
from vqagen.sources.base import BadRecord


def cell_text(value: Any) -> str | None:
    """Text stays as it is written: None, NA and 007 are answers like any other."""
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, list | dict | bytes):
        raise BadRecord("a cell that should be text holds a list, an object or bytes")
    text = "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip() or None


def is_list_of_strings(cell: Any) -> bool:
    """Whether it is text like ['a', 'b']. A chart's answer such as [2019, 2020] is not."""
    return isinstance(cell, str) and bool(re.match(r"""\s*\[\s*['"]""", cell)) and cell.rstrip().endswith("]")


def written_list(cell: str, what: str) -> list[Any]:
    """As JSON, Python or NumPy writes one. It is never run."""
    value = None
    try:
        value = json.loads(cell, parse_float=number_text)
    except (ValueError, RecursionError):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(_with_commas(cell.strip()))
    if not isinstance(value, list):
        raise BadRecord(f"its {what} look like a list, and cannot be read as one")
    return value


def _with_commas(text: str) -> str:
    """NumPy prints a list without commas, and Python would join its strings into one."""
    string_then_gap = r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(\s+(?=['"]))?"""
    return re.sub(string_then_gap, lambda found: found[1] + (", " if found[2] else ""), text)


def cell_list(cell: Any, what: str, separator: str | None, where: str) -> list[Any]:
    if isinstance(cell, str) and cell.strip().startswith("["):
        return written_list(cell, what)
    if isinstance(cell, str):
        if separator is None and "|" not in cell and re.search("[;,\n]", cell):
            raise InputError(
                f"In {where}, the {what} {cell[:200]!r} could be one or several. Write a JSON list, or say what "
                "separates them: --set 'source.answer_separator=;'."
            )
        return cell.split(separator or "|")
    return cell if isinstance(cell, list) else [cell]


def answer_list(cell: Any, separator: str | None, where: str) -> list[str] | None:
    items = cell_list(cell, "answers", separator, where)
    texts = (cell_text(item["answer"] if isinstance(item, dict) else item) for item in items)
    return [text for text in texts if text is not None] or None
