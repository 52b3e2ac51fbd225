"""Choosing rows by their shifts."""

from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.errors import unknown
from vqagen.core.records import NONE
from vqagen.dataset.manifest import Manifest
from vqagen.shifts.registry import family_names


class RowFilter(NamedTuple):
    """Shifts by name or family. None keeps all."""

    image_shifts: Collection[str] | None = None
    question_shifts: Collection[str] | None = None
    severities: Collection[int] | None = None
    answer_risk: bool | None = None

    def check(self, manifest: Manifest) -> None:
        built = manifest["shifts"]
        _check_names("image", self.image_shifts, built["image_shifts"])
        _check_names("question", self.question_shifts, built["question_shifts"])
        for level in set(self.severities or ()).difference(manifest["recipe"]["severity"]):
            raise unknown("severity in this dataset:", str(level), map(str, manifest["recipe"]["severity"]))

    def for_view(self, view: str) -> "RowFilter":
        """A choice of shifts says nothing about a view that leaves their side as it was."""
        return self._replace(
            image_shifts=self.image_shifts if view in ("image", "joint") else None,
            question_shifts=self.question_shifts if view in ("question", "joint") else None,
        )

    def apply(self, rows: pa.Table) -> pa.Table:
        for side, wanted in (("image", self.image_shifts), ("question", self.question_shifts)):
            if wanted is not None:
                names = pa.array(wanted, pa.string())
                rows = rows.filter(pc.field(f"{side}_shift").isin(names) | pc.field(f"{side}_family").isin(names))
        if self.severities is not None:
            rows = rows.filter(pc.field("severity").is_null() | pc.field("severity").isin(list(self.severities)))
        if self.answer_risk is not None:
            rows = rows.filter(pc.field("answer_risk").is_valid() == self.answer_risk)
        return rows


def _check_names(side: str, wanted: Collection[str] | None, built: list[str]) -> None:
    choices = list(dict.fromkeys([*built, *family_names(side), NONE]))
    for name in wanted or ():
        if name not in choices:
            raise unknown(f"{side} shift in this dataset:", name, choices)
