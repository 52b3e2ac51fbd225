"""Streaming a view for training: filtered, shuffled, and divided among ranks and DataLoader workers."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from vqagen.core.errors import InputError
from vqagen.core.settings import as_list
from vqagen.dataset.folder import Dataset, open_shards
from vqagen.dataset.views import RowFilter, check_view, open_image, read_view, with_image_files

Sample = dict[str, Any]
Names = str | Sequence[str]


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
    dataset, manifest, shards = open_shards(out, split, allow_incomplete)
    wanted = RowFilter(as_list(image_shifts), as_list(question_shifts), as_list(severity), answer_risk)
    wanted.check(manifest)
    if rank is None and world_size is None:
        distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
        rank, world_size = (torch.distributed.get_rank(), torch.distributed.get_world_size()) if distributed else (0, 1)
    if rank is None or world_size is None or not 0 <= rank < world_size:
        raise InputError(f"Give both rank and world_size, with 0 <= rank < world_size; not {rank} and {world_size}.")
    if shuffle_rows < 1:
        raise InputError(f"shuffle_rows must be 1 or more, not {shuffle_rows}.")
    counts = {shard: entry["views"][check_view(view)] for shard, entry in shards.items()}
    if wanted != RowFilter():
        counts = {shard: len(wanted.apply(read_view(dataset, shard, view, []))) for shard in shards}
    order = (seed, shuffle_rows) if shuffle else None
    return Samples(dataset.url, counts, view, wanted, order, transform, (rank, world_size))


def _share(rows: range, part: int, parts: int) -> range:
    return rows[len(rows) * part // parts : len(rows) * (part + 1) // parts]


def _mixed(samples: Iterable[Sample], size: int, rng: np.random.Generator) -> Iterator[Sample]:
    waiting: list[Sample] = []
    for sample in samples:
        if len(waiting) < size:
            waiting.append(sample)
        else:
            place = rng.integers(size)
            yield waiting[place]
            waiting[place] = sample
    yield from (waiting[place] for place in rng.permutation(len(waiting)))


class Samples(IterableDataset[Sample]):
    def __init__(
        self,
        url: str,
        counts: dict[str, int],
        view: str,
        wanted: RowFilter,
        shuffle: tuple[int, int] | None,
        transform: Callable[[Image.Image], Any] | None,
        place: tuple[int, int],
    ) -> None:
        self._url, self._counts, self._view, self._wanted = url, counts, view, wanted
        self._shuffle, self._transform = shuffle, transform
        self._rows = _share(range(sum(counts.values())), *place)
        # In shared memory, so that a DataLoader's persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch whose order the next pass follows."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        mine = _share(self._rows, worker.id, worker.num_workers) if worker else self._rows
        samples: Iterable[Sample] = self._read(mine)
        if self._shuffle:
            samples = _mixed(samples, self._shuffle[1], self._rng(2, mine.start))
        for sample in samples:
            image = open_image(sample["image"])
            del sample["row"]
            yield sample | {"image": self._transform(image) if self._transform else image}

    def _rng(self, *purpose: int) -> np.random.Generator:
        assert self._shuffle is not None
        return np.random.default_rng([self._shuffle[0], int(self._epoch), *purpose])

    def _read(self, mine: range) -> Iterator[Sample]:
        """All readers agree on one order of shards and photos, and each takes a run of it."""
        dataset, shards, start = Dataset(self._url), list(self._counts), 0
        for number in self._rng(0).permutation(len(shards)) if self._shuffle else range(len(shards)):
            shard, end = shards[number], start + self._counts[shards[number]]
            if max(start, mine.start) < min(end, mine.stop):
                rows = self._wanted.apply(read_view(dataset, shard, self._view))
                if self._shuffle:
                    photos = rows["image_id"].combine_chunks().dictionary_encode()
                    turns = self._rng(1, number).permutation(len(photos.dictionary))[photos.indices.to_numpy()]
                    rows = rows.take(np.argsort(turns, kind="stable"))
                rows = rows[max(0, mine.start - start) : mine.stop - start]
                yield from with_image_files(dataset, shard, self._view, rows)
            start = end
