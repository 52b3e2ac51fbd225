"""What a build takes over from its origin's records: exclusions, audits, and the account of what was reused."""

import logging
from collections.abc import Mapping

from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.dataset.counts import added
from vqagen.dataset.exclusions import for_other_pairings, read_exclusions, write_exclusions
from vqagen.dataset.folder import AUDITS, EXCLUSIONS, Dataset, receipt_file
from vqagen.dataset.made_from import origin_lines
from vqagen.dataset.manifest import MadeFrom, Manifest, Receipt, built_checksum, signature_of
from vqagen.dataset.origin import Origin, open_origin
from vqagen.stages.job import Job
from vqagen.stages.origin_source import OriginSource

_MAKE_NO_PIXELS = ("transformers", "ctranslate2", "pyarrow", "distributed", "openai", "pyspellchecker")
log = logging.getLogger("vqagen")


def made_from(source: OriginSource, added_shifts: list[str], libraries: Mapping[str, str]) -> MadeFrom:
    origin = source.origin.manifest
    then = {"vqagen": origin["vqagen_version"], **origin["libraries"]}
    record = MadeFrom(
        name=source.origin.name,
        kind="build" if source.origin.has_images else "release",
        signature=signature_of(origin),
        exclusions=_exclusions_digest(source.origin),
        added=added_shifts,
        photos=source.photo_count,
        unmatched_photos=source.unmatched_count,
        other_libraries={
            name: {"then": then[name], "now": now}
            for name, now in libraries.items()
            if then.get(name, now) != now and name not in _MAKE_NO_PIXELS
        },
        vqagen_version=origin["vqagen_version"],
        recipe=origin["recipe"],
        models=origin["models"],
        libraries=origin["libraries"],
        fingerprint=origin["fingerprint"],
        llm=origin["llm"],
    )
    if "made_from" in origin:
        record["made_from"] = origin["made_from"]
    return record


def _exclusions_digest(origin: Origin) -> str:
    return digest(sorted(each.key for each in read_exclusions(origin.folder)))


def require_current_exclusions(dataset: Dataset, manifest: Manifest, origin: Origin) -> None:
    """A release may be corrected after a reader has made it again."""
    theirs, own = ({each.key for each in read_exclusions(folder)} for folder in (origin.folder, dataset))
    if manifest["made_from"]["exclusions"] != _exclusions_digest(origin) and theirs != own:
        raise InputError(
            f"The exclusions of {origin.name} have changed since {dataset.url} was made. Add --overwrite, or take the "
            f"new ones with: vqagen exclude {dataset.url} {origin.folder.path(EXCLUSIONS)}"
        )


def inherit_exclusions(dataset: Dataset, job: Job, manifest: Manifest) -> None:
    """Only once, since the list is then this build's own."""
    if not job.origin or dataset.exists(EXCLUSIONS):
        return
    origin = open_origin(job.origin)
    exclusions = read_exclusions(origin.folder)
    if manifest["shifts"] != origin.manifest["shifts"] and (
        questions := {e.where["question_id"] for e in exclusions if e.kind == "row"}
    ):
        log.warning("Rows are paired anew, so the image and the rewrite of each excluded row now both stay out.")
        rows = (row for shard in origin.shards for row in origin.rows(shard) if row["question_id"] in questions)
        exclusions = for_other_pairings(exclusions, {(row["question_id"], row["question_shift"]): row for row in rows})
    if exclusions:
        write_exclusions(dataset, exclusions)


def inherit_figures(dataset: Dataset, job: Job, manifest: Manifest, receipts: Mapping[str, Receipt]) -> None:
    """Into the manifest of a build that is about to be sealed."""
    origin = open_origin(job.origin or "")
    record, earlier = manifest["made_from"], origin.manifest
    record["same_images"] = sum(each.get("same_images", 0) for each in receipts.values())
    record["other_images"] = added(each.get("other_images", {}) for each in receipts.values())
    if record["other_images"] and job.strict:
        raise InputError(" ".join([*origin_lines(record), "Leave out --strict to keep them."]))
    reused = {*job.recipe.reused.question_shifts, *job.recipe.reused.image_shifts}
    manifest["acceptance"] |= {shift: each for shift, each in earlier["acceptance"].items() if shift in reused}
    manifest["declined"] |= {shift: each for shift, each in earlier.get("declined", {}).items() if shift in reused}
    if job.keeps_rows:
        manifest["counts"]["dropped_for_risk"] = earlier["counts"]["dropped_for_risk"]
        manifest["counts"]["not_rewritten"] = earlier["counts"].get("not_rewritten", 0)
    if job.keeps_rows and not record["other_images"] and not record["unmatched_photos"]:
        _keep_identity(origin, dataset, manifest, receipts)
        if manifest["splits"] == earlier["splits"] and "audits" not in manifest:
            _copy_audits(origin, dataset, manifest)


def _keep_identity(origin: Origin, dataset: Dataset, manifest: Manifest, receipts: Mapping[str, Receipt]) -> None:
    """The rows are the origin's, so its predictions serve here, even if a Parquet file's bytes are not the same."""
    for shard, receipt in receipts.items():
        if (earlier := built_checksum(origin.manifest["shards"][shard])) and earlier != built_checksum(receipt):
            receipt["built_sha256"] = manifest["shards"][shard]["built_sha256"] = earlier
            dataset.write_json(receipt_file(shard), receipt)


def _copy_audits(origin: Origin, dataset: Dataset, manifest: Manifest) -> None:
    if "audits" in origin.manifest:
        manifest["audits"] = origin.manifest["audits"]
        for name in origin.folder.sizes(AUDITS):
            dataset.write(f"{AUDITS}/{name}", origin.folder.read(f"{AUDITS}/{name}"))
