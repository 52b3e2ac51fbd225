"""A built dataset or a source, seen alike: parts that hold rows of a view, and the image of each row."""

import heapq
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.errors import InputError
from vqagen.hashing import derive_seed, digest
from vqagen.images.codec import BadPhoto, decode, encode
from vqagen.questions.text import question_defect
from vqagen.recipe import SourceSettings
from vqagen.records import NONE, Photo
from vqagen.shards.dataset import open_shards, split_of
from vqagen.shards.schema import SCHEMA, VIEWS
from vqagen.shards.views import TEXT_COLUMNS, read_view, with_image_files
from vqagen.sources import open_source
from vqagen.sources.files import read_photo

_PHOTOS_PER_PART = 1000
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

    @abstractmethod
    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table: ...

    @abstractmethod
    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        """Each row as a dict, with the bytes of its file as `image`."""

    @property
    def splits(self) -> list[str]:
        return list(dict.fromkeys(map(split_of, self.parts)))

    def sampled_questions(self, count: int | None, seed: int, splits: list[str] | None = None) -> frozenset[str] | None:
        """A seeded choice, in which a smaller sample is part of a larger. None stands for all."""
        if count is None:
            return None
        if count < 1:
            raise InputError(f"--sample must be 1 or more, not {count}.")
        parts = [part for part in self.parts if splits is None or split_of(part) in splits]
        ids = (each for part in parts for each in self.rows(part, "clean", [])["question_id"].to_pylist())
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
        self.view_sizes = {view: sum(entry["views"][view] for entry in shards.values()) for view in VIEWS}
        self.views = tuple(view for view in VIEWS if self.view_sizes[view])
        if not self.parts:
            raise InputError(f"{out} has no rows" + (f" in {split}." if split else " yet."))
        checksums = {shard: entry["sha256"] for shard, entry in self.manifest.get("shards", {}).items()}
        self.signature = digest(checksums) if checksums else None

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        return read_view(self.dataset, part, view, columns)

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        return with_image_files(self.dataset, part, view, rows)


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
                if unusable := [question for question in photo.questions if question_defect(question.text)]:
                    photo.questions[:] = [question for question in photo.questions if question not in unusable]
                    log.warning(
                        "Leaving out question %s: %s.", unusable[0].question_id, question_defect(unusable[0].text)
                    )
            if skipped:
                log.warning("Leaving out %d unusable records; first, %s.", len(skipped), skipped[0])
            for number, start in enumerate(range(0, len(photos), _PHOTOS_PER_PART)):
                self._photos[f"{each}-{number:05d}"] = photos[start : start + _PHOTOS_PER_PART]
        self.parts = list(self._photos)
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

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
        photos = {photo.image_id: photo for photo in self._photos[part]}
        image_id, content = None, None
        for row in rows.to_pylist():
            if row["image_id"] != image_id:
                image_id, content = row["image_id"], _as_built(photos[row["image_id"]])
            if content:
                yield row | {"image": content}


def _as_built(photo: Photo) -> bytes | None:
    """The file that a build would keep as the source image."""
    try:
        content = read_photo(photo.location, photo.file_name)
        pixels, is_plain = decode(content)
    except BadPhoto as problem:
        log.warning("Leaving out %s: %s.", photo.file_name, problem)
        return None
    return content if is_plain else encode(pixels, "png")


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
