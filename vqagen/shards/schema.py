"""The columns of a shard, and the views of its rows."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from vqagen.records import NONE

# `datasets` decodes images only if the column has exactly this type and the schema names its feature.
IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
IMAGE_COLUMNS = ("image", "source_image")
VIEWS = ("joint", "image", "question", "clean")

_COLUMNS = {
    "id": pa.string(),
    "question_id": pa.string(),
    "image_id": pa.string(),
    "image": IMAGE,
    "source_image": IMAGE,
    "question": pa.string(),
    "source_question": pa.string(),
    "answer": pa.string(),
    "answers": pa.list_(pa.string()),
    "answer_type": pa.string(),
    "question_type": pa.string(),
    "metadata": pa.string(),
    "image_shift": pa.string(),
    "image_family": pa.string(),
    "question_shift": pa.string(),
    "question_family": pa.string(),
    "severity": pa.int32(),
    "answer_risk": pa.string(),
}
_FEATURES = {"info": {"features": {name: {"_type": "Image"} for name in IMAGE_COLUMNS}}}
SCHEMA = pa.schema(_COLUMNS, metadata={"huggingface": json.dumps(_FEATURES)})

Row = TypeVar("Row", bound=Mapping[str, Any])


def rows_in_view(rows: Iterable[Row], view: str) -> Iterator[Row]:
    """The first row of each distinct sample. `rows` must hold all the rows of each of its questions."""
    distinct_by = {"joint": ["id"], "image": ["image_shift", "severity"], "question": ["question_shift"], "clean": []}
    seen = set()
    for row in rows:
        sample = (row["question_id"], *(row[column] for column in distinct_by[view]))
        if sample not in seen and row.get(f"{view}_shift") != NONE:
            seen.add(sample)
            yield row
