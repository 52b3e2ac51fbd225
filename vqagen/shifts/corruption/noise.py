"""Pixel noise. Each kind is a table of output levels, by input level and quantile, drawn from at random."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, pdtr

from vqagen.core.codec import Pixels
from vqagen.shifts.corruption.primitives import compiled, random_words

_QUANTILE_BITS = 12
_CHUNK = 2048
_QUANTILES = (np.arange(1 << _QUANTILE_BITS) + 0.5) / (1 << _QUANTILE_BITS)
_LEVELS = np.arange(256.0)[:, None]


@compiled
def _look_up(values: np.ndarray, words: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(len(values), np.uint8)
    levels, places = table.ravel(), np.empty(_CHUNK, np.uint32)
    # In two passes, of which the compiler can vectorise the first.
    for start in range(0, len(values), _CHUNK):
        some_values, some_words, target = values[start : start + _CHUNK], words[start:], out[start:]
        for at in range(len(some_values)):
            places[at] = (some_values[at] << _QUANTILE_BITS) | (some_words[at] >> (16 - _QUANTILE_BITS))
        for at in range(len(some_values)):
            target[at] = levels[places[at]]
    return out


def _draw(image: Pixels, table: NDArray[np.uint8], rng: np.random.Generator) -> Pixels:
    return _look_up(image.ravel(), random_words(image.size, rng), table).reshape(image.shape)


def _levels(values: np.ndarray) -> NDArray[np.uint8]:
    return np.clip(values, 0, 255).astype(np.uint8)


@cache
def _normal_table(deviation: float, relative: bool) -> NDArray[np.uint8]:
    return _levels(_LEVELS + (_LEVELS if relative else 255) * deviation * ndtri(_QUANTILES))


@cache
def _poisson_table(photons: int) -> NDArray[np.uint8]:
    cumulative = pdtr(np.arange(photons), _LEVELS / 255 * photons)
    return _levels(np.stack([np.searchsorted(row, _QUANTILES) for row in cumulative]) / photons * 255)


@cache
def _salt_and_pepper_table(share: float) -> NDArray[np.uint8]:
    return _levels(np.where(share / 2 > _QUANTILES, 0, np.where(1 - share / 2 < _QUANTILES, 255, _LEVELS)))


def gaussian(image: Pixels, deviation: float, rng: np.random.Generator) -> Pixels:
    return _draw(image, _normal_table(deviation, relative=False), rng)


def speckle(image: Pixels, deviation: float, rng: np.random.Generator) -> Pixels:
    return _draw(image, _normal_table(deviation, relative=True), rng)


def shot(image: Pixels, photons: int, rng: np.random.Generator) -> Pixels:
    return _draw(image, _poisson_table(photons), rng)


def impulse(image: Pixels, share: float, rng: np.random.Generator) -> Pixels:
    return _draw(image, _salt_and_pepper_table(share), rng)
