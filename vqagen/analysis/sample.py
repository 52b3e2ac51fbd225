"""A seeded sample of a dataset, as features."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.analysis.features import Extractor
from vqagen.analysis.syntax import syntactic_features
from vqagen.core.progress import track
from vqagen.dataset.corpus import Corpus, of_questions
from vqagen.dataset.schema import Row

KINDS = ("image_high", "image_low", "question_semantic", "question_syntactic")
_ROWS_AT_ONCE = 64


class Sample:
    """`shifted` has each kind of feature for each of `rows`, and `clean` has it for the row's counterpart."""

    def __init__(self, corpus: Corpus, size: int, seed: int, extractors: dict[str, Extractor]) -> None:
        self.corpus, self.view = corpus, "joint" if "joint" in corpus.views else "clean"
        self._chosen = corpus.sampled_rows(self.view, size, seed)
        self.rows: list[Row] = []
        found: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
        on_images = {prefix: extractors[prefix] for prefix in ("image", "inception") if prefix in extractors}
        pairs = track(self._pairs(), "features", sum(map(len, self._chosen.values())), "rows")
        while chunk := list(islice(pairs, _ROWS_AT_ONCE)):
            self.rows += [row | {"image": None} for row, _ in chunk]
            files = {"shifted": [row["image"] for row, _ in chunk], "clean": [clean for _, clean in chunk]}
            for side, prefix in ((side, prefix) for side in files for prefix in on_images):
                for features in on_images[prefix](files[side]):
                    for name, vector in features.items():
                        found[side, f"{prefix}_{name}"].append(vector)
        for side, column in (("shifted", "question"), ("clean", "source_question")):
            texts = [row[column] for row in self.rows]
            found[side, "question_syntactic"] = list(syntactic_features(texts))
            if "text" in extractors:
                vectors = extractors["text"]([text.encode() for text in texts])
                found[side, "question_semantic"] = [features["semantic"] for features in vectors]
        self.shifted, self.clean = (
            {kind: np.array(vectors) for (of, kind), vectors in found.items() if of == side}
            for side in ("shifted", "clean")
        )

    def _pairs(self) -> Iterator[tuple[Row, bytes]]:
        for part, rows in self._chosen.items():
            yield from self.corpus.with_both_images(part, self.view, rows)

    def column(self, name: str) -> np.ndarray:
        return np.array([str(row[name]) for row in self.rows])

    def distinct(self, *columns: str) -> np.ndarray:
        """The first row for each value of these columns."""
        firsts: dict[tuple[Any, ...], int] = {}
        for at, row in enumerate(self.rows):
            firsts.setdefault(tuple(row[column] for column in columns), at)
        return np.array(list(firsts.values()))

    def all_rewrites(self) -> list[Row]:
        """Of the sampled questions, whether or not their rows were sampled."""
        columns = ["question_id", "question", "question_shift", "question_family"]
        tables = [
            of_questions(self.corpus.rows(part, "question", columns), set(rows["question_id"].to_pylist()))
            for part, rows in self._chosen.items()
        ]
        rewordings = pa.concat_tables(tables).filter(pc.field("relabelled_by").is_null())
        return rewordings.select(columns).to_pylist()
