"""The rows that an export writes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from vqagen.core.metrics.posing import rotation_count, usual_instruction
from vqagen.core.progress import track
from vqagen.dataset.built import Built
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.folder import split_of
from vqagen.dataset.manifest import SHORT_SIGNATURE, SourceCredit
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import Row, integer_id


def short_signature(corpus: Corpus) -> str | None:
    """Results carry it back, so that `score` can tell if they are for another build."""
    return corpus.signature and corpus.signature[:SHORT_SIGNATURE]


@dataclass
class Export:
    built: Built
    view: str
    wanted: RowFilter
    folder: Path
    """Where to write."""
    target: Path
    """Where the folder will end up."""
    circular: bool = False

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

    def rotations(self, row: Row) -> range:
        return range(rotation_count(row["choices"]) if self.circular else 1)

    def instruction(self, row: Row) -> str:
        return usual_instruction(self.built.scoring.metric, bool(row["choices"]))

    def _rows(self, split: str) -> Iterator[Row]:
        for number, part in enumerate(self.built.planned_parts):
            if split_of(part) == split and part in self.built.parts:
                table = self.wanted.apply(self.built.rows(part, self.view))
                places = dict(
                    zip(table["row"].to_pylist(), self.built.places(part, self.view, table).tolist(), strict=True)
                )
                for row in self.built.with_images(part, self.view, table):
                    place = places[row.pop("row")]
                    yield row | {"integer_id": integer_id(self.view, number, place)}
