"""Blurs."""

from functools import cache

import cv2
import numpy as np

from vqagen.core.codec import Pixels
from vqagen.shifts.corruption.primitives import (
    TRUNCATE,
    compiled,
    enlarge,
    random_words,
    smooth,
    streak,
    weighted_shifts,
    zoomed_sizes,
)


def gaussian(image: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    return smooth(image, sigma, TRUNCATE)


def motion(image: Pixels, length: tuple[int, int], rng: np.random.Generator) -> Pixels:
    return streak(image, length, rng.uniform(-45, 45))


@cache
def _disc_steps(radius: int, softness: float) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
    """Where the soft disc's weight changes along each row. Applied to running sums, few taps replace it."""
    reach = max(radius, 8)
    ys, xs = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    disc = (ys**2 + xs**2 <= radius**2).astype(np.float64)
    # As in the reference, a disc that touches its frame is reflected there and sums to a little over 1.
    window = 3 if radius <= 8 else 5
    kernel = cv2.GaussianBlur(disc / disc.sum(), (window, window), softness)
    steps = -np.diff(np.pad(kernel, ((0, 0), (1, 1))), axis=1)
    rows, columns = np.nonzero(np.abs(steps) > 1e-12)
    return reach, rows.copy(), columns * 3, steps[rows, columns].astype(np.float32)


@compiled
def _running_sums(rows: np.ndarray) -> np.ndarray:
    sums = np.empty((rows.shape[0], rows.shape[1] + 3), np.float32)
    for y in range(rows.shape[0]):
        line, target = rows[y], sums[y]
        target[:3] = 0
        red = green = blue = np.int32(0)
        for x in range(0, len(line), 3):
            # Centring on mid-grey keeps the sums small enough for single precision.
            red += np.int32(line[x]) - 128
            green += np.int32(line[x + 1]) - 128
            blue += np.int32(line[x + 2]) - 128
            target[x + 3], target[x + 4], target[x + 5] = red, green, blue
    return sums


def defocus(image: Pixels, disc: tuple[int, float], rng: np.random.Generator) -> Pixels:
    reach, rows, columns, weights = _disc_steps(*disc)
    padded = cv2.copyMakeBorder(image, reach, reach, reach, reach, cv2.BORDER_REFLECT_101)
    mid_grey = 128 * float(weights.astype(np.float64) @ columns) / 3
    out = np.empty((len(image), image[0].size), np.uint8)
    weighted_shifts(_running_sums(padded.reshape(len(padded), -1)), rows, columns, weights, mid_grey, out)
    return out.reshape(image.shape)


@compiled
def _scatter(packed: np.ndarray, reach: int, words: np.ndarray) -> None:
    """ImageNet-C means to swap each pixel with a neighbour but copies the neighbour, and so does this."""
    height, width = packed.shape
    pixels, sources = packed.ravel(), np.empty(width, np.uint32)
    for y in range(height - reach, reach, -1):
        # Choosing a whole row's neighbours first lets the compiler vectorise that.
        row_words, corner = words[y], (y - reach) * width - reach
        for x in range(width):
            choice = np.int32(row_words[x]) * 2 * reach
            down, across = choice >> 16, ((choice & 0xFFFF) * 2 * reach) >> 16
            sources[x] = corner + down * width + x + across
        row = packed[y]
        for x in range(width - reach, reach, -1):
            row[np.uint32(x)] = pixels[sources[np.uint32(x)]]


def glass(image: Pixels, parameters: tuple[float, int, int], rng: np.random.Generator) -> Pixels:
    sigma, reach, passes = parameters
    four_bytes = cv2.cvtColor(smooth(image, sigma, TRUNCATE), cv2.COLOR_RGB2RGBA)
    packed = four_bytes.view(np.uint32).reshape(image.shape[:2])
    for _ in range(passes):
        _scatter(packed, reach, random_words(packed.size, rng).reshape(packed.shape))
    return smooth(cv2.cvtColor(four_bytes, cv2.COLOR_RGBA2RGB), sigma, TRUNCATE)


@compiled
def _add_to(total: np.ndarray, layer: np.ndarray) -> None:
    for at in range(len(total)):
        total[at] += layer[at]


@compiled
def _divided(total: np.ndarray, count: int) -> np.ndarray:
    """Rounded down. The half keeps an exact multiple from falling just short."""
    out, share = np.empty(len(total), np.uint8), np.float32(1 / count)
    for at in range(len(total)):
        out[at] = np.int32((np.float32(total[at]) + np.float32(0.5)) * share)
    return out


def zoom(image: Pixels, factor_range: tuple[float, float], rng: np.random.Generator) -> Pixels:
    # Rounding lets np.arange include the end of some ranges; the benchmark has those extra layers.
    factors = np.arange(1, *factor_range)
    total = np.multiply(image, 2, dtype=np.uint16)
    for factor in factors[1:]:
        (height, width), size = zoomed_sizes(image.shape, float(factor))
        top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
        _add_to(total.ravel(), enlarge(image[top : top + height, left : left + width], size, image.shape).ravel())
    return _divided(total.ravel(), len(factors) + 1).reshape(image.shape)
