"""The columns of a shard, and the ids of its rows."""

import json
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from vqagen.core.metrics.posing import posed, rotated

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
    "source_answer": pa.string(),
    "source_answers": pa.list_(pa.string()),
    "choices": pa.list_(pa.string()),
    "context": pa.string(),
    "answer_type": pa.string(),
    "question_type": pa.string(),
    "metadata": pa.string(),
    "image_shift": pa.string(),
    "image_family": pa.string(),
    "question_shift": pa.string(),
    "question_family": pa.string(),
    "severity": pa.int32(),
    "answer_risk": pa.string(),
    "relabelled_by": pa.string(),
}
_FEATURES = {"info": {"features": {name: {"_type": "Image"} for name in IMAGE_COLUMNS}}}
SCHEMA = pa.schema(_COLUMNS, metadata={"huggingface": json.dumps(_FEATURES)})


TEXT_COLUMNS = [name for name in SCHEMA.names if name not in IMAGE_COLUMNS]
SHIFT_COLUMNS = [
    "image_shift",
    "image_family",
    "question_shift",
    "question_family",
    "severity",
    "answer_risk",
    "relabelled_by",
]
ADDED_IN_VERSION_2 = ("source_answer", "source_answers", "choices", "context", "relabelled_by")
PIVOT_KEY, MADE_FROM_KEY, NEGATED_KEY = "translation_pivot", "made_from_questions", "negated_questions"
REMOVED_KEY = "removed_objects"
# What each side's shift may add to a row's metadata.
ADDED_KEYS = {"question": (PIVOT_KEY, MADE_FROM_KEY, NEGATED_KEY), "image": (REMOVED_KEY,)}
NOT_REWRITTEN_KEY = "not_rewritten"
# Where a row stood in its shard before any was excluded.
PLACE = "place"
POSED_COLUMNS = ["question", "choices", "context"]

Row = dict[str, Any]
"""By column. An image is the bytes of its file."""


def posed_row(row: Row, rotation: int = 0) -> str:
    """The text that a model is given, from the row's `POSED_COLUMNS`."""
    return posed(row["question"], row["choices"] and rotated(row["choices"], rotation), row["context"])


def schema_of(format_version: int) -> pa.Schema:
    """A build keeps the version that it began with, since `datasets` cannot open shards that differ in columns."""
    absent = ADDED_IN_VERSION_2 if format_version == 1 else ()
    return pa.schema([field for field in SCHEMA if field.name not in absent], SCHEMA.metadata)


def dotless(identifier: str) -> str:
    """Safe as a file name, and as a tar key, which ends at the first dot."""
    return quote(identifier, safe="").replace(".", "%2E")


def integer_id(view: str, shard_number: int, row: Any) -> Any:
    """For formats whose ids are integers. It is far from any VQA id, and exact as a double."""
    return (VIEWS.index(view) + 1) * 10**15 + shard_number * 10**8 + row
