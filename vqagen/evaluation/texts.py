"""Measures of many answers at once, from Arrow arrays of text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.metrics.keys import Metric, meaning

_CHUNK = 100_000


def in_python(texts: pa.Array | pa.ChunkedArray) -> Iterator[str]:
    for start in range(0, len(texts), _CHUNK):
        yield from texts[start : start + _CHUNK].to_pylist()


def meanings_of(texts: pa.Array | pa.ChunkedArray, metric: Metric) -> np.ndarray:
    """Equal for texts that the metric takes for the same."""
    return np.fromiter((hash(meaning(metric, text)) for text in in_python(texts)), np.int64, len(texts))


def words_of(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.count_substring_regex(texts, r"\S+"), np.int32)
