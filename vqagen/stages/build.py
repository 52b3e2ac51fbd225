"""`vqagen.build`: check the request, work out what is left to do, and have it done."""

import logging
import os
import shutil
import sqlite3
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from vqagen.checks.language import require_english
from vqagen.checks.risk import DETAIL_FINGERPRINT
from vqagen.checks.strength import wrapper_warnings
from vqagen.core.errors import BuildStopped, InputError, first_line
from vqagen.core.metrics import priors
from vqagen.core.progress import confirm
from vqagen.core.recipe import load_recipe
from vqagen.core.settings import DEFAULT_LLM, Recipe, as_list
from vqagen.dataset.exclude import exclude
from vqagen.dataset.folder import FORMAT_VERSION, Dataset
from vqagen.dataset.lock import in_use, is_being_built
from vqagen.dataset.manifest import Manifest, ShardEntry, read_as_first_release
from vqagen.dataset.origin import open_origin
from vqagen.dataset.placements import placement_files
from vqagen.dataset.stored_rewrites import rewrites_files
from vqagen.shifts.selection import chosen_families, select_shifts
from vqagen.sources import open_source
from vqagen.sources.base import Source, SourceRequest
from vqagen.sources.priors import ChangedPriors
from vqagen.stages import output
from vqagen.stages.earlier_parts import earlier_build, earlier_parts
from vqagen.stages.estimate import Estimate, describe_llm, estimate_build, estimate_from_published_size, estimate_llm
from vqagen.stages.fingerprint import (
    changed_inputs,
    changed_photos,
    changed_request,
    changed_scoring,
    changed_source,
    refuse_other_build,
    refuse_other_parts,
    source_digests,
)
from vqagen.stages.job import Job, code_version
from vqagen.stages.origin_recipe import OriginRecipe, recipe_from
from vqagen.stages.origin_records import made_from, require_current_exclusions
from vqagen.stages.origin_source import OriginSource
from vqagen.stages.plan import make_plan
from vqagen.stages.plan_files import saved_outline
from vqagen.stages.requirements import Requirements, find_requirements, needs_english, uses_llm, with_llm_model
from vqagen.stages.rewriting import pending_rewrites
from vqagen.stages.run import Run, execute
from vqagen.stages.schedule import WorkLeft

Names = str | Sequence[str]
_SHARDS_IN_PROGRESS = 3
log = logging.getLogger("vqagen")


