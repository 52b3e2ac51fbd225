"""Giving a stylised picture its photo's colours back, so that colour questions keep their answers."""

import cv2
import numpy as np

from vqagen.images.codec import Pixels


def _lab(pixels: Pixels) -> np.ndarray:
    return cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)


class SourceColors:
    def __init__(self, photo: Pixels) -> None:
        self._lab = _lab(photo)
        self._lightness = np.ascontiguousarray(self._lab[..., 0])

    def applied_to(self, styled: Pixels) -> Pixels:
        """The style's pattern of light and dark, with the photo's CIELAB a*, b* and mean lightness."""
        lightness = _lab(styled)[..., 0]
        sample, shift = lightness[::4, ::4], 0.0
        for _ in range(4):  # Clipping at black and white undoes part of each correction.
            shift += float(self._lightness.mean() - np.clip(sample + shift, 0, 100).mean())
        lab = self._lab.copy()
        lab[..., 0] = np.clip(lightness + shift, 0, 100)
        return cv2.convertScaleAbs(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), alpha=255)
