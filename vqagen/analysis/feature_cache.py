"""Features that have been computed before, by a digest of the model and its input."""

import sqlite3
from collections.abc import Iterable, Mapping

import numpy as np
import safetensors.numpy

from vqagen.core.paths import cache_folder

Features = dict[str, np.ndarray]


class FeatureCache:
    def __init__(self) -> None:
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(cache_folder() / "features-1.sqlite", timeout=60)
        self._db.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")

    def find(self, keys: Iterable[bytes]) -> dict[bytes, Features]:
        query = "SELECT value FROM features WHERE key = ?"
        return {key: safetensors.numpy.load(value) for key in keys for (value,) in self._db.execute(query, [key])}

    def add(self, found: Mapping[bytes, Features]) -> None:
        rows = [(key, safetensors.numpy.save(features)) for key, features in found.items()]
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)

    def close(self) -> None:
        self._db.close()
