"""Unbiased squared MMD with a Gaussian kernel, and its permutation test."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist

from vqagen.analysis.report import Tested

PERMUTATIONS = 499
_BLOCK, _BANDWIDTH_ROWS = 1000, 1000


def median_distance(features: np.ndarray) -> float | None:
    """Among distinct rows. None if there are not two."""
    distinct = np.unique(features[:: 1 + len(features) // _BANDWIDTH_ROWS], axis=0)
    return float(np.median(pdist(distinct))) if len(distinct) > 1 else None


def _kernel(some: np.ndarray, others: np.ndarray, bandwidth: float) -> np.ndarray:
    squared = np.square(some).sum(1)[:, None] + np.square(others).sum(1) - 2 * some @ others.T
    return np.exp(-np.maximum(squared, 0) / (2 * bandwidth**2))


def _times(block: Callable[[slice], np.ndarray], columns: np.ndarray) -> np.ndarray:
    """A square matrix, made a block of rows at a time, times `columns`."""
    starts = range(0, len(columns), _BLOCK)
    return np.vstack([block(slice(start, start + _BLOCK)) @ columns for start in starts]).astype(np.float64)


def _tested(statistics: np.ndarray) -> Tested:
    """The first is the observed one."""
    return {"mmd": float(statistics[0]), "p": float(np.mean(statistics >= statistics[0] - 1e-9))}


def paired_mmd(
    clean: np.ndarray, shifted: np.ndarray, photo: np.ndarray, bandwidth: float, seed: int = 0
) -> Tested | None:
    """Row n of `shifted` was made from row n of `clean`.

    Rows of one photo are not independent, so only rows of different photos are compared, and a permutation
    exchanges clean and shifted for all of a photo's rows at once.
    """
    _, photo, sizes = np.unique(photo, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    centre = clean.mean(0)
    x, y = ((features - centre).astype(np.float32) for features in (clean, shifted))

    def block(rows: slice) -> np.ndarray:
        within = _kernel(x[rows], x, bandwidth) + _kernel(y[rows], y, bandwidth)
        across = _kernel(x[rows], y, bandwidth) + _kernel(y[rows], x, bandwidth)
        return (within - across) * (photo[rows, None] != photo)

    signs = np.random.default_rng(seed).choice(np.array([-1, 1], np.float32), (len(sizes), 1 + PERMUTATIONS))
    signs[:, 0] = 1
    pairs = len(photo) ** 2 - np.square(sizes).sum()
    return _tested((signs[photo] * _times(block, signs[photo])).sum(0) / pairs)


def two_sample_mmd(first: np.ndarray, second: np.ndarray, bandwidth: float, seed: int = 0) -> Tested | None:
    """For two independent samples."""
    m, n = len(first), len(second)
    if min(m, n) < 2:
        return None
    pooled, rng = (np.vstack([first, second]) - first.mean(0)).astype(np.float32), np.random.default_rng(seed)
    numbers = np.arange(m + n)
    in_first = np.column_stack([numbers < m, *(rng.permutation(numbers) < m for _ in range(PERMUTATIONS))])

    def block(rows: slice) -> np.ndarray:
        return _kernel(pooled[rows], pooled, bandwidth) * (numbers[rows, None] != numbers)

    sums = _times(block, np.column_stack([in_first, np.ones(m + n)]).astype(np.float32))
    to_first, to_second = sums[:, :-1], sums[:, -1:] - sums[:, :-1]
    within = (to_first * in_first).sum(0) / (m * (m - 1)) + (to_second * ~in_first).sum(0) / (n * (n - 1))
    return _tested(within - 2 * (to_second * in_first).sum(0) / (m * n))
