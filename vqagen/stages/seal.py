"""The end of a build: adding up the shards' receipts, and declaring the dataset complete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from vqagen.core.errors import InputError
from vqagen.core.storage import json_lines
from vqagen.dataset.card import publish_manifest
from vqagen.dataset.counts import added, counts_of
from vqagen.dataset.excluding import apply_exclusions
from vqagen.dataset.exclusions import read_exclusions
from vqagen.dataset.folder import EXCLUSIONS, REJECTED, SKIPPED, Dataset
from vqagen.dataset.manifest import (
    Acceptance,
    ChosenShifts,
    LLMUsage,
    Manifest,
    Receipt,
    Reject,
    as_reject,
    shard_entry,
    skipped_item,
)
from vqagen.dataset.placements import read_placements
from vqagen.dataset.stored_rewrites import read_outcomes, rewrites_files
from vqagen.dataset.strength import measure_strength
from vqagen.stages.job import Job
from vqagen.stages.origin_records import inherit_exclusions, inherit_figures
from vqagen.stages.output import clear_work
from vqagen.stages.plan import Outline


def seal(dataset: Dataset, job: Job, begun: Manifest, outline: Outline, llm: LLMUsage | None) -> Manifest:
    receipts = dataset.receipts(begun)
    skipped = list(map(skipped_item, outline.skipped))
    skipped += [item for receipt in receipts.values() for item in receipt["skipped"]]
    dataset.write(SKIPPED, json_lines(skipped))
    if skipped and job.strict:
        raise InputError(f"An earlier run skipped {len(skipped)} items, listed in {SKIPPED}. Leave out --strict.")
    counts = counts_of(receipts, len(skipped))
    if not counts["rows"]:
        cause = f"first, {skipped[0]['reason']}" if skipped else "every row was dropped for its risk"
        raise InputError(f"No row could be made: {cause}. After repairing that, add --overwrite.")
    manifest = begun.copy()
    manifest["complete"] = True
    manifest["counts"] = counts
    manifest["acceptance"] = _acceptance(receipts.values(), _write_rejected(dataset, receipts.values()))
    manifest["declined"] = _declined(receipts.values(), begun["shifts"])
    manifest["strength"] = measure_strength(dataset, receipts)
    manifest["devices"] = read_placements(dataset)
    manifest["llm"] = llm
    if outline.priors:
        manifest["priors"] = outline.priors
    manifest["shards"] = {shard: shard_entry(receipt) for shard, receipt in receipts.items()}
    if job.origin:
        inherit_figures(dataset, job, manifest, receipts)
        inherit_exclusions(dataset, job, manifest)
    if dataset.exists(EXCLUSIONS):
        manifest = apply_exclusions(dataset, manifest, read_exclusions(dataset))
    else:
        publish_manifest(dataset, manifest)
    clear_work(dataset)
    return manifest


def _acceptance(receipts: Collection[Receipt], rejections: Mapping[str, Counter[str]]) -> dict[str, Acceptance]:
    accepted = Counter(added(each["accepted"] for each in receipts))
    return {
        shift: Acceptance(
            questions=count,
            accepted=accepted[shift],
            rate=round(accepted[shift] / count, 4),
            rejections=dict(rejections[shift].most_common()),
        )
        for shift, count in added(each["slots"] for each in receipts).items()
    }


def _declined(receipts: Collection[Receipt], shifts: ChosenShifts) -> dict[str, dict[str, int]]:
    declined = {}
    for shift in (*shifts["image_shifts"], *shifts["question_shifts"]):
        if reasons := Counter(added(each.get("declined", {}).get(shift, {}) for each in receipts)):
            declined[shift] = dict(reasons.most_common())
    return declined


def _rejects(dataset: Dataset, receipts: Iterable[Receipt]) -> Iterator[list[Reject]]:
    for name in rewrites_files(dataset):
        yield [as_reject(outcome, outcome.reason) for outcome in read_outcomes(dataset, name) if outcome.reason]
    yield from (receipt["rejected"] for receipt in receipts)


def _write_rejected(dataset: Dataset, receipts: Iterable[Receipt]) -> dict[str, Counter[str]]:
    """Gather the rejects in one file, and count their reasons by shift."""
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    with dataset.staged(REJECTED) as path, path.open("wb") as file:
        for rejects in _rejects(dataset, receipts):
            file.write(json_lines(rejects))
            for reject in rejects:
                reasons[reject["shift"]][reject["reason"]] += 1
    return reasons
