"""A dataset's folder: the names of its files, its manifest, and which shards are finished."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

from vqagen.core.errors import InputError
from vqagen.core.storage import Folder
from vqagen.dataset.manifest import Manifest, Receipt, ShardEntry

FORMAT, FORMAT_VERSION = "vqagen", 2
MANIFEST, CARD, SKIPPED, REJECTED = "manifest.json", "README.md", "skipped.jsonl", "rejected.jsonl"
DATA, RECEIPTS, REWRITES, WORK = "data", "records/shards", "records/rewrites", ".work"
DEVICES, EXCLUDED, AUDITS = "records/devices", "records/excluded", "records/audits"
EXCLUSIONS, UNDONE = "exclusions.jsonl", "records/undone.jsonl"
DAMAGED = f"{WORK}/damaged.json"


def shard_file(shard: str) -> str:
    return f"{DATA}/{shard}.parquet"


def excluded_file(shard: str) -> str:
    return f"{EXCLUDED}/{shard}.parquet"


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
        return cast(Manifest, manifest)

    def read_all_json(self, names: list[str]) -> list[Any]:
        with ThreadPoolExecutor(1 if self.is_local else 16) as pool:
            return list(pool.map(self.read_json, names))

    def has_written(self, shard: str) -> bool:
        if not self.exists(receipt_file(shard)):
            return False
        return self.exists(shard_file(shard)) or not self.read_json(receipt_file(shard))["rows"]

    def receipts(self, manifest: Manifest) -> dict[str, Receipt]:
        present = self.sizes(RECEIPTS)
        shards = [shard for shard in manifest["planned_shards"] if f"{shard}.json" in present]
        return dict(zip(shards, self.read_all_json([receipt_file(shard) for shard in shards]), strict=True))

    def written_shards(self, manifest: Manifest) -> dict[str, ShardEntry]:
        """Each shard that should be there."""
        if manifest["complete"]:
            return manifest["shards"]
        # A receipt is written just before its shard appears, so it alone promises nothing.
        present = self.sizes(DATA)
        receipts = self.receipts(manifest).items()
        return {shard: receipt for shard, receipt in receipts if f"{shard}.parquet" in present or not receipt["rows"]}

    def finished_shards(self, manifest: Manifest) -> dict[str, ShardEntry]:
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
