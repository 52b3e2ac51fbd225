"""A build that was begun before the guard or the rewriters improved keeps what it has, and its manifest says so."""

from collections.abc import Collection

from vqagen.dataset.folder import REWRITES, Dataset
from vqagen.dataset.manifest import EarlierPart, Manifest
from vqagen.shifts.earlier_builds import EarlierBuild


def earlier_build(stored: Manifest) -> EarlierBuild:
    return EarlierBuild(stored["recipe"], stored["fingerprint"])


def earlier_parts(dataset: Dataset, stored: Manifest, finished_shards: Collection[str]) -> list[EarlierPart]:
    """For each method before this one: how the build was set up then, and the shards and rewrites that it made."""
    records = list(stored.get("made_earlier", []))
    shards, rewrites = set(finished_shards), set(dataset.sizes(REWRITES))
    if earlier_build(stored).improved_since:
        latest = EarlierPart(
            vqagen_version=stored["vqagen_version"],
            recipe=stored["recipe"],
            models=stored["models"],
            libraries=stored["libraries"],
            fingerprint=stored["fingerprint"],
            shards=list(shards),
            rewrites=list(rewrites),
        )
        records.append(latest)
    parts = []
    for record in records:
        # A part that was lost is about to be made again, in the new way. The rest belong to the first record of them.
        part = record.copy()
        part["shards"] = sorted(shards.intersection(record["shards"]))
        part["rewrites"] = sorted(rewrites.intersection(record["rewrites"]))
        shards.difference_update(part["shards"])
        rewrites.difference_update(part["rewrites"])
        if part["shards"] or part["rewrites"]:
            parts.append(part)
    return parts
