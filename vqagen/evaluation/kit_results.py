"""VLMEvalKit's results: the table that it was given, with a column of predictions, as a workbook, a TSV or JSON."""

import csv
import json
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError, first_line
from vqagen.core.metrics.replies import Answer, read_reply
from vqagen.dataset.exports.vlmevalkit import ORIGIN_COLUMN
from vqagen.evaluation.keys import KeyChoice
from vqagen.sources.documents import MAX_JSON_BYTES

_FAILURE = "Failed to obtain answer via API"


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".tsv")


def sheet_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        yield from _records(_workbook_rows(path) if path.suffix.lower() == ".xlsx" else _tsv_rows(path))
    except (zipfile.BadZipFile, KeyError, csv.Error, UnicodeError, PermissionError) as error:
        raise InputError(f"Cannot read {path} as a workbook or a TSV in UTF-8: {first_line(error)}.") from error


def _workbook_rows(path: Path) -> Iterator[Sequence[Any]]:
    from openpyxl import load_workbook

    with path.open("rb") as file:
        yield from load_workbook(file, read_only=True).worksheets[0].iter_rows(values_only=True)


def _tsv_rows(path: Path) -> Iterator[Sequence[Any]]:
    csv.field_size_limit(MAX_JSON_BYTES)
    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from csv.reader(file, delimiter="\t", strict=True)


def _records(rows: Iterable[Sequence[Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    header: list[str] = []
    for number, cells in enumerate(rows, 1):
        texts = ["" if cell is None else str(cell) for cell in cells]
        if any(texts) and not header:
            header = [text.strip() for text in texts]
        elif any(texts):
            # A workbook leaves out the empty cells at the end of a row.
            yield f"row {number}", dict.fromkeys(header, "") | dict(zip(header, texts, strict=False))


def is_from_kit(record: Any) -> bool:
    """Whether it is a row of the `vlmevalkit` export."""
    return isinstance(record, dict) and type(record.get(ORIGIN_COLUMN)) is str and "index" in record


def from_kit(record: dict[str, Any], choice: KeyChoice) -> dict[str, Any]:
    """As a line of vqagen's own. Its `answer` is the label, and is never taken for the prediction."""
    key = choice.answer or "prediction"
    if key not in record:
        raise ValueError(f"it has no {key}. Give score the results that VLMEvalKit wrote, not the export")
    origin = json.loads(record[ORIGIN_COLUMN])
    if not isinstance(origin, dict) or "id" not in origin:
        raise ValueError(f"its {ORIGIN_COLUMN} column has been changed")
    reply, error = record[key], None
    if type(reply) is str:
        answer = Answer.failed(reply) if reply.startswith(_FAILURE) else read_reply(reply)
        reply, error = answer.text, answer.error
    return origin | {choice.id or "id": origin["id"], choice.answer or "answer": reply, "error": error}
