"""Giving a stylised picture its photo's colours back, so that colour questions keep their answers."""

from functools import cache

import cv2
import numpy as np

from vqagen.core.codec import Pixels

# How far a*b* may move when a new lightness takes a colour out of what RGB can show.
_TOLERATED_DRIFT = 10
_STEP = 2


def _lab(pixels: Pixels) -> np.ndarray:
    return cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


@cache
def _lightness_limits() -> np.ndarray:
    """The least and greatest L* for each a*b*: a strong red cannot be nearly black or white and still be red."""
    chroma = np.arange(-128, 128, _STEP, dtype=np.float32) + _STEP / 2
    lab = np.stack(np.meshgrid(np.arange(0, 101, 2, dtype=np.float32), chroma, chroma, indexing="ij"), axis=-1)
    shown = cv2.cvtColor(cv2.cvtColor(lab.reshape(len(lab), -1, 3), cv2.COLOR_Lab2RGB), cv2.COLOR_RGB2Lab)
    fits = np.linalg.norm((shown.reshape(lab.shape) - lab)[..., 1:], axis=-1) <= _TOLERATED_DRIFT
    return np.stack([np.where(fits, lab[..., 0], 100).min(axis=0), np.where(fits, lab[..., 0], 0).max(axis=0)])


class SourceColors:
    def __init__(self, photo: Pixels) -> None:
        self._lab = _lab(photo)
        self._mean_lightness = float(self._lab[..., 0].mean())
        a, b = (((self._lab[..., channel] + 128) / _STEP).astype(np.intp) for channel in (1, 2))
        self._darkest, self._lightest = (limit[a, b] for limit in _lightness_limits())

    def applied_to(self, styled: Pixels) -> Pixels:
        """The style's pattern of light and dark, with the photo's CIELAB a*, b* and mean lightness."""
        lightness, shift = _lab(styled)[..., 0], 0.0
        sample, darkest, lightest = (plane[::4, ::4].copy() for plane in (lightness, self._darkest, self._lightest))
        for _ in range(4):  # Clipping undoes part of each correction.
            shift += self._mean_lightness - float(np.clip(sample + shift, darkest, lightest).mean())
        lab = self._lab.copy()
        lab[..., 0] = np.clip(lightness + shift, self._darkest, self._lightest)
        return cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255)
