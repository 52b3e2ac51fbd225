"""What a reader needs to know of a shard's excluded rows, so that the others keep their names.

A sample of a view is named after its first row, and exports number rows by their places. Neither may change, or
earlier predictions would be for other rows.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from vqagen.dataset.schema import PLACE, Row
from vqagen.dataset.views import sample_columns


class ExcludedRows:
    def __init__(self, rows: list[Row]) -> None:
        """They come in their first order, each with its `PLACE`."""
        self.rows = rows
        self._places = np.array([row[PLACE] for row in rows], np.int64)

    def places(self, view: str, table: pa.Table) -> np.ndarray:
        """Where each sample's first row stood before any was excluded."""
        places = self._own_places(table)
        for at, first in self._earlier_firsts(view, table).items():
            places[at] = first[PLACE]
        return places

    def with_first_ids(self, view: str, table: pa.Table) -> pa.Table:
        if view == "clean" or "id" not in table.column_names or not (firsts := self._earlier_firsts(view, table)):
            return table
        ids = [firsts[at]["id"] if at in firsts else own for at, own in enumerate(table["id"].to_pylist())]
        return table.set_column(table.column_names.index("id"), "id", pa.array(ids, pa.string()))

    def _own_places(self, table: pa.Table) -> np.ndarray:
        kept_before_each = self._places - np.arange(len(self._places))
        rows = table["row"].to_numpy()
        return rows + np.searchsorted(kept_before_each, rows, side="right")

    def _earlier_firsts(self, view: str, table: pa.Table) -> dict[int, Row]:
        """For the samples whose first row is excluded, by their positions in the table."""
        if view == "joint" or not self.rows:
            return {}
        columns = sample_columns(view)
        firsts: dict[tuple[Any, ...], Row] = {}
        for row in self.rows:
            firsts.setdefault(tuple(row[column] for column in columns), row)
        samples = zip(*(table[column].to_pylist() for column in columns), strict=True)
        places = self._own_places(table)
        return {
            at: firsts[each] for at, each in enumerate(samples) if each in firsts and firsts[each][PLACE] < places[at]
        }
