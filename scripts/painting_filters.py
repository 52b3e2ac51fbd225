"""Procedural renderings of the four built-in styles. Pictures are float32 RGB in 0..1."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.float32]


def blur(picture: Picture, sigma: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def grey(picture: Picture) -> Picture:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)


def noise(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> Picture:
    field = blur(rng.standard_normal(shape[:2], dtype=np.float32), sigma)
    return field / field.std()


def _flatten(picture: Picture, passes: int, tolerance: float) -> Picture:
    for _ in range(passes):
        picture = cv2.bilateralFilter(picture, 9, tolerance, 4)
    return picture


def _with_tone(picture: Picture, tone: Picture) -> Picture:
    return np.clip(picture + (tone - grey(picture))[..., None], 0, 1)


def dramatic(picture: Picture, rng: np.random.Generator) -> Picture:
    """Deep shadows, hard highlights and strong local contrast."""
    tone = grey(picture)
    tone = tone + 1.1 * (tone - blur(tone, 12)) + 0.5 * (tone - blur(tone, 2))
    return _with_tone(picture, 1 / (1 + np.exp(-7 * (tone - tone.mean() - 0.06))))


def art(picture: Picture, rng: np.random.Generator) -> Picture:
    """Oil paint: coarse then fine strokes that follow the contours, in visible relief."""
    height, width = picture.shape[:2]
    tone = blur(grey(picture), 1.5)
    dx, dy = cv2.Sobel(tone, cv2.CV_32F, 1, 0), cv2.Sobel(tone, cv2.CV_32F, 0, 1)
    # The small constant gives flat areas a diagonal stroke.
    along = 0.5 * np.arctan2(2 * blur(dx * dy, 6) + 3e-4, blur(dx * dx - dy * dy, 6)) + np.pi / 2
    source = blur(picture, 1)
    canvas = (source * 255).astype(np.uint8)
    for thickness, reach, tolerance in ((5, 13, -1.0), (3, 8, 0.07), (2, 4, 0.14)):
        error = blur(np.abs(grey(source) - grey(canvas.astype(np.float32) / 255)), 1.5)
        count = 2 * height * width // (thickness * reach * 2)
        for y, x in zip(rng.integers(height, size=count), rng.integers(width, size=count), strict=True):
            if error[y, x] < tolerance:
                continue
            angle = along[y, x] + rng.normal(0, 0.12)
            u, v = reach * np.cos(angle), reach * np.sin(angle)
            ends = (round(x - u), round(y - v)), (round(x + u), round(y + v))
            colour = np.clip(source[y, x] + rng.normal(0, 0.075), 0, 1) * 255
            cv2.line(canvas, *ends, colour.tolist(), thickness, cv2.LINE_AA)
    painted = canvas.astype(np.float32) / 255
    relief = cv2.Sobel(blur(grey(painted), 0.7), cv2.CV_32F, 0, 1)
    return np.clip(painted + 0.12 * relief[..., None], 0, 1)


def watercolor(picture: Picture, rng: np.random.Generator) -> Picture:
    """Pale layered washes whose pigment pools at the rims, on grainy paper."""
    height, width = picture.shape[:2]
    washes = _flatten(cv2.medianBlur(picture, 5), 2, 0.12)
    ys, xs = np.mgrid[:height, :width].astype(np.float32)
    wobble_x, wobble_y = 0.9 * noise(xs.shape, 3, rng), 0.9 * noise(xs.shape, 3, rng)
    washes = cv2.remap(washes, xs + wobble_x, ys + wobble_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    tone = blur(grey(washes), 1) + 0.012 * noise(xs.shape, 5, rng)
    pigment = np.zeros_like(tone)
    for level in tone.mean() + np.array([-0.27, -0.15, -0.04, 0.07, 0.19], np.float32):
        layer = blur((tone < level).astype(np.float32), 0.7)
        pigment += layer * (0.085 + 0.15 * (1 - blur(layer, 2.5)))
    pigment *= 1 + 0.07 * noise(xs.shape, 0.8, rng) + 0.08 * noise(xs.shape, 6, rng)
    return _with_tone(0.75 * washes, 0.97 - pigment - 0.12 * (1 - tone))


def cartoon(picture: Picture, rng: np.random.Generator) -> Picture:
    """Flat cel shading inside ink outlines."""
    flat = _flatten(picture, 6, 0.16)
    tone = grey(flat)
    steps = (blur(tone, 1) - tone.mean()) * 5
    cel = tone.mean() + (np.round(steps) + 0.5 * np.tanh(12 * (steps - np.round(steps) + 0.5)) - 0.5) / 5
    lines = grey(_flatten(picture, 2, 0.12))
    ink = np.clip((blur(lines, 2.6) - blur(lines, 1.3) - 0.009) / 0.009, 0, 1)
    return _with_tone(flat, 0.2 + 0.8 * (0.6 * cel + 0.4 * tone)) * (1 - 0.93 * ink[..., None])


FILTERS: dict[str, Callable[[Picture, np.random.Generator], Picture]] = {
    "dramatic": dramatic,
    "art": art,
    "watercolor": watercolor,
    "cartoon": cartoon,
}
