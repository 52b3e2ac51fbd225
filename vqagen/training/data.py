"""Training rows, in an order that depends only on the seed and the step."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from vqagen.core.errors import InputError
from vqagen.core.metrics.accuracy import answer_key
from vqagen.core.metrics.posing import letter_of
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.schema import POSED_COLUMNS, posed_row
from vqagen.dataset.shuffle import Shuffle, in_blocks


class Example(NamedTuple):
    image: bytes
    question: str
    credit: dict[str, float]
    """What each of the annotators' answers would score."""
    answer: str
    letter: str | None
    """Of the right option, if the question has options."""


class _Block(NamedTuple):
    """The parts whose rows are in memory."""

    parts: list[str]
    examples: list[Example]


class _Stretch(NamedTuple):
    """The positions in the endless order of rows that one block fills, in one epoch."""

    positions: range
    examples: list[Example]

    def example_at(self, position: int) -> Example:
        # A source's unreadable photos leave its block short, and others take their turns.
        return self.examples[(position - self.positions.start) % len(self.examples)]


class TrainingSet:
    def __init__(self, corpus: Corpus, views: list[str], seed: int, block_bytes: int) -> None:
        self.corpus, self._views, self._seed, self._block_bytes = corpus, views, seed, block_bytes
        self.sizes, self._answers = Counter[str](), Counter[str]()
        questions: dict[str, None] = {}
        for part in corpus.parts:
            for view in views:
                rows = corpus.rows(part, view, [*POSED_COLUMNS, "answer"])
                rows = rows.filter(rows["answer"].is_valid())
                self.sizes[part] += len(rows)
                self._answers.update(
                    {item["values"]: item["counts"] for item in rows["answer"].value_counts().to_pylist()}
                )
                questions.update(dict.fromkeys(_texts(rows)))
        self.questions, self.sizes = list(questions), +self.sizes
        if not self.sizes:
            raise InputError(f"{corpus.name} has no such rows with answers. Check --split, --view and the shifts.")
        self._block = _Block([], [])
        self._stretch = _Stretch(range(0), [])

    def __len__(self) -> int:
        return self.sizes.total()

    @property
    def answer_count(self) -> int:
        return len(self._answers)

    def commonest_answers(self, count: int) -> list[str]:
        return sorted(self._answers, key=lambda answer: (-self._answers[answer], answer))[:count]

    def batch(self, step: int, size: int, rank: int = 0, ranks: int = 1) -> list[Example]:
        """`size` rows for each rank."""
        examples = []
        for position in _positions(step, size, rank, ranks):
            if position not in self._stretch.positions:
                self._move_to(position)
            examples.append(self._stretch.example_at(position))
        return examples

    def batch_in_hand(self, step: int, size: int, rank: int, ranks: int) -> list[Example] | None:
        """For looking ahead. None if it would replace the block, from which this step may still draw."""
        positions, held = _positions(step, size, rank, ranks), self._stretch.positions
        return self.batch(step, size, rank, ranks) if positions[0] in held and positions[-1] in held else None

    def some(self, count: int) -> list[Example]:
        """Drawn with torch's generator from the block in hand."""
        examples = self._block.examples
        return [examples[number] for number in torch.randperm(len(examples))[:count].tolist()]

    def _move_to(self, position: int) -> None:
        epoch = position // len(self)
        shuffle, start = Shuffle(self._seed, epoch), epoch * len(self)
        for parts in in_blocks(shuffle.of(list(self.sizes)), self.corpus.stored_bytes, self._block_bytes):
            end = start + sum(self.sizes[part] for part in parts)
            if position < end:
                break
            start = end
        if self._block.parts != sorted(parts):
            # Let go of the last block first, so that only one is in memory.
            self._block, self._stretch = _Block([], []), _Stretch(range(0), [])
            self._block = self._read(sorted(parts))
        self._stretch = _Stretch(range(start, end), shuffle.of(self._block.examples, start))

    def _read(self, parts: list[str]) -> _Block:
        examples = []
        credit_of = cache(_credit)
        for part, view in product(parts, self._views):
            rows = self.corpus.rows(part, view, ["image_id", *POSED_COLUMNS, "answer", "answers"])
            for row in self.corpus.with_images(part, view, rows.filter(rows["answer"].is_valid())):
                credit = credit_of(self.corpus.scoring.metric, row["answer"], tuple(row["answers"]))
                letter = letter_of(row["answer"], row["choices"]) if row["choices"] else None
                examples.append(Example(row["image"], posed_row(row), credit, row["answer"], letter))
        if not examples:
            raise InputError(f"No photo of {', '.join(parts)} can be read.")
        return _Block(parts, examples)


def _positions(step: int, size: int, rank: int, ranks: int) -> range:
    first = (step * ranks + rank) * size
    return range(first, first + size)


def _texts(rows: pa.Table) -> Iterable[str]:
    if rows["choices"].null_count == rows["context"].null_count == len(rows):
        return rows["question"].unique().to_pylist()
    return map(posed_row, rows.select(POSED_COLUMNS).to_pylist())


def _credit(metric: str, answer: str, answers: tuple[str, ...]) -> dict[str, float]:
    """Only the vqa metric takes answers for votes. To the others, each is right."""
    if metric != "vqa":
        return dict.fromkeys([answer, *answers], 1.0)
    key = answer_key(answers, "official", answer)
    return {text: key.score(text) for text in {answer, *answers}}


def soft_targets(examples: list[Example], places: dict[str, int]) -> Tensor:
    targets = np.zeros((len(examples), len(places)), np.float32)
    for row, example in zip(targets, examples, strict=True):
        for answer, credit in example.credit.items():
            if answer in places:
                row[places[answer]] = credit
    return torch.from_numpy(targets)
