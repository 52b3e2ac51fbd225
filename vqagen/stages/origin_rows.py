"""A shard's share of its origin: the variants that are reused, and whether those made again came out the same."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from vqagen.core.errors import InputError
from vqagen.core.records import NONE, Label, Photo
from vqagen.dataset.manifest import PhotoDigest, ShardMaking
from vqagen.dataset.origin import Origin, image_digest
from vqagen.dataset.schema import IMAGE_COLUMNS, MADE_FROM_KEY, NEGATED_KEY, PIVOT_KEY, REMOVED_KEY, Row
from vqagen.shifts.family import Family, PixelFamily, QuestionVariant
from vqagen.stages.bundles import Bundle, StoredImage

_ImageKey = tuple[str, int | None, str | None]
"""A shift, its severity, and the one question that the image is for."""


class OriginRows:
    def __init__(self, origin: Origin, shard: str, families: Mapping[str, Family], making: ShardMaking) -> None:
        self._origin, self._families, self._making = origin, families, making
        self._by_photo = groupby(origin.rows_with_images(shard), itemgetter("image_id"))
        making["same_images"], making["other_images"] = 0, Counter()

    def of(self, photo: Photo) -> list[Row]:
        """Photos must be asked for in their order."""
        return next(list(rows) for image_id, rows in self._by_photo if image_id == photo.image_id)

    def with_reused(self, bundle: Bundle, rows: list[Row]) -> Bundle:
        questions = {(row["question_id"], row["question_shift"]): row for row in rows if row["question_shift"] != NONE}
        images = {self._image_key(row): row for row in rows if row["image_shift"] != NONE}
        bundle = bundle._replace(questions=[*bundle.questions, *map(_question_variant, questions.values())])
        if self._origin.has_images:
            if not rows[0]["source_image"]:
                raise InputError(
                    f"{self._origin.name} was made without photo {rows[0]['image_id']}. Use --from its release."
                )
            return bundle._replace(images=[*bundle.images, *(_image(key, row) for key, row in images.items())])
        made = _files_of(bundle)
        for row in images.values():
            if (file := _file_for(made, row)) and image_digest(file) == row["image_sha256"]:
                self._making["same_images"] += 1
            else:
                self._making["other_images"][row["image_shift"]] += 1
        return bundle

    def as_they_were(self, bundle: Bundle, rows: list[Row]) -> Iterator[Row]:
        """So a release gives the same rows, whatever has since become of the rules that paired and flagged them."""
        files = _files_of(bundle)
        for row in rows:
            image = bundle.source_image if row["image_shift"] == NONE else _file_for(files, row)
            if image is None:
                raise InputError(
                    f"{row['image_shift']} no longer makes the image of row {row['id']}. Use the vqagen that made "
                    f"{self._origin.name}, which was {self._origin.manifest['vqagen_version']}."
                )
            yield row | {"image": image, "source_image": bundle.source_image}

    def without_images(self, photo: Photo) -> Iterator[Row]:
        """Of an excluded photo that is not at hand. They hold the places by which the other rows are numbered."""
        rows = self.of(photo)
        self._making.setdefault("absent_photos", []).append(photo.image_id)
        self._making["photo_sizes"][photo.file_name] = rows[0]["photo_bytes"]
        file = PhotoDigest(image_id=photo.image_id, file_name=photo.file_name, sha256=rows[0]["photo_sha256"])
        self._making["photo_digests"].append(file)
        return (row | dict.fromkeys(IMAGE_COLUMNS, b"") for row in rows)

    def _image_key(self, row: Row) -> _ImageKey:
        serves_all = isinstance(self._families.get(row["image_family"]), PixelFamily)
        return row["image_shift"], row["severity"], None if serves_all else row["question_id"]


def _files_of(bundle: Bundle) -> dict[_ImageKey, bytes]:
    return {(image.shift, image.severity, image.question_id): image.file for image in bundle.images}


def _file_for(files: dict[_ImageKey, bytes], row: Row) -> bytes | None:
    shift = row["image_shift"], row["severity"]
    return files.get((*shift, row["question_id"])) or files.get((*shift, None))


def _label(row: Row, side: str) -> Label | None:
    return Label(row["answer"], row["answers"]) if row["relabelled_by"] == side else None


def _image(key: _ImageKey, row: Row) -> StoredImage:
    shift, severity, question_id = key
    removed = json.loads(row["metadata"] or "{}").get(REMOVED_KEY)
    return StoredImage(shift, row["image"], severity, question_id, _label(row, "image"), removed)


def _question_variant(row: Row) -> QuestionVariant:
    notes = json.loads(row["metadata"] or "{}")
    return QuestionVariant(
        shift=row["question_shift"],
        question_id=row["question_id"],
        text=row["question"],
        label=_label(row, "question"),
        made_from=notes.get(MADE_FROM_KEY),
        pivot=notes.get(PIVOT_KEY),
        negated=notes.get(NEGATED_KEY),
    )
