"""What a build takes over from its origin's records: exclusions, audits, and the account of what was reused."""

from collections.abc import Collection, Mapping

from vqagen.core.errors import InputError
from vqagen.dataset.counts import added
from vqagen.dataset.exclusions import for_other_pairings, read_exclusions, write_exclusions
from vqagen.dataset.folder import AUDITS, EXCLUSIONS, Dataset
from vqagen.dataset.made_from import origin_lines
from vqagen.dataset.manifest import MadeFrom, Manifest, Receipt, signature_of
from vqagen.dataset.origin import Origin, open_origin
from vqagen.stages.job import Job
from vqagen.stages.origin_source import OriginSource

_MAKE_NO_PIXELS = ("transformers", "ctranslate2", "pyarrow", "distributed", "openai", "pyspellchecker")


def made_from(source: OriginSource, added_shifts: list[str], libraries: Mapping[str, str]) -> MadeFrom:
    origin = source.origin.manifest
    then = {"vqagen": origin["vqagen_version"], **origin["libraries"]}
    record = MadeFrom(
        name=source.origin.name,
        kind="build" if source.origin.has_images else "release",
        signature=signature_of(origin),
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


def inherit_exclusions(dataset: Dataset, job: Job, manifest: Manifest) -> None:
    """Only once, since the list is then this build's own."""
    if not job.origin or dataset.exists(EXCLUSIONS):
        return
    origin = open_origin(job.origin)
    exclusions = read_exclusions(origin.folder)
    if manifest["shifts"] != origin.manifest["shifts"] and (
        questions := {e.where["question_id"] for e in exclusions if e.kind == "row"}
    ):
        rows = (row for shard in origin.shards for row in origin.rows(shard) if row["question_id"] in questions)
        exclusions = for_other_pairings(exclusions, {(row["question_id"], row["question_shift"]): row for row in rows})
    if exclusions:
        write_exclusions(dataset, exclusions)


def inherit_figures(dataset: Dataset, job: Job, manifest: Manifest, receipts: Collection[Receipt]) -> None:
    """Into the manifest of a build that is about to be sealed."""
    origin = open_origin(job.origin or "")
    record, earlier = manifest["made_from"], origin.manifest
    record["same_images"] = sum(each.get("same_images", 0) for each in receipts)
    record["other_images"] = added(each.get("other_images", {}) for each in receipts)
    if record["other_images"] and job.strict:
        raise InputError(" ".join([*origin_lines(record), "Leave out --strict to keep them."]))
    reused = {*job.recipe.reused.question_shifts, *job.recipe.reused.image_shifts}
    manifest["acceptance"] |= {shift: each for shift, each in earlier["acceptance"].items() if shift in reused}
    manifest["declined"] |= {shift: each for shift, each in earlier.get("declined", {}).items() if shift in reused}
    if job.keeps_rows:
        manifest["counts"]["dropped_for_risk"] = earlier["counts"]["dropped_for_risk"]
        manifest["counts"]["not_rewritten"] = earlier["counts"].get("not_rewritten", 0)
    if job.keeps_rows and not record["other_images"] and "audits" not in manifest:
        _copy_audits(origin, dataset, manifest)


def _copy_audits(origin: Origin, dataset: Dataset, manifest: Manifest) -> None:
    if "audits" in origin.manifest:
        manifest["audits"] = origin.manifest["audits"]
        for name in origin.folder.sizes(AUDITS):
            dataset.write(f"{AUDITS}/{name}", origin.folder.read(f"{AUDITS}/{name}"))
