"""The one reader of built rows: a shard's text at once, and its images a row group at a time."""

import os
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core.errors import InputError, unknown
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.excluded_rows import ExcludedRows
from vqagen.dataset.folder import Dataset, excluded_file, open_dataset, receipt_file, shard_file, split_of
from vqagen.dataset.manifest import Receipt, built_checksum, read_as_first_release, scoring_of, signature_of
from vqagen.dataset.schema import TEXT_COLUMNS, VIEWS, Row
from vqagen.dataset.shard_files import file_rows, images_in_group
from vqagen.dataset.views import image_column, view_of


class Built(Corpus):
    def __init__(
        self,
        out: str | os.PathLike[str],
        split: str | None = None,
        allow_incomplete: bool = False,
        may_be_empty: bool = False,
    ) -> None:
        dataset, self.manifest = open_dataset(out)
        if split is not None and split not in self.manifest["splits"]:
            raise unknown("split", split, self.manifest["splits"])
        if self.manifest.get("excluding"):
            raise InputError(f"Rows of {out} are being excluded. If that was stopped, run the same command again.")
        self._url = dataset.url
        self.name = os.path.basename(dataset.root)
        self.source_name = self.manifest["source"]["name"]
        self.scoring = scoring_of(self.manifest)
        self.has_changed_priors = "priors" in self.manifest
        self.planned_parts = list(self.manifest["planned_shards"])
        finished = dataset.finished_shards(self.manifest)
        wanted = [shard for shard in self.planned_parts if split in (None, split_of(shard))]
        if not allow_incomplete:
            self._require_whole([shard for shard in wanted if shard not in finished])
        self._shards = {shard: finished[shard] for shard in wanted if shard in finished and finished[shard]["rows"]}
        self.parts = list(self._shards)
        if not self.parts and not may_be_empty:
            raise InputError(f"{out} has no rows" + (f" in {split}." if split else " yet."))
        self.views = tuple(view for view in VIEWS if any(self.size(part, view) for part in self.parts))
        self.checksums = {shard: sha256 for shard, entry in finished.items() if (sha256 := built_checksum(entry))}
        self.signature = signature_of(self.manifest)
        self.exclusion_digests = {
            shard: finished[shard]["excluded_sha256"]
            for shard in wanted
            if "excluded_sha256" in finished.get(shard, {})
        }
        self._excluded: dict[str, ExcludedRows] = {}

    def _require_whole(self, lacking: list[str]) -> None:
        fix = "Run its build again, or add --allow-incomplete (in Python, allow_incomplete=True)."
        if not self.manifest["complete"]:
            raise InputError(f"{self._url} is unfinished. {fix}")
        if lacking:
            raise InputError(f"{self._url} has a missing or damaged shard, {lacking[0]}. {fix}")

    @property
    def dataset(self) -> Dataset:
        """Opened anew each time, since a DataLoader's workers cannot share a connection to an object store."""
        return Dataset(self._url)

    @property
    def has_options(self) -> bool:
        """The manifest's count spares reading the shards of a dataset that has none."""
        has_none = read_as_first_release(self.manifest) or self.manifest.get("counts", {}).get("with_options") == 0
        return not has_none and super().has_options

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        with self.dataset.open(shard_file(part)) as stream:
            return self._excluded_from(part).with_first_ids(view, view_of(pq.ParquetFile(stream), view, columns))

    def places(self, part: str, view: str, rows: pa.Table) -> np.ndarray:
        return self._excluded_from(part).places(view, rows)

    def excluded_rows(self) -> Iterator[tuple[str, Row]]:
        for part in self.exclusion_digests:
            yield from ((part, row) for row in self._excluded_from(part).rows)

    def _excluded_from(self, part: str) -> ExcludedRows:
        if part not in self._excluded:
            rows = list(file_rows(self.dataset, excluded_file(part), False)) if part in self.exclusion_digests else []
            if part in self.exclusion_digests and not rows:
                raise InputError(f"{self._url} lacks {excluded_file(part)}. Restore it, or run vqagen verify.")
            self._excluded[part] = ExcludedRows(rows)
        return self._excluded[part]

    def size(self, part: str, view: str) -> int:
        return self._shards[part]["views"][view]

    def stored_bytes(self, part: str) -> int:
        return self._shards[part]["bytes"]

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
        """Rows with the same image share one object."""
        column = image_column(view)
        with self.dataset.open(shard_file(part)) as stream:
            file = pq.ParquetFile(stream, read_dictionary=[f"{column}.bytes"])
            starts = np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])
            groups = np.searchsorted(starts, rows["row"].to_numpy(), side="right") - 1
            for group in dict.fromkeys(groups.tolist()):
                images = images_in_group(file, group, column)
                for row in rows.take(np.flatnonzero(groups == group)).to_pylist():
                    yield row | {"image": images[row["row"] - starts[group]]}

    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        if not self.dataset.exists(receipt_file(part)):
            return {}
        receipt: Receipt = self.dataset.read_json(receipt_file(part))
        return {photo["image_id"]: photo["sha256"] for photo in receipt.get("photo_digests", [])}
