"""Shuffling more rows than memory holds, for `vqagen.load` and for `vqagen train`.

An epoch takes the parts in an order of its own, and mixes the rows in hand: as they stream past, or a block at a time
where a run must be able to start at any step. Users' seeds depend on these exact draws.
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
        return [items[at] for at in self._generator(which).permutation(len(items))]

    def streamed(self, items: Iterable[T], most_held: int, *which: int) -> Iterator[T]:
        """Each new item takes the place of a random one of those held."""
        generator = self._generator(which)
        held: list[T] = []
        for item in items:
            if len(held) < most_held:
                held.append(item)
            else:
                place = generator.integers(most_held)
                yield held[place]
                held[place] = item
        yield from (held[place] for place in generator.permutation(len(held)))

    def _generator(self, which: tuple[int, ...]) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.epoch, *which])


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
