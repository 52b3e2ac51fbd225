"""Changes of tone, geometry and encoding."""

import io
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vqagen.core.codec import Pixels
from vqagen.shifts.corruption.primitives import compiled


@cache
def _brightness_table(lift: float) -> NDArray[np.uint8]:
    """Raising HSV value scales a pixel, so a channel's result depends on itself and the largest channel."""
    largest, channel = np.ogrid[:256, :256]
    share = np.where(largest == 0, 1, channel / np.maximum(largest, 1))
    return (np.minimum(share, 1) * np.minimum(largest + 255 * lift, 255)).astype(np.uint8)


@compiled
def _by_largest_channel(pixels: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(pixels.shape, np.uint8)
    for index in range(len(pixels)):
        largest = max(pixels[index, 0], pixels[index, 1], pixels[index, 2])
        for channel in range(3):
            out[index, channel] = table[largest, pixels[index, channel]]
    return out


def brightness(image: Pixels, lift: float, rng: np.random.Generator) -> Pixels:
    return _by_largest_channel(image.reshape(-1, 3), _brightness_table(lift)).reshape(image.shape)


def contrast(image: Pixels, gain: float, rng: np.random.Generator) -> Pixels:
    means = np.array(cv2.mean(image)[:3])
    return cv2.LUT(image, (means + gain * (np.arange(256)[:, None, None] - means)).astype(np.uint8))


@compiled
def _resaturate(pixels: np.ndarray, gain: float, lift: float) -> np.ndarray:
    out = np.empty(pixels.shape, np.uint8)
    for index in range(len(pixels)):
        red, green, blue = pixels[index, 0], pixels[index, 1], pixels[index, 2]
        largest = float(max(red, green, blue))
        spread = largest - min(red, green, blue)
        new_spread = min(spread * gain + largest * lift, largest)
        for channel in range(3):
            # Grey has hue 0 in HSV, so added saturation turns it red.
            depth = (largest - pixels[index, channel]) / spread if spread else min(channel, 1)
            out[index, channel] = np.uint8(max(largest - depth * new_spread, 0.0))
    return out


def saturate(image: Pixels, change: tuple[float, float], rng: np.random.Generator) -> Pixels:
    return _resaturate(image.reshape(-1, 3), float(change[0]), float(change[1])).reshape(image.shape)


def _smooth_field(height: int, width: int, amplitude: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """Uniform noise blurred by 1% of each side. It has no fine detail, so it is drawn on a coarser grid."""
    rows, columns = min(height, 200), min(width, 200)
    coarse_amplitude = amplitude * (rows * columns / (height * width)) ** 0.5
    noise = (rng.random((rows, columns), np.float32) - 0.5) * (2 * coarse_amplitude)
    down, across = (cv2.getGaussianKernel(2 * int(0.03 * side + 0.5) + 1, 0.01 * side) for side in (rows, columns))
    field = cv2.sepFilter2D(noise, -1, across, down, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(field, (width, height), interpolation=cv2.INTER_CUBIC)


def elastic(image: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    height, width = image.shape[:2]
    # The reference scales both directions by the height.
    xs, ys = (_smooth_field(height, width, 0.005 * height * strength, rng) for _ in range(2))
    xs += np.arange(width, dtype=np.float32)
    ys += np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(image, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def pixelate(image: Pixels, scale: float, rng: np.random.Generator) -> Pixels:
    height, width = image.shape[:2]
    coarse_size = max(1, int(width * scale)), max(1, int(height * scale))
    coarse = Image.fromarray(image).resize(coarse_size, Image.Resampling.BOX)
    return np.array(coarse.resize((width, height), Image.Resampling.NEAREST))


def jpeg(image: Pixels, quality: int, rng: np.random.Generator) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))
