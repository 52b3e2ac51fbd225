"""Reading one view of a shard: its text at once, and its images a row group at a time."""

import io
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from vqagen.core.errors import unknown
from vqagen.core.records import NONE
from vqagen.dataset.folder import Dataset, Manifest, shard_file
from vqagen.dataset.schema import IMAGE_COLUMNS, SCHEMA, VIEWS
from vqagen.shifts.translation.pivots import without_pivot

TEXT_COLUMNS = [name for name in SCHEMA.names if name not in IMAGE_COLUMNS]
SHIFT_COLUMNS = ["image_shift", "image_family", "question_shift", "question_family", "severity", "answer_risk"]
_DISTINCT_BY = {"image": ["image_shift", "severity"], "question": ["question_shift"], "clean": []}
_STAND_INS = {"id": "question_id", "question": "source_question"}


def check_view(view: str) -> str:
    if view not in VIEWS:
        raise unknown("view", view, VIEWS)
    return view


def view_of(file: pq.ParquetFile, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
    """The first row of each distinct sample, as the view sees it. `row` is its place in the shard."""
    names = {*columns, "question_id", *SHIFT_COLUMNS}
    table = file.read(sorted(names | {_STAND_INS[name] for name in names & _STAND_INS.keys()}))
    table = table.append_column("row", pa.array(np.arange(len(table))))
    if view != "joint":
        shifted = table if view == "clean" else table.filter(pc.field(f"{view}_shift") != NONE)
        firsts = shifted.group_by(["question_id", *_DISTINCT_BY[view]], use_threads=False).aggregate([("row", "min")])
        table = table.take(np.sort(firsts["row_min"].to_numpy()))
    cells = {name: table[name] for name in [*SCHEMA.names, "row"] if name in table.column_names}
    constants: dict[str, str | None] = {}
    if view in ("image", "clean"):
        constants |= {"question_shift": NONE, "question_family": NONE}
        cells |= {"question": cells["source_question"]} if "question" in cells else {}
        if "metadata" in cells:
            translated = pc.equal(table["question_family"], "translation").to_pylist()
            notes = zip(cells["metadata"].to_pylist(), translated, strict=True)
            cells["metadata"] = pa.array([without_pivot(n) if has_pivot else n for n, has_pivot in notes], pa.string())
    if view in ("question", "clean"):
        constants |= {"image_shift": NONE, "image_family": NONE, "severity": None, "answer_risk": None}
    if view == "clean":
        cells["id"] = cells["question_id"]
    for name, value in constants.items():
        cells[name] = pa.repeat(pa.scalar(value, SCHEMA.field(name).type), len(table))
    return pa.table(cells)


def read_view(dataset: Dataset, shard: str, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
    with dataset.open(shard_file(shard)) as stream:
        return view_of(pq.ParquetFile(stream), view, columns)


def with_image_files(dataset: Dataset, shard: str, view: str, rows: pa.Table) -> Iterator[dict[str, Any]]:
    """Each of a view's rows as a dict, with the bytes of its file as `image`. Repeats share one object."""
    column = "image" if view in ("joint", "image") else "source_image"
    with dataset.open(shard_file(shard)) as stream:
        file = pq.ParquetFile(stream, read_dictionary=[f"{column}.bytes"])
        starts = np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])
        groups = np.searchsorted(starts, rows["row"].to_numpy(), side="right") - 1
        for group in dict.fromkeys(groups.tolist()):
            images = file.read_row_group(group, [column])[column].combine_chunks().field("bytes")
            files, indices = images.dictionary.to_pylist(), images.indices.to_pylist()
            for row in rows.take(np.flatnonzero(groups == group)).to_pylist():
                yield row | {"image": files[indices[row["row"] - starts[group]]]}


def open_image(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content)).convert("RGB")


class RowFilter(NamedTuple):
    """Shifts by name or family. None keeps all."""

    image_shifts: Collection[str] | None = None
    question_shifts: Collection[str] | None = None
    severities: Collection[int] | None = None
    answer_risk: bool | None = None

    def check(self, manifest: Manifest) -> None:
        families = {"image_shifts": ["corruption", "style"], "question_shifts": ["translation", "persona", "custom"]}
        for side, names in families.items():
            choices = list(dict.fromkeys([*manifest["shifts"][side], *names, NONE]))
            for name in set(getattr(self, side) or ()).difference(choices):
                raise unknown(f"{side[:-1].replace('_', ' ')} in this dataset:", name, choices)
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
