"""Style transfer's work on a CPU: fitting a photo to the network, and the network's pictures to the photo."""

from collections.abc import Iterator

import cv2
import numpy as np

from vqagen.core.codec import Pixels
from vqagen.core.settings import StyleSettings
from vqagen.shifts.style.color import SourceColors

_STYLE_SIDE = 512
# Three poolings and reflection padding need sides that are multiples of 8, and at least 16.
_STRIDE, _SMALLEST_SIDE = 8, 16


def for_network(photo: Pixels, settings: StyleSettings) -> Pixels:
    return _padded(_shrunk(photo, settings.max_side / max(photo.shape[:2])))


def style_for_network(picture: Pixels) -> Pixels:
    sides = picture.shape[:2]
    return _padded(_shrunk(picture, min(_STYLE_SIDE / min(sides), 2 * _STYLE_SIDE / max(sides))))


def like_photo(photo: Pixels, styled: list[Pixels], settings: StyleSettings) -> Iterator[Pixels]:
    """Each of the network's pictures at the photo's size, and if the settings say so, in its colours."""
    height, width = _shrunk_sides(photo, settings.max_side / max(photo.shape[:2]))
    colors = SourceColors(photo) if settings.keep_colors else None
    for padded in styled:
        picture = np.ascontiguousarray(padded[:height, :width])
        if picture.shape != photo.shape:
            picture = cv2.resize(picture, (photo.shape[1], photo.shape[0]), interpolation=cv2.INTER_CUBIC)
        yield colors.applied_to(picture) if colors else picture


def _shrunk_sides(pixels: Pixels, scale: float) -> list[int]:
    return [max(1, round(side * min(scale, 1))) for side in pixels.shape[:2]]


def _shrunk(pixels: Pixels, scale: float) -> Pixels:
    if scale >= 1:
        return pixels
    height, width = _shrunk_sides(pixels, scale)
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)


def _padded(pixels: Pixels) -> Pixels:
    padding = [(0, max(_SMALLEST_SIDE - side, -side % _STRIDE)) for side in pixels.shape[:2]]
    return np.pad(pixels, [*padding, (0, 0)], mode="symmetric")
