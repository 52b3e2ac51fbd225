"""Reading a dataset, one view at a time."""

import io
import os
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from vqagen.errors import InputError, unknown
from vqagen.records import NONE
from vqagen.shards.dataset import Dataset, Receipt, open_dataset, shard_file, split_of
from vqagen.shards.schema import IMAGE_COLUMNS, SCHEMA, VIEWS, rows_in_view

_PLAIN_COLUMNS = [name for name in SCHEMA.names if name not in IMAGE_COLUMNS]


def load(
    out: str | os.PathLike[str], split: str | None = None, view: str = "joint", *, allow_incomplete: bool = False
) -> "IterableDataset[dict[str, Any]]":
    """Stream one view (`joint`, `image`, `question` or `clean`) of one split, or of all splits.

    Each item is a dict of the output's columns, without `source_image`; `image` is an RGB PIL image.
    A DataLoader's workers divide the rows among themselves.
    """
    dataset, manifest = open_dataset(out)
    if view not in VIEWS:
        raise unknown("view", view, VIEWS)
    if split is not None and split not in manifest["splits"]:
        raise unknown("split", split, manifest["splits"])
    finished = dataset.finished_shards(manifest)
    lacking = [
        shard for shard in manifest["planned_shards"] if split in (None, split_of(shard)) and shard not in finished
    ]
    if not allow_incomplete and (lacking or not manifest["complete"]):
        problem = f"has a missing or damaged shard, {lacking[0]}" if manifest["complete"] else "is unfinished"
        raise InputError(f"{dataset.url} {problem}. Run its build again, or pass allow_incomplete=True.")
    shards = {shard: entry for shard, entry in finished.items() if split in (None, split_of(shard)) and entry["rows"]}
    return _View(dataset.url, shards, view)


class _View(IterableDataset[dict[str, Any]]):
    def __init__(self, url: str, shards: dict[str, Receipt], view: str) -> None:
        self._url, self._shards, self._view = url, list(shards), view
        self._length = sum(entry["views"][view] for entry in shards.values())

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[dict[str, Any]]:
        dataset, worker = Dataset(self._url), get_worker_info()
        first, step = (worker.id, worker.num_workers) if worker else (0, 1)
        image_column = "image" if self._view in ("joint", "image") else "source_image"
        for number, shard in enumerate(self._shards):
            with dataset.open(shard_file(shard)) as stream:
                # Read as a dictionary, a repeated image is in memory once.
                file = pq.ParquetFile(stream, read_dictionary=[f"{image_column}.bytes"])
                for group in range((first + number) % step, file.num_row_groups, step):
                    table = file.read_row_group(group, [*_PLAIN_COLUMNS, image_column])
                    rows = [row | {"at": at} for at, row in enumerate(table.select(_PLAIN_COLUMNS).to_pylist())]
                    for row in rows_in_view(rows, self._view):
                        yield self._sample(row, table[image_column][row.pop("at")]["bytes"].as_py())

    def _sample(self, row: dict[str, Any], image_file: bytes) -> dict[str, Any]:
        sample = row | {"image": Image.open(io.BytesIO(image_file)).convert("RGB")}
        if self._view in ("image", "clean"):
            sample |= {"question": row["source_question"], "question_shift": NONE, "question_family": NONE}
        if self._view in ("question", "clean"):
            sample |= {"image_shift": NONE, "image_family": NONE, "severity": None, "answer_risk": None}
        if self._view == "clean":
            sample["id"] = row["question_id"]
        return sample
