"""A dataset's folder: the names of its files, its manifest, and which shards are finished."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vqagen.core.errors import InputError, unknown
from vqagen.core.storage import Folder

FORMAT, FORMAT_VERSION = "vqagen", 1
MANIFEST, CARD, SKIPPED, REJECTED = "manifest.json", "README.md", "skipped.jsonl", "rejected.jsonl"
DATA, RECEIPTS, REWRITES, WORK = "data", "records/shards", "records/rewrites", ".work"
DAMAGED = f"{WORK}/damaged.json"
PHOTO_DIGESTS = "photo_digests"
"""In a receipt: the image_id, file_name and sha256 of each source photo. The first release wrote none."""

Manifest = dict[str, Any]
Receipt = dict[str, Any]
"""What one shard holds, and what was left out of it."""


def shard_file(shard: str) -> str:
    return f"{DATA}/{shard}.parquet"


def receipt_file(shard: str) -> str:
    return f"{RECEIPTS}/{shard}.json"


def rewrites_file(family: str, batch: int) -> str:
    return f"{REWRITES}/{family}-{batch:05d}.jsonl"


def split_of(shard: str) -> str:
    return shard.rpartition("-")[0]


class Dataset(Folder):
    def find_manifest(self) -> Manifest | None:
        """None if there is no manifest, or it is another program's."""
        try:
            manifest = self.read_json(MANIFEST)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except json.JSONDecodeError as error:
            raise InputError(f"{self.url}/{MANIFEST} is not valid JSON: {error}.") from error
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            return None
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.url} has format version {manifest['format_version']}. Upgrade vqagen to open it.")
        return manifest

    def read_all_json(self, names: list[str]) -> list[Any]:
        with ThreadPoolExecutor(1 if self.is_local else 16) as pool:
            return list(pool.map(self.read_json, names))

    def receipts(self, manifest: Manifest) -> dict[str, Receipt]:
        present = self.sizes(RECEIPTS)
        shards = [shard for shard in manifest["planned_shards"] if f"{shard}.json" in present]
        return dict(zip(shards, self.read_all_json([receipt_file(shard) for shard in shards]), strict=True))

    def written_shards(self, manifest: Manifest) -> dict[str, Receipt]:
        """Each shard that should be there, with at least its rows, bytes and sha256."""
        if manifest["complete"]:
            return manifest["shards"]
        # A receipt is written just before its shard appears, so it alone promises nothing.
        present = self.sizes(DATA)
        receipts = self.receipts(manifest).items()
        return {shard: receipt for shard, receipt in receipts if f"{shard}.parquet" in present or not receipt["rows"]}

    def finished_shards(self, manifest: Manifest) -> dict[str, Receipt]:
        """The written shards that have their size, and that `verify` has not reported."""
        sizes, damaged = self.sizes(DATA), self.read_json(DAMAGED) if self.exists(DAMAGED) else []
        return {
            shard: entry
            for shard, entry in self.written_shards(manifest).items()
            if sizes.get(f"{shard}.parquet", 0) == entry["bytes"] and shard not in damaged
        }


def open_dataset(out: str | os.PathLike[str]) -> tuple[Dataset, Manifest]:
    dataset = Dataset(out)
    manifest = dataset.find_manifest()
    if manifest is None:
        raise InputError(f"{dataset.url} is not a vqagen dataset: it has no {MANIFEST} written by vqagen build.")
    return dataset, manifest


def open_shards(
    out: str | os.PathLike[str], split: str | None, allow_incomplete: bool = False
) -> tuple[Dataset, Manifest, dict[str, Receipt]]:
    """The shards that have rows, of one split or of all."""
    dataset, manifest = open_dataset(out)
    if split is not None and split not in manifest["splits"]:
        raise unknown("split", split, manifest["splits"])
    finished = dataset.finished_shards(manifest)
    planned = [shard for shard in manifest["planned_shards"] if split in (None, split_of(shard))]
    lacking = [shard for shard in planned if shard not in finished]
    if not allow_incomplete and (lacking or not manifest["complete"]):
        problem = f"has a missing or damaged shard, {lacking[0]}" if manifest["complete"] else "is unfinished"
        fix = "Run its build again, or add --allow-incomplete (in Python, allow_incomplete=True)."
        raise InputError(f"{dataset.url} {problem}. {fix}")
    return dataset, manifest, {shard: finished[shard] for shard in planned if finished.get(shard, {}).get("rows")}
