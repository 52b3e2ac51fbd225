"""Claiming the output folder at the start of a build, and sealing it at the end."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from importlib.metadata import version
from itertools import chain
from typing import Any

import vqagen
from vqagen.core.errors import InputError
from vqagen.core.storage import FOUND_IN_EMPTY_FOLDERS, SCRATCH, json_lines
from vqagen.dataset import folder as names
from vqagen.dataset.card import render_card
from vqagen.dataset.folder import Dataset, Manifest, receipt_file, shard_file, split_of
from vqagen.dataset.strength import measure_strength
from vqagen.shifts.registry import QUESTION_FAMILIES
from vqagen.sources.base import Source
from vqagen.stages.fingerprint import chosen_shifts
from vqagen.stages.job import Job
from vqagen.stages.mix import read_outcomes
from vqagen.stages.plan import Outline

_LIBRARIES = (
    "torch transformers ctranslate2 numpy numba opencv-python pillow imagecorruptions-imaug pyarrow distributed openai"
)
_REWRITES_NAME = re.compile(rf"(?:{'|'.join(QUESTION_FAMILIES)})-\d+\.jsonl")


def existing_build(dataset: Dataset) -> Manifest | None:
    if dataset.fs.isfile(dataset.root):
        raise InputError(f"{dataset.url} is a file. Give --out a folder.")
    manifest = dataset.find_manifest()
    if manifest is None and (foreign := sorted(dataset.sizes().keys() - FOUND_IN_EMPTY_FOLDERS - {names.WORK, ""})):
        raise InputError(
            f"{dataset.url} holds {foreign[0]} and is not a vqagen dataset. Give --out a new or empty folder."
        )
    return manifest


def new_manifest(job: Job, source: Source, limit: int | None, outline: Outline, digests: dict[str, str]) -> Manifest:
    return {
        "format": names.FORMAT,
        "format_version": names.FORMAT_VERSION,
        "complete": False,
        "vqagen_version": vqagen.__version__,
        "build_id": job.build_id,
        "source": {"name": source.name, "credit": source.credit},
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


def _publish(dataset: Dataset, manifest: Manifest) -> None:
    """The manifest claims the folder first and declares it complete last, so that a kill in between is resumable."""
    if not manifest["complete"]:
        dataset.write_json(names.MANIFEST, manifest, indent=1)
    dataset.write(names.CARD, render_card(manifest).encode())
    if manifest["complete"]:
        dataset.write_json(names.MANIFEST, manifest, indent=1)


def _clear_work(dataset: Dataset, keep: str | None = None) -> None:
    for name in dataset.sizes(names.WORK):
        if name != keep and re.fullmatch(r"[0-9a-f]{32}", name):
            dataset.remove_tree(f"{names.WORK}/{name}")
    dataset.remove_tree(SCRATCH)


def erase(dataset: Dataset, stored: Manifest) -> None:
    """Delete what the stored build wrote, and nothing else. Its manifest stays until the next one replaces it."""
    _publish(dataset, stored | {"complete": False})
    _clear_work(dataset)
    for shard in stored["planned_shards"]:
        dataset.remove(shard_file(shard))
        dataset.remove(receipt_file(shard))
    for name in filter(_REWRITES_NAME.fullmatch, dataset.sizes(names.REWRITES)):
        dataset.remove(f"{names.REWRITES}/{name}")
    for name in (names.SKIPPED, names.REJECTED, names.DAMAGED):
        dataset.remove(name)


def begin(dataset: Dataset, job: Job, manifest: Manifest, finished: Collection[str]) -> None:
    _clear_work(dataset, keep=job.build_id)
    _publish(dataset, manifest)
    written = dataset.sizes(names.DATA).keys() | dataset.sizes(names.RECEIPTS).keys()
    for shard in manifest["planned_shards"]:
        if shard not in finished and not written.isdisjoint({f"{shard}.parquet", f"{shard}.json"}):
            dataset.remove(shard_file(shard))
            dataset.remove(receipt_file(shard))
    dataset.remove(names.DAMAGED)


def finish(dataset: Dataset, job: Job, manifest: Manifest, outline: Outline, llm: dict[str, Any] | None) -> Manifest:
    receipts = dataset.receipts(manifest)
    skipped = [item._asdict() for item in outline.skipped] + [item for r in receipts.values() for item in r["skipped"]]
    dataset.write(names.SKIPPED, json_lines(skipped))
    if skipped and job.strict:
        raise InputError(f"An earlier run skipped {len(skipped)} items, listed in {names.SKIPPED}. Leave out --strict.")

    def total(field: str) -> int:
        return sum(receipt[field] for receipt in receipts.values())

    def tally(field: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for receipt in receipts.values():
            counts.update(receipt[field])
        return counts

    if not total("rows"):
        cause = f"first, {skipped[0]['reason']}" if skipped else "every row was dropped for its risk"
        raise InputError(f"No row could be made: {cause}. After repairing that, add --overwrite.")
    rejections = _write_rejected(dataset, receipts)
    slots, accepted, splits = tally("slots"), tally("accepted"), Counter[str]()
    for shard, receipt in receipts.items():
        splits[split_of(shard)] += receipt["rows"]
    counts: dict[str, Any] = {
        field: total(field) for field in ("rows", "photos", "questions", "bytes", "expanded_bytes", "dropped_for_risk")
    }
    counts |= {"skipped": len(skipped), "splits": dict(splits), "views": dict(tally("views"))}
    counts |= {
        field: dict(sorted(tally(field).items())) for field in ("image_shifts", "question_shifts", "answer_risks")
    }
    acceptance = {
        shift: {
            "questions": count,
            "accepted": accepted[shift],
            "rate": round(accepted[shift] / count, 4),
            "rejections": dict(rejections[shift].most_common()),
        }
        for shift, count in slots.items()
    }
    shards = {shard: {key: r[key] for key in ("rows", "bytes", "sha256", "views")} for shard, r in receipts.items()}
    figures = {"counts": counts, "acceptance": acceptance, "strength": measure_strength(dataset, receipts)}
    manifest = manifest | {"complete": True, **figures, "llm": llm, "shards": shards}
    _publish(dataset, manifest)
    _clear_work(dataset)
    return manifest


def _write_rejected(dataset: Dataset, receipts: dict[str, names.Receipt]) -> dict[str, Counter[str]]:
    """Gather the rejects in one file, and count their reasons by shift."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    batches = (
        [outcome._asdict() | {"question_id": None} for outcome in read_outcomes(dataset, f"{names.REWRITES}/{name}")]
        for name in sorted(filter(_REWRITES_NAME.fullmatch, dataset.sizes(names.REWRITES)))
    )
    with dataset.staged(names.REJECTED) as path, path.open("wb") as file:
        for outcomes in chain(batches, (receipt["rejected"] for receipt in receipts.values())):
            rejects: list[dict[str, Any]] = [outcome for outcome in outcomes if outcome["reason"]]
            file.write(json_lines(rejects))
            for reject in rejects:
                reasons[reject["shift"]][reject["reason"]] += 1
    return reasons
