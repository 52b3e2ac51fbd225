"""Training rows, in an order that depends only on the seed and the step.

A dataset can be far larger than memory. So each epoch deals its parts into blocks, and shuffles within each block.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqagen.core.accuracy import answer_key
from vqagen.core.errors import InputError
from vqagen.dataset.corpus import Corpus


class Example(NamedTuple):
    image: bytes
    question: str
    credit: dict[str, float]
    """What each of the annotators' answers would score."""


class TrainingSet:
    def __init__(self, corpus: Corpus, views: list[str], seed: int, block_bytes: int) -> None:
        self.corpus, self._views, self._seed, self._block_bytes = corpus, views, seed, block_bytes
        self.sizes, self._answers = Counter[str](), Counter[str]()
        questions: dict[str, None] = {}
        for part in corpus.parts:
            for view in views:
                rows = corpus.rows(part, view, ["question", "answer"])
                rows = rows.filter(rows["answer"].is_valid())
                self.sizes[part] += len(rows)
                self._answers.update(
                    {item["values"]: item["counts"] for item in rows["answer"].value_counts().to_pylist()}
                )
                questions.update(dict.fromkeys(rows["question"].unique().to_pylist()))
        self.questions, self.sizes = list(questions), +self.sizes
        if not self.sizes:
            raise InputError(f"{corpus.name} has no such rows with answers. Check --split, --view and the shifts.")
        self._loaded: tuple[list[str], list[Example]] = [], []
        self._turn: tuple[int, int, np.ndarray] = 0, 0, np.zeros(0, int)

    def __len__(self) -> int:
        return self.sizes.total()

    def commonest_answers(self, count: int) -> list[str]:
        return sorted(self._answers, key=lambda answer: (-self._answers[answer], answer))[:count]

    def _blocks(self, epoch: int) -> Iterator[list[str]]:
        parts, block, size = list(self.sizes), list[str](), 0
        for number in np.random.default_rng([self._seed, epoch]).permutation(len(parts)):
            if block and size + self.corpus.stored_bytes(parts[number]) > self._block_bytes:
                yield sorted(block)
                block, size = [], 0
            block.append(parts[number])
            size += self.corpus.stored_bytes(parts[number])
        yield sorted(block)

    def _load(self, block: list[str]) -> None:
        if self._loaded[0] == block:
            return
        self._loaded = [], []
        examples = []
        for part in block:
            credits: dict[str, dict[str, float]] = {}
            for view in self._views:
                rows = self.corpus.rows(part, view, ["image_id", "question", "answer", "answers"])
                for row in self.corpus.with_images(part, view, rows.filter(rows["answer"].is_valid())):
                    if row["question_id"] not in credits:
                        key = answer_key(row["answers"], "official", row["answer"])
                        credits[row["question_id"]] = {
                            text: key.score(text) for text in {row["answer"], *row["answers"]}
                        }
                    examples.append(Example(row["image"], row["question"], credits[row["question_id"]]))
        if not examples:
            raise InputError(f"No photo of {', '.join(block)} can be read.")
        self._loaded = block, examples

    def _example_at(self, position: int) -> Example:
        if not self._turn[0] <= position < self._turn[1]:
            epoch, start = position // len(self), position - position % len(self)
            for block in self._blocks(epoch):
                if position < (end := start + sum(self.sizes[part] for part in block)):
                    break
                start = end
            self._load(block)
            self._turn = start, end, np.random.default_rng([self._seed, epoch, start]).permutation(len(self._loaded[1]))
        start, _, order = self._turn
        # A source's unreadable photos leave its block short, and others take their turns.
        return self._loaded[1][order[(position - start) % len(order)]]

    def batch(self, step: int, size: int, rank: int = 0, ranks: int = 1) -> list[Example]:
        """`size` rows for each rank."""
        first = (step * ranks + rank) * size
        return [self._example_at(position) for position in range(first, first + size)]

    def some(self, count: int) -> list[Example]:
        """Drawn with torch's generator from the block in hand."""
        return [self._loaded[1][number] for number in torch.randperm(len(self._loaded[1]))[:count].tolist()]


def soft_targets(examples: list[Example], places: dict[str, int]) -> Tensor:
    targets = np.zeros((len(examples), len(places)), np.float32)
    for row, example in zip(targets, examples, strict=True):
        for answer, credit in example.credit.items():
            if answer in places:
                row[places[answer]] = credit
    return torch.from_numpy(targets)
