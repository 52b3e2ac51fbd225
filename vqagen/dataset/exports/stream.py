"""The rows that an export writes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from vqagen.core.progress import track
from vqagen.dataset.folder import Dataset, Manifest, split_of
from vqagen.dataset.schema import integer_id
from vqagen.dataset.views import RowFilter, read_view, with_image_files

Row = dict[str, Any]


@dataclass
class Export:
    dataset: Dataset
    manifest: Manifest
    shards: list[str]
    view: str
    wanted: RowFilter
    folder: Path
    """Where to write."""
    target: Path
    """Where the folder will end up."""

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter[str]()
        for shard in self.shards:
            counts[split_of(shard)] += len(self.wanted.apply(read_view(self.dataset, shard, self.view, [])))
        return dict(+counts)

    def rows(self, split: str) -> Iterator[Row]:
        """`image` is the bytes of a file. Each row also has an `integer_id`."""
        return track(self._rows(split), split, self.counts[split], "rows")

    def _rows(self, split: str) -> Iterator[Row]:
        for number, shard in enumerate(self.manifest["planned_shards"]):
            if split_of(shard) == split and shard in self.shards:
                table = self.wanted.apply(read_view(self.dataset, shard, self.view))
                for row in with_image_files(self.dataset, shard, self.view, table):
                    place = row.pop("row")
                    yield row | {"integer_id": integer_id(self.view, number, place)}
