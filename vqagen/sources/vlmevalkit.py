"""VLMEvalKit's TSV. It is read as a stream, and workers read each image from its place in the file."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TextIO

from vqagen.core.errors import InputError
from vqagen.core.hashing import content_digest
from vqagen.core.json_files import number_text
from vqagen.core.metrics.accuracy import FEWEST_ANSWERS_FOR_CONSENSUS
from vqagen.core.metrics.keys import METRICS, Metric
from vqagen.core.records import Location
from vqagen.core.storage import file_system
from vqagen.sources.base import BadRecord
from vqagen.sources.cells import is_list_of_strings, written_list
from vqagen.sources.columns import SourceRow, column_key
from vqagen.sources.documents import MAX_JSON_BYTES
from vqagen.sources.files import EmbeddedImage, base64_member
from vqagen.sources.table import PlacedRows, TableSource, find_header, rows_below

_LONGEST_REFERENCE = 64
_HEAD_BYTES = 100_000
_KIT_COLUMNS = {"question_id": ["index"], "question_type": ["category"]}


class _Lines:
    """A file's lines, which remembers where in the file those of the current row are."""

    def __init__(self, file: TextIO, encoding: str) -> None:
        """`file` is opened as Latin-1, in which a character is a byte."""
        self._file, self._encoding = file, encoding
        self._start, self._row = 0, bytearray()

    def __iter__(self) -> Iterator[str]:
        for line in self._file:
            content = line.encode("latin-1")
            self._row += content
            yield content.decode(self._encoding).removeprefix("\ufeff")

    def find(self, text: str) -> int:
        return self._start + self._row.index(text.encode("ascii"))

    def end_row(self) -> None:
        self._start += len(self._row)
        self._row = bytearray()


class VLMEvalKit(TableSource):
    name = "vlmevalkit"
    name_chooses_preset = True

    def open(self) -> None:
        # The kit lays out every benchmark in its own way, whatever the Hub's copy does.
        lists = self.preset.metric != "relaxed"
        self.preset = self.preset.model_copy(
            update={"columns": _KIT_COLUMNS, "answer_as": "letter", "answer_lists": lists}
        )
        self._stated_metrics: set[str] = set()
        super().open()

    def usual_metric(self) -> Metric:
        """vqagen's own export states it. The kit has none for an unknown file without options."""
        for metric in METRICS:
            if self._stated_metrics == {metric}:
                return metric
        metric = super().usual_metric()
        if metric != "vqa" or self.preset.metric:
            return metric
        has_votes = any(len(each.answers or ()) >= FEWEST_ANSWERS_FOR_CONSENSUS for each in self.questions())
        return "vqa" if has_votes else "exact"

    def rows(self, data: str) -> PlacedRows:
        """A row may share the image of a later one, so all are read first. No image is kept in memory."""
        try:
            rows = list(self._placed_rows(self.location(data)))
        except (UnicodeError, LookupError) as error:
            fix = "Save it as UTF-8, not compressed, or add --set source.encoding=cp1252 (or its own)."
            raise InputError(f"Cannot read {data} as a TSV: {error}. {fix}") from error
        images = {row.get("index"): row["image"] for _, row in rows if not isinstance(row, BadRecord)}
        for place, row in rows:
            if not isinstance(row, BadRecord):
                self._stated_metrics.add(row.get("metric", ""))
                row = _with_shared_image(row, images)
            yield place, row

    def _placed_rows(self, location: Location) -> PlacedRows:
        encoding = self.request.settings.encoding or "utf-8"
        csv.field_size_limit(MAX_JSON_BYTES)
        fs, path = file_system(location.url)
        head = codecs.getincrementaldecoder(encoding)().decode(fs.cat_file(path, start=0, end=_HEAD_BYTES))
        delimiter, above, header = find_header(head.removeprefix("\ufeff"), self.columns, str(location))
        header = [name.strip() for name in header]
        with io.TextIOWrapper(fs.open(path, "rb"), "latin-1", newline="") as file:
            lines = _Lines(file, encoding)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            for place, row in rows_below(header, above, reader, str(location)):
                try:
                    yield place, row if isinstance(row, BadRecord) else _with_image_placed(row, location, lines)
                except BadRecord as problem:
                    yield place, problem
                lines.end_row()

    def photo(self, cell: Any, split: str) -> tuple[str, Location | None]:
        if not isinstance(cell, EmbeddedImage):
            return super().photo(cell, split)
        # Named by content, so that sorting the file changes nothing.
        return cell.digest[:16], cell.location


def _with_image_placed(row: SourceRow, file: Location, lines: _Lines) -> SourceRow:
    """Its `image` is a list, of images or of what stands for them. Without one, `image_path` serves."""
    row = {_kit_name(name): cell for name, cell in row.items()}
    if "index" in row:
        row["index"] = number_text(row["index"].strip())
    cell = row.get("image", "").strip()
    cells = written_list(cell, "images") if is_list_of_strings(cell) else [cell] if cell else []
    images = [_placed(str(each), file, lines) if len(str(each)) > _LONGEST_REFERENCE else each for each in cells]
    return row | {"image": images}


@cache
def _kit_name(name: str) -> str:
    return next((each for each in ("image", "image_path", "index") if column_key(each) == column_key(name)), name)


def _placed(cell: str, file: Location, lines: _Lines) -> EmbeddedImage:
    text = re.sub(r"^data:image/[\w.+-]+;base64,", "", cell)
    try:
        start = lines.find(text)
    except ValueError:
        raise BadRecord("its image is not in base64") from None
    location = Location(file.url, base64_member(start, start + len(text)), len(text) * 3 // 4)
    return EmbeddedImage(location, content_digest(text.encode()))


def _with_shared_image(row: SourceRow, images: dict[Any, list[Any]]) -> SourceRow | BadRecord:
    row = dict(row)
    path = row.pop("image_path", None)
    own = row["image"]
    if len(own) == 1 and not isinstance(own[0], EmbeddedImage):
        shared = images.get(number_text(str(own[0])), [])
        if not shared or not all(isinstance(each, EmbeddedImage) for each in shared):
            return BadRecord(f"its image is that of the row with index {own[0]}, and no such row has one")
        own = shared
    return row | {"image": own or path}
