"""Shuffling more rows than memory holds, for `vqagen.load` and for `vqagen train`.

An epoch takes the parts in an order of its own, holds a block of their rows at a time, and shuffles within the block.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")


class Shuffle(NamedTuple):
    seed: int
    epoch: int

    def of(self, items: Sequence[T], *which: int) -> list[T]:
        """`which` tells this shuffle from the epoch's others, such as by where its block starts."""
        order = np.random.default_rng([self.seed, self.epoch, *which]).permutation(len(items))
        return [items[at] for at in order]


def in_blocks(items: Iterable[T], size_of: Callable[[T], int], limit: int) -> Iterator[list[T]]:
    """Runs of items whose sizes add up to at most `limit`. A larger item is a block of its own."""
    block: list[T] = []
    size = 0
    for item in items:
        if block and size + size_of(item) > limit:
            yield block
            block, size = [], 0
        block.append(item)
        size += size_of(item)
    if block:
        yield block
