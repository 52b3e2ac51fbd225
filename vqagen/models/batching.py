"""Batches of token sequences."""

from collections.abc import Iterator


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
