"""Bringing a dataset's shards in line with its list of exclusions.

Excluded rows move to a file of their own, so that any reader of `data/` agrees, and so that they can be put back.
Each row is in one of the two files at every moment, and the work can be done again from any point.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa

from vqagen.core.errors import InputError
from vqagen.core.progress import track
from vqagen.dataset.card import publish_manifest
from vqagen.dataset.counts import counts_of
from vqagen.dataset.exclusions import Exclusion, Matcher, write_exclusions
from vqagen.dataset.folder import RECEIPTS, Dataset, excluded_file, receipt_file, shard_file, split_of
from vqagen.dataset.manifest import Excluded, Manifest, Receipt, built_checksum, shard_entry
from vqagen.dataset.schema import PLACE, schema_of
from vqagen.dataset.shard_files import checksum, file_rows, rows_as_built, write_rows
from vqagen.dataset.strength import measure_strength


class Changes(NamedTuple):
    shards: dict[str, list[str]]
    """For each that must be written again, the ids of the rows to leave out."""
    excluded: Excluded
    kept_rows: int


def changes_for(dataset: Dataset, manifest: Manifest, exclusions: list[Exclusion]) -> Changes:
    matcher, receipts = Matcher(exclusions), dataset.receipts(manifest)
    if lacking := [shard for shard in manifest["planned_shards"] if shard not in receipts]:
        raise InputError(f"{dataset.url} lacks {RECEIPTS}/{lacking[0]}.json. Restore the folder records/.")
    shards, reasons, kept_rows = {}, Counter[str](), 0
    for shard, receipt in receipts.items():
        wanted, rows = [], list(rows_as_built(dataset, shard, with_images=False))
        for row in rows:
            if exclusion := matcher.taking(row, split_of(shard)):
                wanted.append(row["id"])
                reasons[exclusion.reason] += 1
            elif row["image_id"] in receipt.get("absent_photos", ()):
                raise InputError(
                    f"{dataset.url} was made without photo {row['image_id']}, so its rows cannot come back. "
                    "Build it again, with that photo and --overwrite."
                )
        kept_rows += len(rows) - len(wanted)
        if wanted != receipt.get("excluded_ids", []) or not _is_settled(dataset, shard, receipt):
            shards[shard] = wanted
    return Changes(shards, Excluded(rows=reasons.total(), reasons=dict(reasons.most_common())), kept_rows)


def _is_settled(dataset: Dataset, shard: str, receipt: Receipt) -> bool:
    """Not if a kill came in the middle of it."""
    held = [row["id"] for row in file_rows(dataset, excluded_file(shard), with_images=False)]
    if held != receipt.get("excluded_ids", []):
        return False
    kept = {row["id"] for row in file_rows(dataset, shard_file(shard), with_images=False)} if held else None
    if kept is None:
        return receipt["bytes"] == (dataset.fs.size(dataset.path(shard_file(shard))) if receipt["rows"] else 0)
    return len(kept) == receipt["rows"] and kept.isdisjoint(held)


def require_undamaged(dataset: Dataset, manifest: Manifest, shards: Collection[str]) -> None:
    """Writing a damaged shard again would give its damage a good checksum."""
    for shard in shards:
        entry = manifest["shards"][shard]
        files = {shard_file(shard): entry["sha256"], excluded_file(shard): entry.get("excluded_sha256")}
        for name, expected in files.items():
            if checksum(dataset, name) != expected:
                raise InputError(f"{dataset.url}/{name} is damaged. Run vqagen verify, and then its build again.")


def apply_exclusions(
    dataset: Dataset, manifest: Manifest, exclusions: list[Exclusion], changes: Changes | None = None
) -> Manifest:
    """The caller holds the lock."""
    changes = changes or changes_for(dataset, manifest, exclusions)
    if not changes.kept_rows:
        raise InputError(f"That would exclude every row of {dataset.url}.")
    publish_manifest(dataset, {**manifest, "excluding": True})
    write_exclusions(dataset, exclusions)
    schema = schema_of(manifest["format_version"])
    for shard in track(iter(changes.shards), "exclude", len(changes.shards), "shards") if changes.shards else ():
        _divide(dataset, shard, schema, changes.shards[shard])
    receipts, done = dataset.receipts(manifest), manifest.copy()
    done["counts"] = counts_of(receipts, manifest["counts"]["skipped"])
    # The receipts of a build that keeps another's rows do not have these.
    done["counts"]["dropped_for_risk"] = manifest["counts"]["dropped_for_risk"]
    done["counts"]["not_rewritten"] = manifest["counts"].get("not_rewritten", 0)
    done["strength"] = measure_strength(dataset, receipts)
    done["shards"] = {shard: shard_entry(receipt) for shard, receipt in receipts.items()}
    done["excluded"] = changes.excluded
    done.pop("excluding", None)
    if not changes.excluded["rows"]:
        del done["excluded"]
    publish_manifest(dataset, done)
    return done


def _divide(dataset: Dataset, shard: str, schema: pa.Schema, excluded_ids: list[str]) -> None:
    wanted = set(excluded_ids)
    held = {row["id"] for row in file_rows(dataset, excluded_file(shard), with_images=False)}
    # Rows that are to come back stay here too, until the shard has them.
    held_sha256 = _hold(dataset, shard, schema, wanted | held)
    with dataset.staged(shard_file(shard)) as path:
        kept = (row for row in rows_as_built(dataset, shard, with_images=True) if row["id"] not in wanted)
        contents = write_rows(path, schema, kept)
    if not contents["rows"]:
        dataset.remove(shard_file(shard))
    if held - wanted:
        held_sha256 = _hold(dataset, shard, schema, wanted)

    earlier: Receipt = dataset.read_json(receipt_file(shard))
    marks = {"built_sha256": built_checksum(earlier), "excluded_sha256": held_sha256, "excluded_ids": excluded_ids}
    if marks["built_sha256"] == contents["sha256"]:
        marks["built_sha256"] = None
    receipt = {key: value for key, value in earlier.items() if key not in marks} | contents
    dataset.write_json(receipt_file(shard), receipt | {key: value for key, value in marks.items() if value})


def _hold(dataset: Dataset, shard: str, schema: pa.Schema, ids: Collection[str]) -> str | None:
    if not ids:
        dataset.remove(excluded_file(shard))
        return None
    with dataset.staged(excluded_file(shard)) as path:
        rows = (row for row in rows_as_built(dataset, shard, with_images=True) if row["id"] in ids)
        return write_rows(path, schema.append(pa.field(PLACE, pa.int32())), rows)["sha256"]
