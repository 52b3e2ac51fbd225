"""Shifting some of a shard's photos by one family. Each photo's variants go to a work file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from vqagen.core.codec import BadPhoto, decode, encode
from vqagen.core.errors import BuildStopped, InputError
from vqagen.core.hashing import content_digest, digest
from vqagen.core.memory import keep_freed_memory
from vqagen.core.records import Photo
from vqagen.dataset.folder import Dataset, split_of
from vqagen.shifts.family import Declined, ImageVariant, PhotoFamily, SourcePhoto
from vqagen.shifts.selection import Selection
from vqagen.shifts.variants import Variant, checked
from vqagen.sources.photos import read_photo
from vqagen.stages.bundles import Bundle, StoredImage, bundle_file, is_reusable, write_bundle, write_error
from vqagen.stages.job import Job, family_of, output_of, selection_of
from vqagen.stages.plan_files import read_photos
from vqagen.stages.steps import Steps
from vqagen.stages.worker_models import with_models


class _Read(NamedTuple):
    photo: SourcePhoto
    content: bytes
    digest: str
    is_plain: bool

    @property
    def inputs_digest(self) -> str:
        """Under a new plan, another photo or other questions may be at the same place in a shard."""
        return digest(self.digest, self.photo.image_id, self.photo.questions, self.photo.shifts, self.photo.study)


class _Pending(NamedTuple):
    """One photo between two steps. Its pixels stay behind, and are decoded again if they are needed."""

    position: int
    digest: str
    value: Any


class PhotoWork(Steps):
    def __init__(self, job: Job, shard: str, family: PhotoFamily, positions: range) -> None:
        self._job, self._shard, self._positions = job, shard, positions
        self.name, self.uses_device = family.name, family.uses_device

    def all_at_once(self) -> None:
        if self.uses_device:
            return super().all_at_once()
        # Without a model there is nothing to batch, so one photo is in memory at a time.
        for position, read in self._still_to_shift():
            with self._skipping_if_bad(position):
                [result] = self._family.run([self._family.prepare(read.photo)])
                self._store(position, read, result)

    def prepare(self) -> list[_Pending]:
        prepared = []
        for position, read in self._still_to_shift():
            with self._skipping_if_bad(position):
                prepared.append(_Pending(position, read.digest, self._family.prepare(read.photo)))
        return prepared

    def run(self, prepared: list[_Pending]) -> list[_Pending]:
        if not prepared:
            return []
        with with_models(self._job, self.name) as family:
            results = family.run([each.value for each in prepared])
        return [each._replace(value=result) for each, result in zip(prepared, results, strict=True)]

    def finish(self, result: list[_Pending]) -> None:
        if not (photos := self._planned_photos()):
            return
        for pending in result:
            with self._skipping_if_bad(pending.position):
                read = self._read(photos[pending.position])
                if read.digest != pending.digest:
                    raise BuildStopped(f"The photo {read.photo.image_id} was replaced while it was being shifted.")
                self._store(pending.position, read, pending.value)

    def skip(self, position: int, reason: str) -> None:
        dataset = Dataset(self._job.out)
        file_name = read_photos(dataset, self._job, self._shard)[position].file_name
        if self._job.strict:
            raise InputError(f"Cannot use {file_name}: {reason}. Repair it, or leave out --strict to skip it.")
        write_error(dataset, self._file(position), f"{file_name}: {reason}")

    @property
    def _family(self) -> PhotoFamily:
        return family_of(self._job, self.name)

    @property
    def _selection(self) -> Selection:
        return selection_of(self._job, split_of(self._shard))

    def _file(self, position: int) -> str:
        return bundle_file(self._job, self._shard, position, self.name)

    @contextmanager
    def _skipping_if_bad(self, position: int) -> Iterator[None]:
        try:
            yield
        except BadPhoto as problem:
            self.skip(position, str(problem))

    def _planned_photos(self) -> list[Photo]:
        """Empty if the shard is already written."""
        import cv2

        cv2.setNumThreads(1)
        keep_freed_memory()
        dataset = output_of(self._job)
        try:
            return read_photos(dataset, self._job, self._shard)
        except FileNotFoundError:
            # A task that outlived a killed driver may have finished this shard, and removed its plan.
            if dataset.has_written(self._shard):
                return []
            raise

    def _still_to_shift(self) -> Iterator[tuple[int, _Read]]:
        """Leaves out the photos that an earlier run shifted, if they have not changed since."""
        if not (photos := self._planned_photos()):
            return
        dataset = output_of(self._job)
        for position in self._positions:
            if self._job.origin and photos[position].location is None:
                continue
            try:
                read = self._read(photos[position])
            except BadPhoto as problem:
                self.skip(position, str(problem))
                continue
            if is_reusable(dataset, self._file(position), read.inputs_digest):
                continue
            if read.photo.shifts:
                yield position, read
            else:
                self._write(position, read, [])

    def _read(self, photo: Photo) -> _Read:
        content = read_photo(photo.location, photo.file_name)
        pixels, is_plain, was_turned_in_place = decode(content)
        shifts = [
            shift
            for shift in self._selection.names(self.name)
            if any(self._family.applies_to(question, shift) for question in photo.questions)
        ]
        study = (photo.studies or {}).get(self.name)
        given = SourcePhoto(photo.image_id, pixels, photo.questions, shifts, study, was_turned_in_place)
        return _Read(given, content, content_digest(content), is_plain)

    def _store(self, position: int, read: _Read, result: Any) -> None:
        shifts = self._selection.images + self._selection.questions
        self._write(position, read, checked(self._family, read.photo, self._family.finish(read.photo, result), shifts))

    def _write(self, position: int, read: _Read, variants: Iterable[Variant]) -> None:
        source_image = None
        is_first_image_family = self.name == self._selection.images[0].family
        if is_first_image_family:
            source_image = read.content if read.is_plain else encode(read.photo.pixels, "png")
        bundle, output = Bundle(read.digest, source_image, [], [], []), self._job.recipe.output
        for variant in variants:
            if isinstance(variant, ImageVariant):
                file = encode(variant.pixels, output.image_format, output.jpeg_quality)
                bundle.images.append(
                    StoredImage(
                        variant.shift, file, variant.severity, variant.question_id, variant.label, variant.removed
                    )
                )
            elif isinstance(variant, Declined):
                bundle.declined.append(variant)
            else:
                bundle.questions.append(variant)
        write_bundle(output_of(self._job), self._file(position), bundle, read.inputs_digest)
