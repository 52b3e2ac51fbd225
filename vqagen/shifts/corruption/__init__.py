"""The ImageNet-C corruptions. A new one is a function and an entry in `catalog.py` and `engine.py`."""

from typing import Literal

import numpy as np

from vqagen.core import plugins
from vqagen.core.codec import MAX_SIDE, Pixels, is_rgb
from vqagen.core.errors import InputError, unknown
from vqagen.shifts.corruption.catalog import ALL_CORRUPTIONS


def corrupt(
    image: Pixels, name: str, severity: int = 3, seed: int = 0, *, engine: Literal["fast", "reference"] = "fast"
) -> Pixels:
    """Return a corrupted copy of `image`, a uint8 RGB array of shape (height, width, 3).

    The same arguments give the same pixels, from any thread. `severity` runs from 1 to 5.
    The `reference` engine is the imagecorruptions package, which needs sides of at least 32.
    """
    if name not in ALL_CORRUPTIONS and name not in plugins.registered(plugins.IMAGE_SHIFTS):
        raise unknown("corruption", name, [*ALL_CORRUPTIONS, *plugins.registered(plugins.IMAGE_SHIFTS)])
    if not isinstance(severity, int | np.integer) or not 1 <= severity <= 5:
        raise InputError(f"severity must be a whole number from 1 to 5, not {severity!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number, 0 or more, not {seed!r}.")
    if not is_rgb(image):
        found = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
        raise InputError(f"image must be a uint8 array of shape (height, width, 3), not {found}.")
    if not all(1 <= side <= MAX_SIDE for side in image.shape[:2]):
        raise InputError(f"Each side of image must be 1 to {MAX_SIDE} pixels, not {image.shape[:2]}.")

    if name not in ALL_CORRUPTIONS:
        return _by_plugin(image, name, int(severity), int(seed))
    if engine == "fast":
        from vqagen.shifts.corruption.engine import apply
    elif engine == "reference":
        from vqagen.shifts.corruption.reference import apply
    else:
        raise unknown("engine", engine, ("fast", "reference"))
    return apply(image, name, int(severity), int(seed))


def _by_plugin(image: Pixels, name: str, severity: int, seed: int) -> Pixels:
    shifted = plugins.load(plugins.IMAGE_SHIFTS, name)(image.copy(), severity, np.random.default_rng(seed))
    if not isinstance(shifted, np.ndarray) or (shifted.dtype, shifted.shape) != (image.dtype, image.shape):
        raise InputError(f"The image shift {name} must return a uint8 array of its input's shape.")
    return shifted
