"""What `--from` names: a finished build or a release. Both give their rows as built, and their images' digests."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache

from vqagen.core.errors import InputError
from vqagen.core.hashing import content_digest
from vqagen.dataset.excluding import require_undamaged
from vqagen.dataset.folder import RECEIPTS, Dataset, excluded_file, receipt_file, shard_file
from vqagen.dataset.manifest import Manifest, Receipt, built_checksum
from vqagen.dataset.schema import Row
from vqagen.dataset.shard_files import checksum, rows_as_built

RELEASE, RELEASE_FORMAT, RELEASE_VERSION = "release.json", "vqagen-release", 1
_IMAGE_DIGITS = 16


def image_digest(file: bytes) -> str:
    return content_digest(file)[:_IMAGE_DIGITS]


class Origin(ABC):
    has_images: bool

    def __init__(self, folder: Dataset, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.name = os.path.basename(folder.root)
        self.shards = [shard for shard, entry in manifest["shards"].items() if built_checksum(entry)]

    @abstractmethod
    def rows(self, shard: str) -> Iterator[Row]:
        """Without images, and with `photo_file`, `photo_bytes`, `photo_sha256` and `has_small_text`."""

    @abstractmethod
    def rows_with_images(self, shard: str) -> Iterator[Row]:
        """Each has an `image_sha256` too, and the images themselves if this has them."""


class BuiltOrigin(Origin):
    has_images = True

    def rows(self, shard: str) -> Iterator[Row]:
        return self._described(shard, with_images=False)

    def rows_with_images(self, shard: str) -> Iterator[Row]:
        require_undamaged(self.folder, self.manifest, [shard])
        digest_of = lru_cache(maxsize=256)(image_digest)
        return (row | {"image_sha256": digest_of(row["image"])} for row in self._described(shard, with_images=True))

    def _described(self, shard: str, with_images: bool) -> Iterator[Row]:
        if not self.folder.exists(receipt_file(shard)):
            raise InputError(f"{self.folder.url} lacks {RECEIPTS}/{shard}.json. Restore the folder records/.")
        receipt: Receipt = self.folder.read_json(receipt_file(shard))
        photos, small_text = self._photos(shard, receipt), set(receipt.get("small_text", ()))
        for row in rows_as_built(self.folder, shard, with_images):
            yield row | photos[row["image_id"]] | {"has_small_text": row["question_id"] in small_text}

    def _photos(self, shard: str, receipt: Receipt) -> dict[str, Row]:
        sizes = receipt["photo_sizes"]
        if "photo_digests" in receipt:
            files = {each["image_id"]: (each["file_name"], each["sha256"]) for each in receipt["photo_digests"]}
            return {key: _photo(name, sizes[name], sha256) for key, (name, sha256) in files.items()}
        # The first release noted only the files' sizes, in order. Most of the files are in the shard, as they were.
        kept = {row["image_id"]: row["source_image"] for row in rows_as_built(self.folder, shard, with_images=True)}
        if len(kept) != len(sizes):
            raise InputError(
                f"The vqagen that made {self.folder.url} did not record its photos' files. Build it again."
            )
        return {
            key: _photo(name, size, content_digest(file) if len(file) == size else None)
            for (key, file), (name, size) in zip(kept.items(), sizes.items(), strict=True)
        }


def _photo(file_name: str, size: int, sha256: str | None) -> Row:
    return {"photo_file": file_name, "photo_bytes": size, "photo_sha256": sha256}


class Release(Origin):
    has_images = False

    def __init__(self, folder: Dataset) -> None:
        try:
            described = folder.read_json(RELEASE)
            if described["format_version"] > RELEASE_VERSION:
                raise InputError(f"{folder.url} is a release of a later format. Upgrade vqagen to open it.")
            super().__init__(folder, described["build"])
            self._checksums: dict[str, str] = described["files"]
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{folder.url}/{RELEASE} is damaged ({error}). Fetch the release again.") from error

    def rows(self, shard: str) -> Iterator[Row]:
        for name in (shard_file(shard), excluded_file(shard)):
            if checksum(self.folder, name) != self._checksums.get(name):
                raise InputError(
                    f"{self.folder.url}/{name} is missing or damaged. Fetch the release again; from Git, with LFS."
                )
        return rows_as_built(self.folder, shard, with_images=False)

    def rows_with_images(self, shard: str) -> Iterator[Row]:
        return self.rows(shard)


def open_origin(url: str | os.PathLike[str]) -> Origin:
    folder = Dataset(url)
    if folder.exists(RELEASE):
        return Release(folder)
    manifest = folder.find_manifest()
    if manifest is None:
        raise InputError(
            f"{folder.url} is neither a build nor a release: it has no manifest.json or {RELEASE} of vqagen's."
        )
    if not manifest["complete"] or manifest.get("excluding"):
        again = "vqagen exclude on it" if manifest["complete"] else "its build again"
        raise InputError(f"{folder.url} is unfinished. Run {again} first.")
    if len(folder.finished_shards(manifest)) < len(manifest["planned_shards"]):
        raise InputError(f"{folder.url} has a missing or damaged shard. Run its build again first.")
    return BuiltOrigin(folder, manifest)
