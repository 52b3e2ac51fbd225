"""A build that was begun before the guard or the rewriters improved keeps what it has, and its manifest says so."""

from collections.abc import Collection
from typing import Any

from vqagen.checks.guard_models import FINGERPRINT_NAME as GUARD
from vqagen.checks.guard_models import guard_digest
from vqagen.dataset.folder import REWRITES, Dataset, Manifest
from vqagen.shifts.rewriters_version import FINGERPRINT_NAME as REWRITERS
from vqagen.shifts.rewriters_version import rewriters_digest

MADE_EARLIER = "made_earlier"


def guard_has_changed(stored: Manifest) -> bool:
    return GUARD in stored["fingerprint"] and stored["fingerprint"][GUARD] != guard_digest()


def rewriters_have_changed(stored: Manifest) -> bool:
    fingerprint = stored["fingerprint"]
    if REWRITERS in fingerprint:
        return fingerprint[REWRITERS] != rewriters_digest()
    # The first release recorded only the rewriters' parts.
    return any(name.startswith(("the persona ", "the model translation.")) for name in fingerprint)


def improved_since(stored: Manifest) -> list[str]:
    return [GUARD] * guard_has_changed(stored) + [REWRITERS] * rewriters_have_changed(stored)


def earlier_parts(dataset: Dataset, stored: Manifest, finished_shards: Collection[str]) -> list[dict[str, Any]]:
    """For each method before this one: how the build was set up then, and the shards and rewrites that it made."""
    records = list(stored.get(MADE_EARLIER, []))
    shards, rewrites = set(finished_shards), set(dataset.sizes(REWRITES))
    if improved_since(stored):
        setup = {key: stored[key] for key in ("vqagen_version", "recipe", "models", "libraries", "fingerprint")}
        records.append(setup | {"shards": shards, "rewrites": rewrites})
    parts = []
    for record in records:
        # A part that was lost is about to be made again, in the new way. The rest belong to the first record of them.
        own_shards, own_rewrites = shards.intersection(record["shards"]), rewrites.intersection(record["rewrites"])
        shards, rewrites = shards - own_shards, rewrites - own_rewrites
        if own_shards or own_rewrites:
            parts.append(record | {"shards": sorted(own_shards), "rewrites": sorted(own_rewrites)})
    return parts
