"""Work files. Each holds one family's variants of one photo, so that images never pass through the scheduler."""

import io
import json
import zipfile
from typing import NamedTuple

from pydantic import BaseModel

from vqagen.core.codec import BadPhoto
from vqagen.core.errors import BuildStopped
from vqagen.core.records import Label
from vqagen.dataset.folder import Dataset
from vqagen.shifts.family import Declined, QuestionVariant
from vqagen.sources.files import DAMAGED_ARCHIVE
from vqagen.stages.job import Job

_INDEX, _SOURCE = "index.json", "source"


class StoredImage(NamedTuple):
    """An `ImageVariant`, encoded."""

    shift: str
    file: bytes
    severity: int | None = None
    question_id: str | None = None
    label: Label | None = None
    removed: list[str] | None = None


class Bundle(NamedTuple):
    source_digest: str
    source_image: bytes | None
    """Only the first image family's bundle has it."""
    images: list[StoredImage]
    questions: list[QuestionVariant]
    declined: list[Declined]


class _ImageEntry(NamedTuple):
    shift: str
    severity: int | None
    question_id: str | None
    label: Label | None
    removed: list[str] | None = None


class _Index(BaseModel):
    error: str | None = None
    made_from: str | None = None
    source_digest: str = ""
    images: list[_ImageEntry] = []
    """The file of each is named by its position here."""
    questions: list[QuestionVariant] = []
    declined: list[Declined] = []


def bundle_folder(job: Job, shard: str) -> str:
    return job.work(f"images/{shard}")


def bundle_file(job: Job, shard: str, position: int, family: str) -> str:
    return f"{bundle_folder(job, shard)}/{position}-{family}.zip"


def write_bundle(dataset: Dataset, name: str, bundle: Bundle, made_from: str) -> None:
    """`made_from` is a digest of all that the family was given."""
    entries = [
        _ImageEntry(each.shift, each.severity, each.question_id, each.label, each.removed) for each in bundle.images
    ]
    files = {str(number): image.file for number, image in enumerate(bundle.images)}
    if bundle.source_image:
        files[_SOURCE] = bundle.source_image
    index = _Index(
        made_from=made_from,
        source_digest=bundle.source_digest,
        images=entries,
        questions=bundle.questions,
        declined=bundle.declined,
    )
    _write(dataset, name, index, files)


def write_error(dataset: Dataset, name: str, reason: str) -> None:
    _write(dataset, name, _Index(error=reason), {})


def _write(dataset: Dataset, name: str, index: _Index, files: dict[str, bytes]) -> None:
    with dataset.staged(name) as path, zipfile.ZipFile(path, "w") as archive:
        archive.writestr(_INDEX, json.dumps(index.model_dump()))
        for member, content in files.items():
            archive.writestr(member, content)


def _index_of(archive: zipfile.ZipFile) -> _Index:
    return _Index.model_validate(json.loads(archive.read(_INDEX)))


def is_reusable(dataset: Dataset, name: str, made_from: str) -> bool:
    """Not if the file is absent or damaged, or an earlier release wrote it."""
    try:
        with dataset.open(name) as file, zipfile.ZipFile(file) as archive:
            return _index_of(archive).made_from == made_from
    except (KeyError, FileNotFoundError, *DAMAGED_ARCHIVE):
        return False


def read_bundles(dataset: Dataset, names: list[str]) -> Bundle:
    """One photo's bundles as one, starting with the first image family's. Raises BadPhoto for an unusable photo."""
    bundles = [_read_bundle(dataset, name) for name in names]
    if len({bundle.source_digest for bundle in bundles}) > 1:
        raise BuildStopped(f"The photo behind {names[0]} was replaced while it was being shifted.")
    return bundles[0]._replace(
        images=[image for bundle in bundles for image in bundle.images],
        questions=[question for bundle in bundles for question in bundle.questions],
        declined=[declined for bundle in bundles for declined in bundle.declined],
    )


def _read_bundle(dataset: Dataset, name: str) -> Bundle:
    try:
        with zipfile.ZipFile(io.BytesIO(dataset.read(name))) as archive:
            index = _index_of(archive)
            files = {member: archive.read(member) for member in archive.namelist()}
    except (KeyError, *DAMAGED_ARCHIVE) as error:
        dataset.remove(name)
        raise BuildStopped(f"The work file {name} was damaged, and has been removed.") from error
    if index.error:
        raise BadPhoto(index.error)
    images = [StoredImage(file=files[str(number)], **entry._asdict()) for number, entry in enumerate(index.images)]
    return Bundle(index.source_digest, files.get(_SOURCE), images, index.questions, index.declined)
