"""The imagecorruptions package, made repeatable."""

import threading

import imagecorruptions
import numpy as np

from vqagen.core.codec import Pixels
from vqagen.core.errors import InputError
from vqagen.shifts.corruption.catalog import REFERENCE_MIN_SIDE

_IGNORE_THE_GLOBAL_SEED = ("impulse_noise", "glass_blur")
_global_generator = threading.Lock()


def apply(image: Pixels, name: str, severity: int, seed: int) -> Pixels:
    if min(image.shape[:2]) < REFERENCE_MIN_SIDE:
        raise InputError(f"The reference engine needs sides of at least {REFERENCE_MIN_SIDE} pixels.")
    short_seed = int(np.random.SeedSequence(seed).generate_state(1)[0])
    options = {"seed": short_seed} if name in _IGNORE_THE_GLOBAL_SEED else {}
    with _global_generator:
        callers_state = np.random.get_state()
        np.random.seed(short_seed)
        try:
            return np.require(imagecorruptions.corrupt(image, severity, name, **options), requirements=["WRITEABLE"])
        finally:
            np.random.set_state(callers_state)
