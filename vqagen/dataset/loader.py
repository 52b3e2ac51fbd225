"""Streaming a view for training: filtered, shuffled, and divided among ranks and DataLoader workers."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError
from vqagen.core.settings import as_list
from vqagen.dataset.built import Built
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import Row
from vqagen.dataset.shuffle import Shuffle
from vqagen.dataset.views import check_view

Names = str | Sequence[str]
# What is being shuffled.
_SHARDS, _PHOTOS, _ROWS = 0, 1, 2


def load(
    out: str | os.PathLike[str],
    split: str | None = None,
    view: str = "joint",
    *,
    image_shifts: Names | None = None,
    question_shifts: Names | None = None,
    severity: int | Sequence[int] | None = None,
    answer_risk: bool | None = None,
    shuffle: bool = False,
    shuffle_rows: int = 5000,
    seed: int = 0,
    transform: Callable[[Image.Image], Any] | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    allow_incomplete: bool = False,
) -> "Samples":
    """Stream one view (`joint`, `image`, `question` or `clean`) of one split, or of all splits.

    Each item is a dict of the output's columns, without `source_image`. `image` is an RGB PIL image, or what
    `transform` makes of it. Shifts are chosen by name or family; `answer_risk=False` leaves out flagged rows.
    Ranks (by default, torch.distributed's) and DataLoader workers get equal shares, to within one row.
    With `shuffle`, call `set_epoch` before each epoch.
    """
    built = Built(out, split, allow_incomplete, may_be_empty=True)
    wanted = RowFilter(as_list(image_shifts), as_list(question_shifts), as_list(severity), answer_risk)
    wanted.check(built.manifest)
    if rank is None and world_size is None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        rank, world_size = (torch.distributed.get_rank(), torch.distributed.get_world_size()) if distributed else (0, 1)
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise InputError(f"Give both rank and world_size, with 0 <= rank < world_size; not {rank} and {world_size}.")
    if shuffle_rows < 1:
        raise InputError(f"shuffle_rows must be 1 or more, not {shuffle_rows}.")
    reading = _Reading(check_view(view), wanted, seed if shuffle else None, shuffle_rows, rank, world_size)
    return Samples(built, reading, transform)


class _Reading(NamedTuple):
    view: str
    wanted: RowFilter
    seed: int | None
    """None for the stored order."""
    rows_held: int
    rank: int
    world_size: int


def _share(rows: range, part: int, parts: int) -> range:
    return rows[len(rows) * part // parts : len(rows) * (part + 1) // parts]


def _with_photos_shuffled(rows: pa.Table, shuffle: Shuffle, number: int) -> pa.Table:
    """A photo's rows stay together, so that its images are read once."""
    photos = rows["image_id"].combine_chunks().dictionary_encode()
    turns = np.array(shuffle.of(range(len(photos.dictionary)), _PHOTOS, number))
    return rows.take(np.argsort(turns[photos.indices.to_numpy()], kind="stable"))


class Samples(IterableDataset[Row]):
    def __init__(self, built: Built, reading: _Reading, transform: Callable[[Image.Image], Any] | None) -> None:
        self._built, self._reading, self._transform = built, reading, transform
        self._counts = {part: built.count(part, reading.view, reading.wanted) for part in built.parts}
        self._rows = _share(range(sum(self._counts.values())), reading.rank, reading.world_size)
        # In shared memory, so that a DataLoader's persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch whose order the next pass follows."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Row]:
        worker = get_worker_info()
        mine = _share(self._rows, worker.id, worker.num_workers) if worker else self._rows
        seed = self._reading.seed
        samples = self._read(mine, None) if seed is None else self._shuffled(mine, Shuffle(seed, int(self._epoch)))
        for sample in samples:
            image = open_image(sample["image"])
            del sample["row"]
            yield sample | {"image": self._transform(image) if self._transform else image}

    def _shuffled(self, mine: range, shuffle: Shuffle) -> Iterator[Row]:
        return shuffle.streamed(self._read(mine, shuffle), self._reading.rows_held, _ROWS, mine.start)

    def _read(self, mine: range, shuffle: Shuffle | None) -> Iterator[Row]:
        """All readers agree on one order of shards and photos, and each takes a run of it."""
        view, start = self._reading.view, 0
        numbered = list(enumerate(self._built.parts))
        for number, part in shuffle.of(numbered, _SHARDS) if shuffle else numbered:
            end = start + self._counts[part]
            if max(start, mine.start) < min(end, mine.stop):
                rows = self._reading.wanted.apply(self._built.rows(part, view))
                if shuffle:
                    rows = _with_photos_shuffled(rows, shuffle, number)
                yield from self._built.with_images(part, view, rows[max(0, mine.start - start) : mine.stop - start])
            start = end
