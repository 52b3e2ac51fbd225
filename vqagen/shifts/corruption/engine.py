"""The fast engine: each corruption's function, with its ImageNet-C parameters at severities 1 to 5."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vqagen.core.codec import Pixels
from vqagen.shifts.corruption import blur, digital, noise, weather

Corruption = Callable[[Pixels, Any, np.random.Generator], Pixels]

_CORRUPTIONS: dict[str, tuple[Corruption, Sequence[Any]]] = {
    "gaussian_noise": (noise.gaussian, (0.08, 0.12, 0.18, 0.26, 0.38)),
    "shot_noise": (noise.shot, (60, 25, 12, 5, 3)),
    "impulse_noise": (noise.impulse, (0.03, 0.06, 0.09, 0.17, 0.27)),
    "speckle_noise": (noise.speckle, (0.15, 0.2, 0.35, 0.45, 0.6)),
    "defocus_blur": (blur.defocus, ((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5))),
    "glass_blur": (blur.glass, ((0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2))),
    "motion_blur": (blur.motion, ((10, 3), (15, 5), (15, 8), (15, 12), (20, 15))),
    "zoom_blur": (blur.zoom, ((1.11, 0.01), (1.16, 0.01), (1.21, 0.02), (1.26, 0.02), (1.31, 0.03))),
    "gaussian_blur": (blur.gaussian, (1, 2, 3, 4, 6)),
    "snow": (
        weather.snow,
        (
            (0.1, 3, 0.5, (10, 4), 0.8),
            (0.2, 2, 0.5, (12, 4), 0.7),
            (0.55, 4, 0.9, (12, 8), 0.7),
            (0.55, 4.5, 0.85, (12, 8), 0.65),
            (0.55, 2.5, 0.85, (12, 12), 0.55),
        ),
    ),
    "frost": (weather.frost, ((1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75))),
    "fog": (weather.fog, ((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4))),
    "spatter": (
        weather.spatter,
        (
            (0.65, 0.3, 4, 0.69, 0.6),
            (0.65, 0.3, 3, 0.68, 0.6),
            (0.65, 0.3, 2, 0.68, 0.5),
            (0.65, 0.3, 1, 0.65, None),
            (0.67, 0.4, 1, 0.65, None),
        ),
    ),
    "brightness": (digital.brightness, (0.1, 0.2, 0.3, 0.4, 0.5)),
    "contrast": (digital.contrast, (0.4, 0.3, 0.2, 0.1, 0.05)),
    "saturate": (digital.saturate, ((0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2))),
    "elastic_transform": (digital.elastic, (12.5, 16.25, 21.25, 25, 30)),
    "pixelate": (digital.pixelate, (0.6, 0.5, 0.4, 0.3, 0.25)),
    "jpeg_compression": (digital.jpeg, (25, 18, 15, 10, 7)),
}


def apply(image: Pixels, name: str, severity: int, seed: int) -> Pixels:
    function, parameters = _CORRUPTIONS[name]
    # numba compiles a loop again for each kind of array, so all of them get the same kind.
    pixels = np.ascontiguousarray(image).view()
    pixels.flags.writeable = False
    return function(pixels, parameters[severity - 1], np.random.default_rng(seed))
