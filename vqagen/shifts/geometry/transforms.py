"""The pixel work. No draw depends on the strength, so one seed's severities differ only in degree."""

import cv2
import numpy as np
from numpy.random import Generator

from vqagen.core.codec import MAX_SIDE, Pixels

GREY = 128
_CELLS_A_SIDE = 10


def rotate(pixels: Pixels, degrees: float, rng: Generator) -> Pixels:
    """Either way round, on a canvas that grows to hold the corners."""
    height, width = pixels.shape[:2]
    angle = np.radians(degrees * rng.choice([-1, 1]))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    extent = np.abs(turn) @ (width, height)
    scale = min(1, MAX_SIDE / extent.max())
    canvas = np.ceil(extent * scale).clip(max=MAX_SIDE).astype(int)
    offset = (canvas - 1) / 2 - scale * turn @ ((width - 1) / 2, (height - 1) / 2)
    return cv2.warpAffine(pixels, np.column_stack([scale * turn, offset]), canvas.tolist(), borderValue=(GREY,) * 3)


def perspective(pixels: Pixels, loss: float, rng: Generator) -> Pixels:
    """As if one edge leant away, and so lost this share of its length."""
    height, width = pixels.shape[:2]
    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    first = rng.integers(4)
    second = (first + 1) % 4
    along_edge = corners[second] - corners[first]
    moved = corners.copy()
    moved[first] += loss / 2 * along_edge
    moved[second] -= loss / 2 * along_edge
    # OpenCV counts from a pixel's centre, half a pixel in from these corners.
    matrix = cv2.getPerspectiveTransform(corners - 0.5, moved - 0.5)
    return cv2.warpPerspective(pixels, matrix, (width, height), borderValue=(GREY,) * 3)


def shrink(pixels: Pixels, scale: float, rng: Generator) -> Pixels:
    """In the middle of its frame, so that what was on the left still is."""
    small = _scaled(pixels, scale, cv2.INTER_AREA)
    top, left = (np.subtract(pixels.shape, small.shape) // 2)[:2]
    framed = np.full(pixels.shape, GREY, np.uint8)
    framed[top : top + small.shape[0], left : left + small.shape[1]] = small
    return framed


def resample(pixels: Pixels, scale: float, rng: Generator) -> Pixels:
    """Down with no filter, which aliases, and smoothly up again. `pixelate` does the reverse."""
    height, width = pixels.shape[:2]
    return cv2.resize(_scaled(pixels, scale, cv2.INTER_NEAREST_EXACT), (width, height), interpolation=cv2.INTER_CUBIC)


def occlusion(pixels: Pixels, share: float, rng: Generator) -> Pixels:
    """Greys out this share of the cells of a grid."""
    tops, lefts = (np.linspace(0, side, _CELLS_A_SIDE + 1).astype(int) for side in pixels.shape[:2])
    cells = rng.permutation(_CELLS_A_SIDE**2)
    covered = pixels.copy()
    for cell in cells[: round(share * len(cells))]:
        row, column = divmod(cell, _CELLS_A_SIDE)
        covered[tops[row] : tops[row + 1], lefts[column] : lefts[column + 1]] = GREY
    return covered


def _scaled(pixels: Pixels, scale: float, interpolation: int) -> Pixels:
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    return cv2.resize(pixels, (width, height), interpolation=interpolation)
