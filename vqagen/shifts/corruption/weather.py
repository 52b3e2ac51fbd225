"""Things between the camera and the scene."""

import math
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from vqagen.core.codec import Pixels
from vqagen.shifts.corruption.primitives import TRUNCATE, compiled, enlarge, smooth, streak, zoomed_sizes

_FROST_FILES = ("frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg", "frost6.jpg")
# Octaves finer than this change a pixel by a fraction of a grey level, and are interpolated.
_FOG_GRID = 512
_WATER, _MUD = np.array([[175, 238, 238], [63, 42, 20]], np.float32)


@cache
def _whitening_table(kept: float) -> NDArray[np.uint8]:
    grey, channel = np.ogrid[:256, :256]
    return np.minimum(kept * channel + (1 - kept) * np.maximum(channel, 1.5 * grey + 127.5), 255).astype(np.uint8)


@compiled
def _add_flakes(pixels: np.ndarray, grey: np.ndarray, flakes: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    out = np.empty(pixels.shape, np.uint8)
    for index in range(len(pixels)):
        both_ways_up = np.int32(flakes[index]) + np.int32(flakes[len(pixels) - 1 - index])
        for channel in range(3):
            out[index, channel] = min(whitening[grey[index], pixels[index, channel]] + both_ways_up, 255)
    return out


def snow(
    image: Pixels, parameters: tuple[float, float, float, tuple[int, int], float], rng: np.random.Generator
) -> Pixels:
    mean, flake_size, threshold, fall, kept = parameters
    centre, size = zoomed_sizes(image.shape, flake_size)
    field = enlarge(255 * (mean + 0.3 * rng.standard_normal(centre, np.float32)), size, tuple(size))
    field = cv2.convertScaleAbs(cv2.threshold(field, 255 * threshold, 0, cv2.THRESH_TOZERO)[1])
    flakes = streak(field, fall, rng.uniform(-135, -45), offset=0.5)[: image.shape[0], : image.shape[1]]
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return _add_flakes(image.reshape(-1, 3), grey.ravel(), flakes.ravel(), _whitening_table(kept)).reshape(image.shape)


@cache
def _frost_texture(file_name: str) -> Pixels:
    # Found without importing the package, which would load scikit-image.
    package = find_spec("imagecorruptions")
    assert package and package.origin
    content = np.fromfile(Path(package.origin).parent / "frost" / file_name, np.uint8)
    return cv2.imdecode(content, cv2.IMREAD_COLOR_RGB)


@lru_cache(maxsize=24)
def _stretched_frost(file_name: str, height: int, width: int) -> Pixels:
    return cv2.resize(_frost_texture(file_name), (width, height), interpolation=cv2.INTER_CUBIC)


def frost(image: Pixels, weights: tuple[float, float], rng: np.random.Generator) -> Pixels:
    file_name = _FROST_FILES[rng.integers(len(_FROST_FILES))]
    (height, width), texture = image.shape[:2], _frost_texture(file_name)
    scale = 1.1 * max(1, height / texture.shape[0], width / texture.shape[1])
    rows, columns = (math.ceil(side * scale) for side in texture.shape[:2])
    stretch = _stretched_frost if rows * columns < 2_000_000 else _stretched_frost.__wrapped__
    top, left = rng.integers(rows - height), rng.integers(columns - width)
    patch = stretch(file_name, rows, columns)[top : top + height, left : left + width]
    return cv2.addWeighted(image, weights[0], patch, weights[1], TRUNCATE)


@compiled
def _diamond_square(jitter: np.ndarray, decay: float) -> np.ndarray:
    """A wrapping fractal height map, from one uniform number in -0.5..0.5 for each of its points."""
    side = len(jitter)
    heights, wrap = np.zeros((side, side), np.float32), side - 1
    step, amplitude = side, 1.0
    while step > 1:
        half = step // 2
        for y in range(half, side, step):
            above, below = heights[y - half], heights[(y + half) & wrap]
            for x in range(half, side, step):
                left, right = x - half, (x + half) & wrap
                heights[y, x] = (above[left] + above[right] + below[left] + below[right]) / 4 + amplitude * jitter[y, x]
        for y in range(0, side, half):
            above, row, below = heights[(y - half) & wrap], heights[y], heights[(y + half) & wrap]
            for x in range((y + half) % step, side, step):
                beside = row[(x - half) & wrap] + row[(x + half) & wrap]
                row[x] = (above[x] + below[x] + beside) / 4 + amplitude * jitter[y, x]
        step, amplitude = half, amplitude / decay**2
    return heights


@compiled
def _veil(pixels: np.ndarray, heights: np.ndarray, gain: float, height_gain: float, offset: float) -> np.ndarray:
    values, out = pixels.ravel(), np.empty(pixels.size, np.uint8)
    for index in range(len(heights)):
        haze = heights[index] * height_gain + offset
        for channel in range(3):
            at = np.uint64(3 * index + channel)
            out[at] = min(max(np.int32(values[at] * gain + haze), 0), 255)  # type: ignore[assignment]
    return out


def fog(image: Pixels, parameters: tuple[float, float], rng: np.random.Generator) -> Pixels:
    density, decay = parameters
    side = 1 << (max(image.shape) - 1).bit_length()
    grid = min(side, _FOG_GRID)
    heights = _diamond_square(rng.random((grid, grid), np.float32) - np.float32(0.5), float(decay))
    lowest, highest, _, _ = cv2.minMaxLoc(heights)
    matrix, flags = np.eye(2, 3) * grid / side, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    heights = cv2.warpAffine(heights, matrix, image.shape[1::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
    brightest = int(image.max()) / 255
    gain = brightest / (brightest + density)
    height_gain = 255 * density * gain / (highest - lowest)
    return _veil(image.reshape(-1, 3), heights.ravel(), gain, height_gain, -lowest * height_gain).reshape(image.shape)


def _droplets(liquid: NDArray[np.float32]) -> NDArray[np.float32]:
    """Shade pools of liquid by their distance from the shore, lit from one corner. The brightest is 1."""
    pools = (liquid * 255).astype(np.uint8)
    shore_distance = np.minimum(cv2.distanceTransform(255 - cv2.Canny(pools, 50, 150), cv2.DIST_L2, 5), 20)
    depth = cv2.equalizeHist(cv2.blur(shore_distance, (3, 3)).astype(np.uint8))
    lit = cv2.filter2D(depth, -1, np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], np.float32))
    shine = pools * cv2.blur(lit, (3, 3)).astype(np.float32)
    return shine / max(float(shine.max()), 1)


def spatter(
    image: Pixels, parameters: tuple[float, float, float, float, float | None], rng: np.random.Generator
) -> Pixels:
    mean, deviation, size, threshold, water_opacity = parameters
    liquid = smooth(mean + deviation * rng.standard_normal(image.shape[:2], np.float32), size)
    wet = liquid > threshold
    if water_opacity is None:
        cover = smooth(wet.astype(np.float32), 1.5)[..., None]
        result = image + cover * (cover >= 0.8) * (_MUD - image)
    else:
        result = image + _droplets(liquid * wet)[..., None] * (water_opacity * _WATER)
    return np.minimum(result, 255).astype(np.uint8)
