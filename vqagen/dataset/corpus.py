"""A built dataset or a source, seen alike: parts that hold rows of a view, and the image of each row.

The loader, the exports, `predict`, `score`, `train` and the pages all read through this.
"""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.core.metrics.keys import Scoring
from vqagen.dataset.folder import split_of
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import TEXT_COLUMNS, Row

_EVERY_ROW = RowFilter()


class Corpus(ABC):
    name: str
    source_name: str
    scoring: Scoring
    views: tuple[str, ...]
    """Those that have rows."""
    parts: list[str]
    """Named like shards. A photo's rows are all in one part."""
    signature: str | None
    """Differs between builds whose rows differ."""
    planned_parts: list[str]
    """Of the whole build, in order, whether finished or not."""
    checksums: dict[str, str]
    """Of each finished shard of the whole build, before any exclusions. A source has none."""
    exclusion_digests: Mapping[str, str] = MappingProxyType({})
    """For the parts that have excluded rows."""
    selection: tuple[RowFilter, ...] = ()
    has_changed_priors: bool = False

    @abstractmethod
    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table: ...

    @abstractmethod
    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
        """Each row as a dict, with the bytes of its file as `image`."""

    @abstractmethod
    def size(self, part: str, view: str) -> int: ...

    @abstractmethod
    def stored_bytes(self, part: str) -> int: ...

    @abstractmethod
    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        """The SHA-256 of these photos' files in the source, as far as they are known."""

    def places(self, part: str, view: str, rows: pa.Table) -> np.ndarray:
        """Where these samples stood in their part before any row was excluded. Integer ids go by it."""
        return rows["row"].to_numpy()

    def excluded_rows(self) -> Iterator[tuple[str, Row]]:
        """Each with its part, which may have no other rows left."""
        return iter(())

    @cached_property
    def excluded_questions(self) -> dict[str, str]:
        """The split of each question that has no row left."""
        touched = {row["question_id"]: part for part, row in self.excluded_rows()}
        parts = set(touched.values()).intersection(self.parts)
        left = {each for part in parts for each in self.rows(part, "clean", [])["question_id"].to_pylist()}
        return {each: split_of(part) for each, part in touched.items() if each not in left}

    def count(self, part: str, view: str, wanted: RowFilter) -> int:
        return self.size(part, view) if wanted == _EVERY_ROW else len(wanted.apply(self.rows(part, view, [])))

    def with_images_or_problems(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
        """Every row. One whose photo cannot be used has None as its `image`, and the reason as `problem`."""
        return self.with_images(part, view, rows)

    def with_both_images(self, part: str, view: str, rows: pa.Table) -> Iterator[tuple[Row, bytes]]:
        """Each row with its image, and the file of its clean photo."""
        shifted = self.with_images(part, view, rows)
        if view == "clean":
            return ((row, row["image"]) for row in shifted)
        return zip(shifted, (row["image"] for row in self.with_images(part, "clean", rows)), strict=True)

    def sampled_rows(self, view: str, count: int, seed: int) -> dict[str, pa.Table]:
        """A seeded choice of rows, by part."""
        ends = np.cumsum([self.size(part, view) for part in self.parts])
        chosen = np.sort(np.random.default_rng(seed).choice(ends[-1], min(count, ends[-1]), replace=False))
        starts = [0, *ends[:-1]]
        sample = {}
        for part, start, places in zip(
            self.parts, starts, np.split(chosen, np.searchsorted(chosen, ends[:-1])), strict=True
        ):
            if len(places):
                sample[part] = self.rows(part, view).take(places - start)
        return sample

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(map(split_of, self.parts)))

    @property
    def has_options(self) -> bool:
        tables = (self.rows(part, "clean", ["choices"]) for part in self.parts)
        return any(table["choices"].null_count < len(table) for table in tables)

    def require_options(self) -> None:
        if not self.has_options:
            raise InputError(f"No question of {self.name} has options to rotate. Leave out --circular.")

    def question_ids(self, splits: list[str] | None = None) -> Iterator[str]:
        for part in self.parts:
            if splits is None or split_of(part) in splits:
                yield from self.rows(part, "clean", [])["question_id"].to_pylist()

    def sampled_questions(self, count: int | None, seed: int, splits: list[str] | None = None) -> frozenset[str] | None:
        """A seeded choice, in which a smaller sample is part of a larger. None stands for all.

        Excluded questions keep their places in it, so that it is the same sample before and after.
        """
        if count is None:
            return None
        if count < 1:
            raise InputError(f"--sample must be 1 or more, not {count}.")
        gone = [each for each, split in self.excluded_questions.items() if splits is None or split in splits]
        ids = chain(self.question_ids(splits), gone)
        return frozenset(heapq.nsmallest(count, ids, key=lambda each: derive_seed(seed, each, "sample"))).difference(
            gone
        )


def of_questions(rows: pa.Table, question_ids: Collection[str] | None) -> pa.Table:
    if question_ids is None:
        return rows
    wanted = [each for each in rows["question_id"].unique().to_pylist() if each in question_ids]
    return rows.filter(pc.is_in(rows["question_id"], pa.array(wanted, pa.string())))


class Subset(Corpus):
    """One split of another corpus, or some of its shifts, or all but some questions."""

    def __init__(
        self, whole: Corpus, split: str | None = None, wanted: RowFilter = _EVERY_ROW, without: Collection[str] = ()
    ) -> None:
        self._whole, self._wanted, self._without = whole, wanted, pa.array(without, pa.string())
        self.name, self.source_name, self.signature = whole.name, whole.source_name, whole.signature
        self.parts = [part for part in whole.parts if split in (None, split_of(part))]
        self.planned_parts, self.checksums = whole.planned_parts, whole.checksums
        self.exclusion_digests = {part: each for part, each in whole.exclusion_digests.items() if part in self.parts}
        self.views, self.selection = whole.views, (*whole.selection, wanted)
        self.scoring, self.has_changed_priors = whole.scoring, whole.has_changed_priors

    @property
    def has_options(self) -> bool:
        """The whole may know that it has none, without reading a shard."""
        return self._whole.has_options and super().has_options

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        rows = self._whole.rows(part, view, columns)
        rows = rows.filter(~pc.field("question_id").isin(self._without)) if len(self._without) else rows
        # The clean view has no shifts to choose among, and scoring needs all of it.
        return rows if view == "clean" else self._wanted.apply(rows)

    def places(self, part: str, view: str, rows: pa.Table) -> np.ndarray:
        return self._whole.places(part, view, rows)

    def excluded_rows(self) -> Iterator[tuple[str, Row]]:
        return ((part, row) for part, row in self._whole.excluded_rows() if part in self.exclusion_digests)

    def size(self, part: str, view: str) -> int:
        return len(self.rows(part, view, []))

    def stored_bytes(self, part: str) -> int:
        return self._whole.stored_bytes(part)

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
        return self._whole.with_images(part, view, rows)

    def with_images_or_problems(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
        return self._whole.with_images_or_problems(part, view, rows)

    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        return self._whole.photo_digests(part, image_ids)
