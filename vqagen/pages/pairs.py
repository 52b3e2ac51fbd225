"""The report's sample of clean and shifted pairs, and how many rows of the dataset each choice of filters has."""

import random
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vqagen.core.records import NONE
from vqagen.dataset.built import Built
from vqagen.dataset.schema import Row
from vqagen.pages.exhibits import shown
from vqagen.pages.gallery import Gallery

RANDOM_PAIRS, FURTHER_PAIRS = 44, 24
FILTERS = ("image_family", "image_shift", "question_family", "question_shift", "answer_risk")

Kind = tuple[str, ...]
"""A row's value for each of the filters."""


class _Place(NamedTuple):
    part: str
    at: int


class Pairs(NamedTuple):
    rows: list[Row]
    counts: list[dict[str, str | int]]
    """For each kind in the dataset, its values and its number of `rows`."""
    choices: dict[str, list[str]]
    """Those of each filter that has several."""


def _kind(row: Row) -> Kind:
    return tuple(row[column] or NONE for column in FILTERS)


def _census(corpus: Built, seed: int) -> tuple[Counter[Kind], dict[Kind, _Place]]:
    """The number of rows of each kind, and one of them, taken at random."""
    counts, examples, rng = Counter[Kind](), dict[Kind, _Place](), np.random.default_rng(seed)
    for part in corpus.parts:
        rows = corpus.rows(part, "joint", []).select(FILTERS)
        order = rng.permutation(len(rows))
        shuffled = rows.take(order).append_column("at", pa.array(order))
        groups = shuffled.group_by(FILTERS, use_threads=False).aggregate([("at", "first"), ("at", "count")])
        for group in groups.to_pylist():
            counts[kind := _kind(group)] += group["at_count"]
            if rng.random() < group["at_count"] / counts[kind]:
                examples[kind] = _Place(part, group["at_first"])
    return counts, examples


def _for_what_is_missing(sample: list[Row], examples: dict[Kind, _Place], seed: int) -> list[_Place]:
    """Few rows that bring in the shifts and risks that the random sample lacks."""
    seen = {value for row in sample for value in enumerate(_kind(row))}
    kinds, further = random.Random(seed).sample(list(examples), len(examples)), list[_Place]()
    while len(further) < FURTHER_PAIRS:
        kind = max(kinds, key=lambda kind: len(set(enumerate(kind)) - seen))
        if seen.issuperset(enumerate(kind)):
            break
        seen.update(enumerate(kind))
        further.append(examples[kind])
    return further


def pairs(corpus: Built, gallery: Gallery, seed: int) -> Pairs:
    counts, examples = _census(corpus, seed)
    chosen = corpus.sampled_rows("joint", RANDOM_PAIRS, seed)
    rows = [row for part, sampled in chosen.items() for row in shown(corpus, gallery, part, "joint", sampled)]
    for part, at in _for_what_is_missing(rows, examples, seed):
        rows += shown(corpus, gallery, part, "joint", corpus.rows(part, "joint")[at : at + 1])
    random.Random(seed).shuffle(rows)
    choices = {column: sorted({kind[at] for kind in counts}) for at, column in enumerate(FILTERS)}
    return Pairs(
        rows=rows,
        counts=[{**dict(zip(FILTERS, kind, strict=True)), "rows": count} for kind, count in counts.items()],
        choices={column: names for column, names in choices.items() if len(names) > 1},
    )
