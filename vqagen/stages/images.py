"""Stage 2: shift photos. Each photo's images go to a work file, never through the scheduler."""

import io
import zipfile
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from vqagen.core.codec import BadPhoto, Pixels, decode, encode
from vqagen.core.errors import BuildStopped, InputError
from vqagen.core.hashing import content_digest, derive_seed
from vqagen.core.records import NONE, Photo
from vqagen.dataset.folder import Dataset, split_of
from vqagen.models.devices import best_device
from vqagen.shifts.corruption import corrupt
from vqagen.shifts.corruption.catalog import REFERENCE_MIN_SIDE
from vqagen.shifts.registry import read_style_picture, select_shifts, style_pictures
from vqagen.shifts.style.weights import find_weights
from vqagen.sources.files import DAMAGED_ARCHIVE
from vqagen.sources.photos import photo_digests, read_photo
from vqagen.stages.job import Job, once_per_worker, output_of, using_model

if TYPE_CHECKING:
    from vqagen.shifts.style.adain import Stylizer

_ERROR, _SOURCE_DIGEST = "error", ".source_sha256"


class ImageTask(NamedTuple):
    shard: str
    family: str
    photos: dict[int, Photo]
    """By position in the shard."""


class Bundle(NamedTuple):
    files: dict[str, bytes]
    """By `image_key`."""
    source_digest: str


def image_key(shift: str, severity: int | None) -> str:
    return shift if severity is None else f"{shift}@{severity}"


def families_for(job: Job, split: str) -> list[str]:
    """The corruption task always runs, since it also prepares the source image."""
    return ["corruption", "style"] if select_shifts(job.recipe, split).names("style") else ["corruption"]


def bundle_folder(job: Job, shard: str) -> str:
    return job.work(f"images/{shard}")


def bundle_name(position: int, family: str) -> str:
    return f"{position}-{family}.zip"


def shift_photos(job: Job, task: ImageTask) -> None:
    import cv2

    cv2.setNumThreads(1)
    dataset, split = output_of(job), split_of(task.shard)
    names = once_per_worker(job, f"shifts {split}", lambda: select_shifts(job.recipe, split)).names(task.family)
    shift = _stylized if task.family == "style" else _corrupted
    for position, photo in task.photos.items():
        try:
            content = read_photo(photo.location, photo.file_name)
            files = shift(job, photo.image_id, content, names) | {_SOURCE_DIGEST: content_digest(content).encode()}
        except BadPhoto as problem:
            record_bad_photo(job, task._replace(photos={position: photo}), str(problem))
        else:
            _write_bundle(dataset, job, task, position, files)


def record_bad_photo(job: Job, task: ImageTask, reason: str) -> None:
    [(position, photo)] = task.photos.items()
    if job.strict:
        raise InputError(f"Cannot use {photo.file_name}: {reason}. Repair it, or leave out --strict to skip it.")
    _write_bundle(Dataset(job.out), job, task, position, {_ERROR: f"{photo.file_name}: {reason}".encode()})


def _encoded(job: Job, pixels: Pixels) -> bytes:
    return encode(pixels, job.recipe.output.image_format, job.recipe.output.jpeg_quality)


def _corrupted(job: Job, image_id: str, content: bytes, names: list[str]) -> dict[str, bytes]:
    recipe, (pixels, is_plain) = job.recipe, decode(content)
    if names and recipe.corruption.engine == "reference" and min(pixels.shape[:2]) < REFERENCE_MIN_SIDE:
        raise BadPhoto(f"the reference engine needs sides of at least {REFERENCE_MIN_SIDE} pixels")
    files = {NONE: content if is_plain else encode(pixels, "png")}
    for name in names:
        seed = derive_seed(recipe.seed, image_id, name)
        for severity in recipe.severity:
            corrupted = corrupt(pixels, name, severity, seed, engine=recipe.corruption.engine)
            files[image_key(name, severity)] = _encoded(job, corrupted)
    return files


def _load_stylizer(job: Job) -> "Stylizer":
    from vqagen.shifts.style.adain import Stylizer, load_network

    paths = style_pictures(job.recipe)
    pictures = {name: read_style_picture(paths[name]) for name in select_shifts(job.recipe).names("style")}
    return Stylizer(load_network(find_weights(job.recipe.style.weights)), pictures, job.recipe.style, best_device())


def check_styles(job: Job) -> str:
    with using_model(job, "stylizer", lambda: _load_stylizer(job)):
        return best_device()


def _stylized(job: Job, image_id: str, content: bytes, names: list[str]) -> dict[str, bytes]:
    pixels = decode(content).pixels
    with using_model(job, "stylizer", lambda: _load_stylizer(job)) as stylizer:
        pictures = stylizer.stylize(pixels, names)
    return {name: _encoded(job, picture) for name, picture in zip(names, pictures, strict=True)}


def _write_bundle(dataset: Dataset, job: Job, task: ImageTask, position: int, files: dict[str, bytes]) -> None:
    name = f"{bundle_folder(job, task.shard)}/{bundle_name(position, task.family)}"
    with dataset.staged(name) as path, zipfile.ZipFile(path, "w") as bundle:
        for key, content in files.items():
            bundle.writestr(key, content)


def reusable_bundles(dataset: Dataset, job: Job, shard: str, photos: list[Photo]) -> set[str]:
    """The names of the work files that an earlier run made from photos that have not changed since."""
    folder, reusable = bundle_folder(job, shard), set()
    positions = {name: int(name.partition("-")[0]) for name in dataset.sizes(folder) if name.endswith(".zip")}
    current = photo_digests({str(position): photos[position].location for position in positions.values()})
    for name, position in positions.items():
        with (
            suppress(KeyError, FileNotFoundError, *DAMAGED_ARCHIVE),
            dataset.open(f"{folder}/{name}") as file,
            zipfile.ZipFile(file) as bundle,
        ):
            if bundle.read(_SOURCE_DIGEST).decode() == current[str(position)]:
                reusable.add(name)
    return reusable


def read_bundles(dataset: Dataset, job: Job, shard: str, position: int, families: list[str]) -> Bundle:
    """Raises BadPhoto if the photo was found unusable."""
    files: dict[str, bytes] = {}
    digests = set()
    for family in families:
        name = f"{bundle_folder(job, shard)}/{bundle_name(position, family)}"
        try:
            with zipfile.ZipFile(io.BytesIO(dataset.read(name))) as bundle:
                files |= {key: bundle.read(key) for key in bundle.namelist()}
        except DAMAGED_ARCHIVE as error:
            dataset.remove(name)
            raise BuildStopped(f"The work file {name} was damaged, and has been removed.") from error
        if _ERROR in files:
            raise BadPhoto(files[_ERROR].decode())
        digests.add(files.pop(_SOURCE_DIGEST).decode())
    if len(digests) > 1:
        raise BuildStopped(f"A photo of {shard} was replaced while it was being shifted.")
    return Bundle(files, digests.pop())
