"""Batches of token sequences."""

from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def batches_by_length(encoded: list[list[int]], most_tokens: int) -> Iterator[list[int]]:
    """Positions in `encoded`, grouped by length so that little is padding."""
    batch: list[int] = []
    for position in sorted(range(len(encoded)), key=lambda position: len(encoded[position])):
        if batch and (len(batch) + 1) * len(encoded[position]) > most_tokens:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


def halving_if_memory_runs_out(run: Callable[[list[T]], list[R]], batch: list[T]) -> list[R]:
    """Cards differ, and a build's models share one."""
    import torch

    try:
        return run(batch)
    except torch.OutOfMemoryError:
        if len(batch) == 1:
            raise
    # Outside the handler, whose traceback holds the failed batch's tensors.
    half = len(batch) // 2
    return halving_if_memory_runs_out(run, batch[:half]) + halving_if_memory_runs_out(run, batch[half:])