def build(
    source: str | None = None,
    data: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = "vqagen-out",
    *,
    from_: str | os.PathLike[str] | None = None,
    allow_incomplete: bool = False,
    split: Names | None = None,
    limit: int | None = None,
    recipe: str | os.PathLike[str] = "full",
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    severity: int | str | Sequence[int] | None = None,
    protocol: str | None = None,
    image_shifts: Names | None = None,
    question_shifts: Names | None = None,
    llm_url: str | None = None,
    llm_model: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    shard_images: int | None = None,
    dry_run: bool = False,
    strict: bool = False,
    yes: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Build a dataset in `out`, or resume it. The arguments are the flags of `vqagen build`; `settings` is `--set`,
    and `from_` is `--from`.

    Returns the manifest, or with `dry_run` the estimate. Raises InputError if the request must change, and
    BuildStopped if the same call can resume it.
    """
    for flag, count in (("--limit", limit), ("--workers", workers)):
        if count is not None and count < 1:
            raise InputError(f"{flag} must be 1 or more, not {count}.")
    if workers and scheduler:
        raise InputError("Give --workers for a local cluster or --scheduler for an existing one, not both.")
    flags = {
        "seed": seed,
        "severity": severity,
        "protocol": protocol,
        "image_shifts": image_shifts,
        "question_shifts": question_shifts,
        "llm.url": llm_url,
        "llm.model": llm_model,
        "personas.backend": None if llm_url is None else "openai",
        "output.shard_images": shard_images,
    }
    overrides = dict(settings or {}) | {key: value for key, value in flags.items() if value is not None}
    _check_choice(source, from_, allow_incomplete, limit, os.fspath(recipe))
    origin = open_origin(from_) if from_ else None
    extension = recipe_from(origin, overrides) if origin else None
    resolved = extension.recipe if extension else load_recipe(os.fspath(recipe), overrides)
    chosen_families(resolved)  # Unknown shifts, and settings that do not suit them, are refused here.
    if llm_model and resolved.personas.backend == "local" and not resolved.guard.judge:
        raise InputError("--llm-model names an endpoint's model. Add --llm-url, or use --set personas.model=NAME.")
    try:
        dataset, place = Dataset(out), None if data is None else os.fspath(data)
        opened: Source
        if not (dry_run or overwrite) and (found := dataset.find_manifest()) and found.get("excluding"):
            exclude(dataset.url, None)
        if origin and extension:
            if origin.folder.url == dataset.url:
                raise InputError("--from makes a new build, and leaves the old one as it is. Choose another --out.")
            opened = OriginSource(
                origin,
                SourceRequest(place, as_list(split) or [], resolved.source),
                allow_incomplete,
                extension.keeps_rows,
            )
        else:
            resumed = None if overwrite else dataset.find_manifest()
            as_first_release = resumed is not None and read_as_first_release(resumed)
            opened = open_source(
                source or "", place, as_list(split), resolved.source, as_first_release=as_first_release
            )
            if resolved.protocol == priors.PROTOCOL:
                opened = ChangedPriors(opened, resolved.seed)
        request = _Build(opened, dataset, resolved, limit, strict, overwrite, extension)
        return dict(request.estimate() if dry_run else request.run(workers, scheduler, yes, progress))
    except (OSError, sqlite3.Error) as error:
        cause = first_line(error)
        is_full = "No space left" in cause or "disk is full" in cause or "quota exceeded" in cause
        raise BuildStopped(f"The disk is full ({cause}). Free some space." if is_full else f"{cause}.") from error


def _check_choice(source: str | None, origin: object, allow_incomplete: bool, limit: int | None, recipe: str) -> None:
    if bool(source) == bool(origin):
        raise InputError("Give either --source, or --from a build or a release.")
    if allow_incomplete and not origin:
        raise InputError("--allow-incomplete is for --from. Any other build skips the photos that it cannot use.")
    if origin and (limit or recipe != "full"):
        raise InputError("--from keeps its origin's photos and recipe. Leave out --limit and --recipe, and use --set.")


class _Build:
    def __init__(
        self,
        source: Source,
        dataset: Dataset,
        recipe: Recipe,
        limit: int | None,
        strict: bool,
        overwrite: bool,
        extension: OriginRecipe | None,
    ) -> None:
        for split in source.splits:
            select_shifts(recipe, split)
        self._source, self._dataset, self._limit = source, dataset, limit
        self._found = output.existing_build(dataset)
        self._stored = stored = None if overwrite else self._found
        self._finished: dict[str, ShardEntry] = {}
        self._asked_recipe = recipe
        if stored and stored.get("excluding"):
            raise InputError(
                f"Rows of {dataset.url} are being excluded. If that was stopped, run vqagen exclude on it."
            )
        if stored:
            if recipe.llm.url and recipe.llm.model == DEFAULT_LLM:
                # The name may have come from the server, which is asked again if there is work for it.
                recipe = with_llm_model(recipe, stored["recipe"]["llm"]["model"])
            refuse_other_build(dataset, changed_request(stored, recipe, source, limit))
            self._finished = dataset.finished_shards(stored)
        build_id = stored["build_id"] if stored else uuid.uuid4().hex
        format_version = stored["format_version"] if stored else FORMAT_VERSION
        self._job = Job(build_id, dataset.url, recipe, {}, strict, code_version(), format_version)
        self._added = extension.added if extension else []
        if extension and isinstance(source, OriginSource):
            self._job = self._job._replace(origin=source.origin.folder.url, keeps_rows=extension.keeps_rows)

    def _check_source(self) -> None:
        self._digests = source_digests(self._source)
        if self._stored:
            receipts = self._dataset.receipts(self._stored)
            refuse_other_build(self._dataset, changed_source(self._stored, self._digests))
            refuse_other_build(self._dataset, changed_photos(receipts, self._source))
            refuse_other_build(self._dataset, changed_scoring(self._stored, self._source))
            if len(self._finished) < len(self._stored["planned_shards"]):
                # Without its receipt, a shard could not be counted in the new manifest.
                self._finished = {shard: entry for shard, entry in self._finished.items() if shard in receipts}

    def _make_plan(self) -> None:
        # A plan from the time of another guard may be of questions that this one cannot read.
        may_reuse = self._stored and not earlier_build(self._stored).has_other_guard
        saved = saved_outline(self._dataset, self._job, self._source, self._finished) if may_reuse else None
        self._plan = None if saved else make_plan(self._source, self._job.recipe, self._limit)
        self._outline = saved or self._plan.outline  # type: ignore[union-attr]
        self._shards = [shard for shard in self._outline.shards if shard.name not in self._finished]
        self._rewrites = pending_rewrites(self._dataset if self._stored else None, self._job, self._shards)
        if self._plan and self._rewrites and needs_english(self._job.recipe):
            require_english([text for batch in self._plan.texts for text in batch])
        if self._plan and not self._job.origin:
            photos = [photo for members in self._plan.photos.values() for photo in members]
            if absent := [photo.file_name for photo in photos if photo.location is None]:
                log.warning("%d of %d photos are missing, such as %s.", len(absent), len(photos), absent[0])
        if self._job.strict and self._outline.skipped:
            raise InputError(f"Cannot use {self._outline.skipped[0]}. Repair it, or leave out --strict to skip it.")

    def _estimate_rest(self) -> Estimate:
        recipe, outline = self._job.recipe, self._outline
        llm = estimate_llm(recipe, [(key.family, outline.text_batches[key.number]) for key in self._rewrites])
        return estimate_build(recipe, self._shards, outline.sample_photos, llm)

    def estimate(self) -> Estimate:
        if download := self._source.pending_download:
            return estimate_from_published_size(self._job.recipe, download, self._limit)
        self._check_source()
        self._make_plan()
        return self._estimate_rest()

    def _find_requirements(self, llm_needed: bool, work_is_left: bool = True) -> Requirements:
        recipe = self._asked_recipe if llm_needed else self._job.recipe
        found = find_requirements(recipe, self._stored, llm_needed, work_is_left)
        if self._stored:
            refuse_other_build(self._dataset, changed_request(self._stored, found.recipe, self._source, self._limit))
            refuse_other_build(self._dataset, changed_inputs(self._stored, found.recipe, found.digests))
        if isinstance(self._source, OriginSource):
            refuse_other_parts(self._source.origin, found.recipe, found.digests)
        return found

    def run(self, workers: int | None, scheduler: str | None, yes: bool, progress: bool) -> Manifest:
        dataset, stored = self._dataset, self._stored
        if dataset.is_local and is_being_built(dataset):
            raise in_use(dataset)
        if download := self._source.pending_download:
            self._find_requirements(uses_llm(self._job.recipe))
            confirm(
                f"{self._source.name} needs a download of about {decimal(download.bytes)}, to {download.folder}.", yes
            )
            self._source.download()
        self._check_source()
        if stored and stored["complete"] and len(self._finished) == len(stored["planned_shards"]):
            self._find_requirements(llm_needed=False, work_is_left=False)
            if self._job.strict and stored["counts"]["skipped"]:
                raise InputError(
                    f"{dataset.url} is complete, but skipped what skipped.jsonl lists. Leave out --strict."
                )
            if isinstance(self._source, OriginSource):
                require_current_exclusions(dataset, stored, self._source.origin)
            log.info("%s is already complete.", dataset.url)
            return stored

        self._make_plan()
        estimate = self._estimate_rest()
        llm_needed = uses_llm(self._job.recipe, only={key.family for key in self._rewrites})
        requirements = self._find_requirements(llm_needed)
        job = self._job._replace(recipe=requirements.recipe, models=requirements.models)
        job = job._replace(follows_unrecorded_work=self._has_unrecorded_work())
        job = job._replace(flags_lost_detail=DETAIL_FINGERPRINT in requirements.digests)
        if job.recipe.cluster.check_free_disk and dataset.is_local:
            self._check_free_disk(estimate["bytes"])
        if llm_needed and job.recipe.llm.url is None:
            confirm(f"{describe_llm(estimate['llm'])} These are paid calls to {job.recipe.llm.model}.", yes)
        for warning in requirements.warnings:
            log.warning("%s", warning)
        if stored:
            log.info("Resuming: %d of %d shards are finished.", len(self._finished), len(self._outline.shards))
        digests = self._digests | requirements.digests
        manifest = output.new_manifest(job, self._source, self._limit, self._outline, digests)
        if stored:
            self._record_earlier_parts(stored, manifest)
            if "audits" in stored:
                manifest["audits"] = stored["audits"]
        if isinstance(self._source, OriginSource):
            versions = {"vqagen": manifest["vqagen_version"], **manifest["libraries"]}
            manifest["made_from"] = made_from(self._source, self._added, versions)
        left = WorkLeft(self._shards, self._rewrites)
        run = Run(job, manifest, self._found, self._outline, self._plan, left, llm_needed)
        self._plan = None  # It may take a gigabyte, which is free again once the run has saved it.
        manifest = execute(run, workers, scheduler, progress)
        for warning in wrapper_warnings(manifest["strength"]):
            log.warning(warning)
        return manifest

    def _has_unrecorded_work(self) -> bool:
        """The first release did not note where its models ran."""
        if self._job.format_version > 1 or placement_files(self._dataset):
            return False
        return bool(self._finished or rewrites_files(self._dataset))

    def _record_earlier_parts(self, stored: Manifest, manifest: Manifest) -> None:
        parts = earlier_parts(self._dataset, stored, self._finished)
        if parts and (improved := earlier_build(stored).improved_since):
            log.warning(
                "This build was begun with an earlier version of %s. Its finished shards and stored rewrites stay as "
                "they are, and the rest is made in today's way. made_earlier in manifest.json lists the earlier parts. "
                "To have all of it made in one way, add --overwrite.",
                " and ".join(improved),
            )
        if parts:
            manifest["made_earlier"] = parts

    def _check_free_disk(self, shard_bytes: int) -> None:
        root = Path(self._dataset.root)
        free = shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free
        if self._found and not self._stored:
            free += sum(self._dataset.sizes("data").values())
        work_bytes = shard_bytes * min(1, _SHARDS_IN_PROGRESS / max(1, len(self._shards)))
        if shard_bytes + work_bytes > free:
            raise BuildStopped(
                f"The build needs about {decimal(round(shard_bytes + work_bytes))} of disk, and {root} has "
                f"{decimal(free)} free. Free some space, build less, or use --set cluster.check_free_disk=false."
            )
