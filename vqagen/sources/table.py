"""One file of rows: CSV, TSV, JSON, JSON lines or Parquet; or LLaVA's conversations."""

import csv
import io
import posixpath
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core.errors import InputError, first_line
from vqagen.core.json_files import json_documents, number_text
from vqagen.core.metrics.posing import SHORT_ANSWER
from vqagen.core.records import Location
from vqagen.core.storage import Folder
from vqagen.sources.base import BadRecord
from vqagen.sources.columns import Columns, SourceRow, column_key
from vqagen.sources.documents import MAX_JSON_BYTES, read_document, read_text
from vqagen.sources.files import file_at
from vqagen.sources.rows import RowSource

PlacedRows = Iterator[tuple[str, SourceRow | BadRecord]]
_LINES_ABOVE_HEADER = 50


def _cells(text: str, delimiter: str, strict: bool) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_header(text: str, columns: Columns, where: str) -> tuple[str, int, list[str]]:
    """The header is the first row that names an image and a question, whatever title stands above it."""
    rows = [
        (delimiter, number, cells)
        for delimiter in ",;\t|"
        for number, cells in enumerate(islice(_cells(text[:100_000], delimiter, False), _LINES_ABOVE_HEADER))
    ]

    def likeness(row: tuple[str, int, list[str]]) -> tuple[int, int, int]:
        named = len(columns.roles(row[2]).keys() & {"image", "question"})
        return named, -row[1], len(row[2])

    delimiter, number, header = max(rows, key=likeness, default=(",", 0, []))
    columns.require(header, where)
    keys = [column_key(name) for name in header]
    layout = columns.layout(header)
    for name in [*layout.roles.values(), *filter(None, layout.options)]:
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{where} has two columns called {name!r}. Rename one.")
    return delimiter, number, header


def _delimited(location: Location, columns: Columns, encoding: str | None) -> PlacedRows:
    text = read_text(location, encoding)
    csv.field_size_limit(MAX_JSON_BYTES)
    delimiter, above, header = find_header(text, columns, str(location))
    return rows_below(header, above, _cells(text, delimiter, strict=True), str(location))


def rows_below(header: list[str], above: int, reader: Any, where: str) -> PlacedRows:
    """`reader` is from `csv`, at the start of its file. `above` is the header's number there."""
    line, delimiter = 1, reader.dialect.delimiter
    named = [bool(name.strip()) for name in header]
    width = len(named) - named[::-1].index(True)
    try:
        for number, cells in enumerate(reader):
            place, line = f"line {line}", reader.line_num + 1
            if number <= above or cells == header or not "".join(cells).strip():
                continue
            if "".join(cells[width:]).strip():
                yield place, BadRecord(f"it has more cells than the header; put quotes round text with {delimiter!r}")
            else:
                yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name.strip()}
    except csv.Error as error:
        raise InputError(f"{where}, line {line}: {error}. Check its quotation marks.") from error


def _json_rows(location: Location, columns: Columns, encoding: str | None) -> PlacedRows:
    for line, document in json_documents(read_text(location, encoding), str(location), parse_float=number_text):
        if isinstance(document, dict) and not columns.roles(document).keys() & {"image", "question"}:
            lists = [value for value in document.values() if isinstance(value, list)]
            document = lists[0] if len(lists) == 1 else document
        for number, row in enumerate(document if isinstance(document, list) else [document], 1):
            place = f"record {number}" if isinstance(document, list) else f"line {line}"
            yield place, row if isinstance(row, dict) else BadRecord("it is not a JSON object")


def _parquet_rows(location: Location, columns: Columns, encoding: str | None) -> PlacedRows:
    try:
        batches = pq.ParquetFile(io.BytesIO(read_document(location))).iter_batches(1000)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"row {number}", row
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} is not a whole Parquet file: {first_line(error)}") from error


_READERS = dict.fromkeys(["csv", "tsv", "txt"], _delimited) | dict.fromkeys(["json", "jsonl", "ndjson"], _json_rows)
_READERS["parquet"] = _parquet_rows


class TableSource(RowSource):
    name = "table"

    def location(self, data: str) -> Location:
        if (location := file_at(data)) is None:
            raise InputError(f"There is no file {data}. The {self.name} source takes one file as --data.")
        return location

    def photo_root(self, data: str) -> str:
        return posixpath.dirname(self.location(data).url)

    def rows(self, data: str) -> PlacedRows:
        location = self.location(data)
        if (suffix := data.lower().removesuffix(".gz").rpartition(".")[2]) not in _READERS:
            raise InputError(f"Cannot read {data}. Save it as one of: {', '.join(_READERS)}.")
        return _READERS[suffix](location, self.columns, self.request.settings.encoding)


class LLaVA(TableSource):
    """Each exchange of a conversation is a question of its own."""

    name = "llava"

    def photo_root(self, data: str) -> str:
        beside = Folder(super().photo_root(data))
        return f"{beside.url}/images" if beside.exists("images") else beside.url

    def rows(self, data: str) -> PlacedRows:
        for place, record in super().rows(data):
            try:
                yield from [(place, row) for row in _exchanges(record)]
            except (KeyError, TypeError, AttributeError):
                yield place, BadRecord("it needs an image, and conversations of from and value")


def _exchanges(record: Any) -> Iterator[SourceRow]:
    turns = [*record["conversations"], {"from": "human"}]
    asked = [(turn, reply) for turn, reply in pairwise(turns) if turn["from"] == "human"]
    for number, (turn, reply) in enumerate(asked):
        yield {
            "question_id": f"{record['id']}_{number}" if "id" in record else None,
            "image": record["image"],
            "question": turn["value"].replace("<image>", "").strip().removesuffix(SHORT_ANSWER),
            "answer": reply["value"] if reply["from"] == "gpt" else None,
        }
