"""A dataset's totals, from its shards' receipts."""

from collections import Counter
from collections.abc import Iterable, Mapping

from vqagen.dataset.folder import split_of
from vqagen.dataset.manifest import Counts, Receipt


def added(tallies: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for tally in tallies:
        total.update(tally)
    return dict(total)


def _by_name(tallies: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return dict(sorted(added(tallies).items()))


def counts_of(by_shard: dict[str, Receipt], skipped: int) -> Counts:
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
        splits=added({split_of(shard): each["rows"]} for shard, each in by_shard.items()),
        views=added(each["views"] for each in receipts),
        image_shifts=_by_name(each["image_shifts"] for each in receipts),
        question_shifts=_by_name(each["question_shifts"] for each in receipts),
        answer_risks=_by_name(each["answer_risks"] for each in receipts),
    )
