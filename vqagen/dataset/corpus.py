"""A built dataset or a source, seen alike: parts that hold rows of a view, and the image of each row."""

import heapq
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.codec import BadPhoto, decode, encode
from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed, digest
from vqagen.core.records import NONE, Photo
from vqagen.core.settings import SourceSettings
from vqagen.dataset.folder import PHOTO_DIGESTS, open_shards, receipt_file, split_of
from vqagen.dataset.schema import SCHEMA, VIEWS
from vqagen.dataset.views import TEXT_COLUMNS, RowFilter, read_view, with_image_files
from vqagen.sources import open_source
from vqagen.sources.base import record_defect
from vqagen.sources.photos import photo_digests, read_photo

_PHOTOS_PER_PART = 1000
_EVERY_ROW = RowFilter()
log = logging.getLogger("vqagen")


class Corpus(ABC):
    name: str
    source_name: str
    views: tuple[str, ...]
    """Those that have rows."""
    parts: list[str]
    """Named like shards. A photo's rows are all in one part."""
    signature: str | None
    """Differs between builds whose rows differ."""
    planned_parts: list[str]
    """Of the whole build, in order, whether finished or not."""
    checksums: dict[str, str]
    """Of each finished shard of the whole build. A source has none."""
    selection: tuple[RowFilter, ...] = ()

    @abstractmethod
    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table: ...

    @abstractmethod
    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        """Each row as a dict, with the bytes of its file as `image`."""

    @abstractmethod
    def size(self, part: str, view: str) -> int: ...

    @abstractmethod
    def stored_bytes(self, part: str) -> int: ...

    @abstractmethod
    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        """The SHA-256 of these photos' files in the source, as far as they are known."""

    def with_images_or_problems(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        """Every row. One whose photo cannot be used has None as its `image`, and the reason as `problem`."""
        return self.with_images(part, view, rows)

    def with_both_images(self, part: str, view: str, rows: pa.Table) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Each row with its image, and the file of its clean photo."""
        shifted = self.with_images(part, view, rows)
        if view == "clean":
            return ((row, row["image"]) for row in shifted)
        return zip(shifted, (row["image"] for row in self.with_images(part, "clean", rows)), strict=True)

    def sampled_rows(self, view: str, count: int, seed: int) -> dict[str, pa.Table]:
        """A seeded choice of rows, by part."""
        ends = np.cumsum([self.size(part, view) for part in self.parts])
        chosen = np.sort(np.random.default_rng(seed).choice(ends[-1], min(count, ends[-1]), replace=False))
        shares = zip(self.parts, np.split(chosen, np.searchsorted(chosen, ends[:-1])), [0, *ends], strict=False)
        return {part: self.rows(part, view).take(places - start) for part, places, start in shares if len(places)}

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(map(split_of, self.parts)))

    def question_ids(self, splits: list[str] | None = None) -> Iterator[str]:
        for part in self.parts:
            if splits is None or split_of(part) in splits:
                yield from self.rows(part, "clean", [])["question_id"].to_pylist()

    def sampled_questions(self, count: int | None, seed: int, splits: list[str] | None = None) -> frozenset[str] | None:
        """A seeded choice, in which a smaller sample is part of a larger. None stands for all."""
        if count is None:
            return None
        if count < 1:
            raise InputError(f"--sample must be 1 or more, not {count}.")
        ids = self.question_ids(splits)
        return frozenset(heapq.nsmallest(count, ids, key=lambda each: derive_seed(seed, each, "sample")))


def of_questions(rows: pa.Table, question_ids: Collection[str] | None) -> pa.Table:
    if question_ids is None:
        return rows
    wanted = [each for each in rows["question_id"].unique().to_pylist() if each in question_ids]
    return rows.filter(pc.is_in(rows["question_id"], pa.array(wanted, pa.string())))


class Built(Corpus):
    def __init__(self, out: str, split: str | None = None, allow_incomplete: bool = False) -> None:
        self.dataset, self.manifest, shards = open_shards(out, split, allow_incomplete)
        self.name, self.source_name = os.path.basename(self.dataset.root), self.manifest["source"]["name"]
        self.parts = list(shards)
        self._shards = shards
        self.views = tuple(view for view in VIEWS if any(self.size(part, view) for part in self.parts))
        if not self.parts:
            raise InputError(f"{out} has no rows" + (f" in {split}." if split else " yet."))
        checksums = {shard: entry["sha256"] for shard, entry in self.manifest.get("shards", {}).items()}
        self.signature = digest(checksums) if checksums else None
        self.planned_parts = list(self.manifest["planned_shards"])
        # A build that is running may have finished more shards since they were listed, which does no harm.
        finished = shards if split is None else self.dataset.finished_shards(self.manifest)
        self.checksums = {shard: entry["sha256"] for shard, entry in finished.items() if entry["rows"]}

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        return read_view(self.dataset, part, view, columns)

    def size(self, part: str, view: str) -> int:
        return self._shards[part]["views"][view]

    def stored_bytes(self, part: str) -> int:
        return self._shards[part]["bytes"]

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        return with_image_files(self.dataset, part, view, rows)

    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        receipt = self.dataset.read_json(receipt_file(part)) if self.dataset.exists(receipt_file(part)) else {}
        return {photo["image_id"]: photo["sha256"] for photo in receipt.get(PHOTO_DIGESTS, ())}


class Unshifted(Corpus):
    views, signature = ("clean",), None

    def __init__(
        self, name: str, data: str | None, split: str | None, settings: SourceSettings | None, needs_photos: bool
    ) -> None:
        source = open_source(name, data, [split] if split else None, settings, needs_photos)
        if source.pending_download:
            raise InputError(f"{name} is not on this machine. Give --data its folder, or let vqagen build download it.")
        self.name = self.source_name = name
        self._photos: dict[str, list[Photo]] = {}
        for each in source.splits:
            photos, skipped = source.read(each)
            for photo in photos:
                if defects := {q.question_id: defect for q in photo.questions if (defect := record_defect(photo, q))}:
                    photo.questions[:] = [each for each in photo.questions if each.question_id not in defects]
                    log.warning("Leaving out question %a: %s.", *next(iter(defects.items())))
            if needs_photos and (
                absent := [photo.file_name for photo in photos if photo.questions and not photo.location]
            ):
                log.warning("%d of %d photos are missing, such as %s.", len(absent), len(photos), absent[0])
            if skipped:
                log.warning("Leaving out %d unusable records; first, %s.", len(skipped), skipped[0])
            for number, start in enumerate(range(0, len(photos), _PHOTOS_PER_PART)):
                self._photos[f"{each}-{number:05d}"] = photos[start : start + _PHOTOS_PER_PART]
        self.parts = self.planned_parts = list(self._photos)
        self.checksums = {}
        if not self.parts:
            raise InputError(f"{data} has no usable {name} question.")

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        unshifted = {f"{side}_{what}": NONE for side in ("image", "question") for what in ("shift", "family")}
        rows = [
            question._asdict()
            | {"id": question.question_id, "image_id": photo.image_id}
            | {"question": question.text, "source_question": question.text, **unshifted}
            for photo in self._photos[part]
            for question in photo.questions
        ]
        table = pa.Table.from_pylist(rows, pa.schema(map(SCHEMA.field, TEXT_COLUMNS)))
        return table.append_column("row", pa.array(np.arange(len(table))))

    def size(self, part: str, view: str) -> int:
        return sum(len(photo.questions) for photo in self._photos[part])

    def stored_bytes(self, part: str) -> int:
        return sum(photo.location.size for photo in self._photos[part] if photo.location)

    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        return photo_digests(
            {each.image_id: each.location for each in self._photos[part] if each.image_id in image_ids}
        )

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        # Missing photos were counted when the source was opened.
        missing, last_problem = {photo.image_id for photo in self._photos[part] if not photo.location}, None
        for row in self.with_images_or_problems(part, view, rows):
            if row["image"]:
                yield row
            elif row["problem"] != last_problem and row["image_id"] not in missing:
                last_problem = row["problem"]
                log.warning("Leaving out some questions, since %s.", last_problem)

    def with_images_or_problems(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        photos = {photo.image_id: photo for photo in self._photos[part]}
        for image_id, members in groupby(rows.to_pylist(), key=lambda row: row["image_id"]):
            found: dict[str, Any]
            try:
                found = {"image": _as_built(photos[image_id])}
            except BadPhoto as problem:
                found = {"image": None, "problem": f"the photo {photos[image_id].file_name} cannot be used: {problem}"}
            yield from (row | found for row in members)


def _as_built(photo: Photo) -> bytes:
    """The file that a build would keep as the source image."""
    content = read_photo(photo.location, photo.file_name)
    pixels, is_plain = decode(content)
    return content if is_plain else encode(pixels, "png")


class Subset(Corpus):
    """One split of another corpus, or some of its shifts, or all but some questions."""

    def __init__(
        self, whole: Corpus, split: str | None = None, wanted: RowFilter = _EVERY_ROW, without: Collection[str] = ()
    ) -> None:
        self._whole, self._wanted, self._without = whole, wanted, pa.array(without, pa.string())
        self.name, self.source_name, self.signature = whole.name, whole.source_name, whole.signature
        self.parts = [part for part in whole.parts if split in (None, split_of(part))]
        self.planned_parts, self.checksums = whole.planned_parts, whole.checksums
        self.views, self.selection = whole.views, (*whole.selection, wanted)

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        rows = self._whole.rows(part, view, columns)
        rows = rows.filter(~pc.field("question_id").isin(self._without)) if len(self._without) else rows
        # The clean view has no shifts to choose among, and scoring needs all of it.
        return rows if view == "clean" else self._wanted.apply(rows)

    def size(self, part: str, view: str) -> int:
        return len(self.rows(part, view, []))

    def stored_bytes(self, part: str) -> int:
        return self._whole.stored_bytes(part)

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        return self._whole.with_images(part, view, rows)

    def with_images_or_problems(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        return self._whole.with_images_or_problems(part, view, rows)

    def photo_digests(self, part: str, image_ids: Collection[str]) -> dict[str, str]:
        return self._whole.photo_digests(part, image_ids)


def open_corpus(spec: str, allow_incomplete: bool = False) -> Corpus:
    """A build's folder or `SOURCE=PATH`, either with an optional `@SPLIT`."""
    place, _, split = spec.rpartition("@") if "@" in spec and not os.path.exists(spec) else (spec, "", "")
    source, equals, data = place.partition("=")
    if equals and source.isidentifier() and not os.path.exists(place):
        corpus: Corpus = Unshifted(source, data or None, split or None, None, needs_photos=True)
    else:
        corpus = Built(place, split or None, allow_incomplete)
    corpus.name += f"@{split}" if split else ""
    return corpus
