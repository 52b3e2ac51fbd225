"""The strength of a dataset's question shifts, from its shards."""

from collections.abc import Mapping
from typing import Any

import pyarrow.parquet as pq

from vqagen.checks.strength import Strength, StrengthReport, Tallies, Tally, summarize, tally_rows
from vqagen.core.tables import Table
from vqagen.dataset.folder import Dataset, shard_file
from vqagen.dataset.manifest import Acceptance, Manifest, Receipt
from vqagen.dataset.views import view_of


def _tally_shard(file: pq.ParquetFile) -> Tallies:
    """A question with a new label is no rewording, and is left out."""
    rows = view_of(file, "question", ["question", "source_question"])
    return tally_rows(rows.filter(rows["relabelled_by"].is_null()).to_pylist())


def stored_tallies(file: pq.ParquetFile) -> dict[str, dict[str, dict[str, Any]]]:
    return {
        family: {shift: vars(tally) for shift, tally in members.items()}
        for family, members in _tally_shard(file).items()
    }


def _tallies(dataset: Dataset, shard: str, receipt: Receipt | None) -> Tallies:
    if receipt is None or "strength" not in receipt:  # The first release did not count these.
        with dataset.open(shard_file(shard)) as stream:
            return _tally_shard(pq.ParquetFile(stream))
    return {
        family: {shift: Tally(**counts) for shift, counts in members.items()}
        for family, members in receipt["strength"].items()
    }


def measure_strength(dataset: Dataset, receipts: Mapping[str, Receipt]) -> StrengthReport:
    return summarize(_tallies(dataset, shard, receipt) for shard, receipt in receipts.items() if receipt["rows"])


def dataset_strength(dataset: Dataset, manifest: Manifest) -> StrengthReport:
    """Of all splits, like the manifest's acceptance. Unfinished and older builds have not stored it."""
    if "strength" in manifest:
        return manifest["strength"]
    receipts = {} if manifest["complete"] else dataset.receipts(manifest)
    finished = [shard for shard, entry in dataset.finished_shards(manifest).items() if entry["rows"]]
    return summarize(_tallies(dataset, shard, receipts.get(shard)) for shard in finished)


def strength_table(strength: StrengthReport, acceptance: Mapping[str, Acceptance]) -> Table:
    def row(label: str, figures: Strength | None, accepted: float | None) -> list[Any]:
        if figures is None:
            return [label, 0, accepted, None, None, None]
        return [
            label,
            figures["rewrites"],
            accepted,
            figures["wrappers"],
            figures["commonest_opening"],
            figures["word_distance"],
        ]

    rates = {shift: figures["rate"] for shift, figures in acceptance.items()}
    rows = [row(shift, strength["shifts"].get(shift), rates.get(shift)) for shift in rates | strength["shifts"]]
    rows += [row(f"all {family}", figures, None) for family, figures in strength["families"].items()]
    header = ["question shift", "rewrites", "accepted", "wrappers", "commonest opening", "word distance"]
    return Table("Strength of the question shifts, in all splits", header, rows, 2)
