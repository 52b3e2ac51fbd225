"""The end of a build: adding up the shards' receipts, and declaring the dataset complete."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from vqagen.core.errors import InputError
from vqagen.core.storage import json_lines
from vqagen.dataset.folder import REJECTED, SKIPPED, Dataset, split_of
from vqagen.dataset.manifest import (
    Acceptance,
    ChosenShifts,
    Counts,
    LLMUsage,
    Manifest,
    Receipt,
    Reject,
    ShardEntry,
    as_reject,
    skipped_item,
)
from vqagen.dataset.placements import read_placements
from vqagen.dataset.stored_rewrites import read_outcomes, rewrites_files
from vqagen.dataset.strength import measure_strength
from vqagen.stages.job import Job
from vqagen.stages.output import clear_work, publish_manifest
from vqagen.stages.plan import Outline


def seal(dataset: Dataset, job: Job, begun: Manifest, outline: Outline, llm: LLMUsage | None) -> Manifest:
    receipts = dataset.receipts(begun)
    skipped = list(map(skipped_item, outline.skipped))
    skipped += [item for receipt in receipts.values() for item in receipt["skipped"]]
    dataset.write(SKIPPED, json_lines(skipped))
    if skipped and job.strict:
        raise InputError(f"An earlier run skipped {len(skipped)} items, listed in {SKIPPED}. Leave out --strict.")
    counts = _counts(receipts, len(skipped))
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
    manifest["shards"] = {
        shard: ShardEntry(rows=each["rows"], bytes=each["bytes"], sha256=each["sha256"], views=each["views"])
        for shard, each in receipts.items()
    }
    publish_manifest(dataset, manifest)
    clear_work(dataset)
    return manifest


def _added(tallies: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for tally in tallies:
        total.update(tally)
    return dict(total)


def _by_name(tallies: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sorted(_added(tallies).items()))


def _counts(by_shard: dict[str, Receipt], skipped: int) -> Counts:
    receipts = by_shard.values()
    return Counts(
        rows=sum(each["rows"] for each in receipts),
        photos=sum(each["photos"] for each in receipts),
        questions=sum(each["questions"] for each in receipts),
        bytes=sum(each["bytes"] for each in receipts),
        expanded_bytes=sum(each["expanded_bytes"] for each in receipts),
        dropped_for_risk=sum(each["dropped_for_risk"] for each in receipts),
        relabelled=sum(each.get("relabelled", 0) for each in receipts),
        with_options=sum(each.get("with_options", 0) for each in receipts),
        not_rewritten=sum(each.get("not_rewritten", 0) for each in receipts),
        skipped=skipped,
        splits=_added({split_of(shard): each["rows"]} for shard, each in by_shard.items()),
        views=_added(each["views"] for each in receipts),
        image_shifts=_by_name(each["image_shifts"] for each in receipts),
        question_shifts=_by_name(each["question_shifts"] for each in receipts),
        answer_risks=_by_name(each["answer_risks"] for each in receipts),
    )


def _acceptance(receipts: Collection[Receipt], rejections: Mapping[str, Counter[str]]) -> dict[str, Acceptance]:
    accepted = Counter(_added(each["accepted"] for each in receipts))
    return {
        shift: Acceptance(
            questions=count,
            accepted=accepted[shift],
            rate=round(accepted[shift] / count, 4),
            rejections=dict(rejections[shift].most_common()),
        )
        for shift, count in _added(each["slots"] for each in receipts).items()
    }


def _declined(receipts: Collection[Receipt], shifts: ChosenShifts) -> dict[str, dict[str, int]]:
    declined = {}
    for shift in (*shifts["image_shifts"], *shifts["question_shifts"]):
        if reasons := Counter(_added(each.get("declined", {}).get(shift, {}) for each in receipts)):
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
