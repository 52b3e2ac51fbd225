"""A source as it is, read like a built dataset that has only the clean view."""

import logging
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from vqagen.core.codec import BadPhoto, decode, encode
from vqagen.core.errors import InputError
from vqagen.core.records import NONE, Photo, Question
from vqagen.core.settings import SourceSettings
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.schema import SCHEMA, TEXT_COLUMNS, Row
from vqagen.sources import open_source
from vqagen.sources.base import Source
from vqagen.sources.photos import photo_digests, read_photo

_PHOTOS_PER_PART = 1000
log = logging.getLogger("vqagen")


class Unshifted(Corpus):
    views, signature = ("clean",), None

    def __init__(
        self, name: str, data: str | None, split: str | None, settings: SourceSettings | None, needs_photos: bool
    ) -> None:
        source = open_source(name, data, [split] if split else None, settings, needs_photos)
        if source.pending_download:
            raise InputError(f"{name} is not on this machine. Give --data its folder, or let vqagen build download it.")
        self.name = self.source_name = name
        self.scoring = source.scoring
        self._photos: dict[str, list[Photo]] = {}
        for each in source.splits:
            photos = _usable_photos(source, each, needs_photos)
            for number, start in enumerate(range(0, len(photos), _PHOTOS_PER_PART)):
                self._photos[f"{each}-{number:05d}"] = photos[start : start + _PHOTOS_PER_PART]
        self.parts = self.planned_parts = list(self._photos)
        self.checksums = {}
        if not self.parts:
            raise InputError(f"{data} has no usable {name} question.")

    def rows(self, part: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
        rows = [_row(photo, question) for photo in self._photos[part] for question in photo.questions]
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

    def with_images(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
        # Missing photos were counted when the source was opened.
        missing, last_problem = {photo.image_id for photo in self._photos[part] if not photo.location}, None
        for row in self.with_images_or_problems(part, view, rows):
            if row["image"]:
                yield row
            elif row["problem"] != last_problem and row["image_id"] not in missing:
                last_problem = row["problem"]
                log.warning("Leaving out some questions, since %s.", last_problem)

    def with_images_or_problems(self, part: str, view: str, rows: pa.Table) -> Iterator[Row]:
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
    pixels, is_plain, _ = decode(content)
    return content if is_plain else encode(pixels, "png")


def _usable_photos(source: Source, split: str, needs_photos: bool) -> list[Photo]:
    photos, skipped = source.read(split)
    for photo in photos:
        for question in list(photo.questions):
            if defect := source.defect(photo, question):
                photo.questions.remove(question)
                log.warning("Leaving out question %a: %s.", question.question_id, defect)
    absent = [photo.file_name for photo in photos if photo.questions and not photo.location]
    if needs_photos and absent:
        log.warning("%d of %d photos are missing, such as %s.", len(absent), len(photos), absent[0])
    if skipped:
        log.warning("Leaving out %d unusable records; first, %s.", len(skipped), skipped[0])
    return photos


def _row(photo: Photo, question: Question) -> Row:
    return question._asdict() | {
        "id": question.question_id,
        "image_id": photo.image_id,
        "question": question.text,
        "source_question": question.text,
        "source_answer": question.answer,
        "source_answers": question.answers,
        **dict.fromkeys(["image_shift", "image_family", "question_shift", "question_family"], NONE),
    }
