"""The four views of a shard. Only the joint rows are stored; the others are those rows with a side put back.

A row's `relabelled_by` names the side whose shift changed its label, and never both. Putting that side back puts the
source's label back too, so that each view's label is true of its own image and question.
"""

import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from vqagen.core.errors import unknown
from vqagen.core.records import NONE
from vqagen.dataset.schema import ADDED_KEYS, SCHEMA, SHIFT_COLUMNS, TEXT_COLUMNS, VIEWS

_PUT_BACK = {"joint": (), "image": ("question",), "question": ("image",), "clean": ("image", "question")}
_DISTINCT_BY = {"image": ["image_shift", "severity"], "question": ["question_shift"], "clean": []}
_UNSHIFTED_CELLS: dict[str, dict[str, str | None]] = {
    "image": {"image_shift": NONE, "image_family": NONE, "severity": None, "answer_risk": None},
    "question": {"question_shift": NONE, "question_family": NONE},
}
_SOURCE_COLUMN = {"question": "source_question", "answer": "source_answer", "answers": "source_answers"}


def check_view(view: str) -> str:
    if view not in VIEWS:
        raise unknown("view", view, VIEWS)
    return view


def image_column(view: str) -> str:
    return "source_image" if "image" in _PUT_BACK[view] else "image"


def sample_columns(view: str) -> list[str]:
    """Rows that agree in these are one sample of the view, which is not the joint one."""
    return ["question_id", *_DISTINCT_BY[view]]


def view_of(file: pq.ParquetFile, view: str, columns: Iterable[str] = TEXT_COLUMNS) -> pa.Table:
    """The first row of each distinct sample, as the view sees it. `row` is its place in the shard."""
    names = {*columns, "question_id", *SHIFT_COLUMNS}
    names |= {_SOURCE_COLUMN[name] for name in names & _SOURCE_COLUMN.keys()}
    table = _read(file, [name for name in SCHEMA.names if name in names])
    if view == "joint":
        return table
    table = _first_of_each_sample(table, view)
    cells = dict(zip(table.column_names, table.columns, strict=True))
    if "question" in _PUT_BACK[view] and "question" in cells:
        cells["question"] = table["source_question"]
    if view == "clean":
        cells["id"] = cells["question_id"]
    cells |= _labels(table, _PUT_BACK[view])
    for side in _PUT_BACK[view]:
        if "metadata" in cells:
            notes = zip(cells["metadata"].to_pylist(), table[f"{side}_shift"].to_pylist(), strict=True)
            own = [text if shift == NONE else without_keys(text, ADDED_KEYS[side]) for text, shift in notes]
            cells["metadata"] = pa.array(own, pa.string())
        for name, value in _UNSHIFTED_CELLS[side].items():
            cells[name] = pa.repeat(pa.scalar(value, SCHEMA.field(name).type), len(table))
    return pa.table(cells)


def _read(file: pq.ParquetFile, names: list[str]) -> pa.Table:
    """Format version 1 is read as if it had the later columns. None of its shifts changes a label."""
    present = set(file.schema_arrow.names)
    stand_ins = {"source_answer": "answer", "source_answers": "answers"}
    stored_as = {name: name if name in present else stand_ins.get(name) for name in names}
    stored = file.read(sorted(set(filter(None, stored_as.values()))))
    cells = {
        name: stored[column] if column else pa.nulls(len(stored), SCHEMA.field(name).type)
        for name, column in stored_as.items()
    }
    return pa.table(cells | {"row": np.arange(len(stored))})


def _first_of_each_sample(table: pa.Table, view: str) -> pa.Table:
    shifted = table if view == "clean" else table.filter(pc.field(f"{view}_shift") != NONE)
    samples = shifted.group_by(sample_columns(view), use_threads=False)
    return table.take(np.sort(samples.aggregate([("row", "min")])["row_min"].to_numpy()))


def without_keys(metadata: str | None, keys: tuple[str, ...]) -> str | None:
    if metadata is None or not any(key in metadata for key in keys):
        return metadata
    own = {key: value for key, value in json.loads(metadata).items() if key not in keys}
    return json.dumps(own) if own else None


def _labels(table: pa.Table, put_back: tuple[str, ...]) -> dict[str, pa.Array]:
    is_undone = pc.is_in(table["relabelled_by"], pa.array(put_back))
    if not pc.any(is_undone).as_py():
        return {}
    cells = {"relabelled_by": pc.if_else(is_undone, pa.scalar(None, pa.string()), table["relabelled_by"])}
    for name in {"answer", "answers"}.intersection(table.column_names):
        cells[name] = pc.if_else(is_undone, table[_SOURCE_COLUMN[name]], table[name])
    return cells
