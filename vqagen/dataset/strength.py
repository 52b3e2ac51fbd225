"""The strength of a dataset's question shifts, from its shards."""

from collections.abc import Mapping
from typing import Any

import pyarrow.parquet as pq

from vqagen.checks.strength import Tallies, Tally, summarize, tally_rows
from vqagen.core.tables import Table
from vqagen.dataset.folder import Dataset, Manifest, Receipt, shard_file
from vqagen.dataset.views import view_of

RECEIPT_KEY = "strength"


def _tally_shard(file: pq.ParquetFile) -> Tallies:
    return tally_rows(view_of(file, "question", ["question", "source_question"]).to_pylist())


def receipt_entry(file: pq.ParquetFile) -> dict[str, Any]:
    return {
        family: {shift: vars(tally) for shift, tally in members.items()}
        for family, members in _tally_shard(file).items()
    }


def _tallies(dataset: Dataset, shard: str, receipt: Receipt) -> Tallies:
    if RECEIPT_KEY not in receipt:  # The first release did not count these.
        with dataset.open(shard_file(shard)) as stream:
            return _tally_shard(pq.ParquetFile(stream))
    return {
        family: {shift: Tally(**counts) for shift, counts in members.items()}
        for family, members in receipt[RECEIPT_KEY].items()
    }


def measure_strength(dataset: Dataset, receipts: Mapping[str, Receipt]) -> dict[str, Any]:
    return summarize(_tallies(dataset, shard, receipt) for shard, receipt in receipts.items() if receipt["rows"])


def dataset_strength(dataset: Dataset, manifest: Manifest) -> dict[str, Any]:
    """Of all splits, like the manifest's acceptance. Unfinished and older builds have not stored it."""
    return manifest.get("strength") or measure_strength(dataset, dataset.finished_shards(manifest))


def strength_table(strength: Mapping[str, Any], acceptance: Mapping[str, Any]) -> Table:
    def row(label: str, figures: Mapping[str, Any] | None, accepted: float | None) -> list[Any]:
        measures = [figures and figures[key] for key in ("wrappers", "commonest_opening", "word_distance")]
        return [label, figures["rewrites"] if figures else 0, accepted, *measures]

    shifts = dict.fromkeys([*acceptance, *strength["shifts"]])
    rows = [row(name, strength["shifts"].get(name), acceptance.get(name, {}).get("rate")) for name in shifts]
    rows += [row(f"all {family}", figures, None) for family, figures in strength["families"].items()]
    header = ["question shift", "rewrites", "accepted", "wrappers", "commonest opening", "word distance"]
    return Table("Strength of the question shifts, in all splits", header, rows, 2)
