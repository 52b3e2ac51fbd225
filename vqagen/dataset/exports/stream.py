"""The rows that an export writes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vqagen.core.progress import track
from vqagen.dataset.built import Built
from vqagen.dataset.folder import split_of
from vqagen.dataset.manifest import SourceCredit
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import Row, integer_id


@dataclass
class Export:
    built: Built
    view: str
    wanted: RowFilter
    folder: Path
    """Where to write."""
    target: Path
    """Where the folder will end up."""

    @property
    def source(self) -> SourceCredit:
        return self.built.manifest["source"]

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter[str]()
        for part in self.built.parts:
            counts[split_of(part)] += self.built.count(part, self.view, self.wanted)
        return dict(+counts)

    def rows(self, split: str) -> Iterator[Row]:
        """`image` is the bytes of a file. Each row also has an `integer_id`."""
        return track(self._rows(split), split, self.counts[split], "rows")

    def _rows(self, split: str) -> Iterator[Row]:
        for number, part in enumerate(self.built.planned_parts):
            if split_of(part) == split and part in self.built.parts:
                table = self.wanted.apply(self.built.rows(part, self.view))
                for row in self.built.with_images(part, self.view, table):
                    place = row.pop("row")
                    yield row | {"integer_id": integer_id(self.view, number, place)}
