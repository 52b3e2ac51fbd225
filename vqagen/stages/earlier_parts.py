"""A build that was begun with another guard keeps what it has, and its manifest says which parts those are."""

from collections.abc import Collection
from typing import Any

from vqagen.guard.models import FINGERPRINT_NAME, guard_digest
from vqagen.shards.dataset import REWRITES, Dataset, Manifest

MADE_EARLIER = "made_earlier"


def guard_has_changed(stored: Manifest) -> bool:
    return FINGERPRINT_NAME in stored["fingerprint"] and stored["fingerprint"][FINGERPRINT_NAME] != guard_digest()


def earlier_parts(dataset: Dataset, stored: Manifest, finished_shards: Collection[str]) -> list[dict[str, Any]]:
    """For each guard before this one: how the build was set up then, and the shards and rewrites that it made."""
    records = list(stored.get(MADE_EARLIER, []))
    shards, rewrites = set(finished_shards), set(dataset.sizes(REWRITES))
    if guard_has_changed(stored):
        setup = {key: stored[key] for key in ("vqagen_version", "models", "libraries", "fingerprint")}
        records.append(setup | {"shards": shards, "rewrites": rewrites})
    parts = []
    for record in records:
        # A part that was lost is about to be made again, in the new way. The rest belong to the first record of them.
        own_shards, own_rewrites = shards.intersection(record["shards"]), rewrites.intersection(record["rewrites"])
        shards, rewrites = shards - own_shards, rewrites - own_rewrites
        if own_shards or own_rewrites:
            parts.append(record | {"shards": sorted(own_shards), "rewrites": sorted(own_rewrites)})
    return parts
