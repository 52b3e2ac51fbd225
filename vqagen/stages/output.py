"""Claiming the output folder at the start of a build."""

import logging
import re
from collections.abc import Collection
from importlib.metadata import version

import vqagen
from vqagen.core.errors import InputError
from vqagen.core.storage import FOUND_IN_EMPTY_FOLDERS, SCRATCH
from vqagen.dataset import folder as names
from vqagen.dataset.card import publish_manifest
from vqagen.dataset.exclusions import keep_undone, read_exclusions
from vqagen.dataset.folder import Dataset, excluded_file, receipt_file, shard_file
from vqagen.dataset.manifest import Manifest, SourceCredit
from vqagen.dataset.placements import placement_files
from vqagen.dataset.stored_rewrites import rewrites_files
from vqagen.sources.base import Source
from vqagen.stages.fingerprint import chosen_shifts
from vqagen.stages.job import Job
from vqagen.stages.plan import Outline

_LIBRARIES = (
    "torch transformers ctranslate2 numpy numba opencv-python pillow imagecorruptions-imaug pyarrow distributed openai "
    "lemminflect pycocotools pyspellchecker"
)
log = logging.getLogger("vqagen")


def existing_build(dataset: Dataset) -> Manifest | None:
    if dataset.fs.isfile(dataset.root):
        raise InputError(f"{dataset.url} is a file. Give --out a folder.")
    manifest = dataset.find_manifest()
    if manifest is None and (foreign := sorted(dataset.sizes().keys() - FOUND_IN_EMPTY_FOLDERS - {names.WORK, ""})):
        raise InputError(
            f"{dataset.url} holds {foreign[0]} and is not a vqagen dataset. Give --out a new or empty folder."
        )
    return manifest


def _described(source: Source) -> SourceCredit:
    if source.request.as_first_release:
        return SourceCredit(name=source.name, credit=source.credit)
    metric, mode, circular = source.scoring
    return SourceCredit(name=source.name, credit=source.credit, metric=metric, mode=mode, circular=circular)


def new_manifest(job: Job, source: Source, limit: int | None, outline: Outline, digests: dict[str, str]) -> Manifest:
    return {
        "format": names.FORMAT,
        "format_version": job.format_version,
        "complete": False,
        "vqagen_version": vqagen.__version__,
        "build_id": job.build_id,
        "source": _described(source),
        "splits": source.splits,
        "limit": limit,
        "seed": job.recipe.seed,
        "recipe": job.recipe.model_dump(mode="json"),
        "shifts": chosen_shifts(job.recipe),
        "models": {role: {"name": ref.name, "revision": ref.revision} for role, ref in job.models.items()},
        "libraries": {name: version(name) for name in _LIBRARIES.split()},
        "fingerprint": digests,
        "planned_shards": {shard.name: shard.rows for shard in outline.shards},
    }


def clear_work(dataset: Dataset, keep: str | None = None) -> None:
    for name in dataset.sizes(names.WORK):
        if name != keep and re.fullmatch(r"[0-9a-f]{32}", name):
            dataset.remove_tree(f"{names.WORK}/{name}")
    dataset.remove_tree(SCRATCH)


def _remove_shard(dataset: Dataset, shard: str) -> None:
    for name in (shard_file(shard), excluded_file(shard), receipt_file(shard)):
        dataset.remove(name)


def erase(dataset: Dataset, stored: Manifest) -> None:
    """Delete what the stored build wrote, and nothing else. Its manifest stays until the next one replaces it."""
    publish_manifest(dataset, {**stored, "complete": False})
    clear_work(dataset)
    for shard in stored["planned_shards"]:
        _remove_shard(dataset, shard)
    if exclusions := read_exclusions(dataset):
        keep_undone(dataset, exclusions)
        log.warning("The %d exclusions no longer apply. They are kept in %s.", len(exclusions), names.UNDONE)
    dataset.remove(names.EXCLUSIONS)
    dataset.remove_tree(names.AUDITS)
    for name in (*rewrites_files(dataset), *placement_files(dataset), names.SKIPPED, names.REJECTED, names.DAMAGED):
        dataset.remove(name)


def begin(dataset: Dataset, job: Job, manifest: Manifest, finished: Collection[str]) -> None:
    clear_work(dataset, keep=job.build_id)
    publish_manifest(dataset, manifest)
    written = dataset.sizes(names.DATA).keys() | dataset.sizes(names.RECEIPTS).keys()
    for shard in manifest["planned_shards"]:
        if shard not in finished and not written.isdisjoint({f"{shard}.parquet", f"{shard}.json"}):
            _remove_shard(dataset, shard)
    dataset.remove(names.DAMAGED)
