"""The geometric shifts as a family. OpenCV is imported only when one is applied."""

import numpy as np

from vqagen.core.codec import Pixels
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.family import PixelFamily

# At severities 1 to 5. Each shift is the function of its name in transforms.py, which says what the number is.
STRENGTHS = {
    "rotate": (5, 10, 20, 30, 45),
    "perspective": (0.1, 0.2, 0.3, 0.4, 0.5),
    "shrink": (0.8, 0.65, 0.5, 0.4, 0.3),
    "resample": (0.6, 0.45, 0.33, 0.25, 0.18),
    "occlusion": (0.05, 0.1, 0.2, 0.3, 0.4),
}
_HELD_BACK = ("perspective", "resample")


class Geometry(PixelFamily):
    name = "geometry"
    progress_name = "geometry"
    gives_way = True

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, has_severity=True, held_back=name in _HELD_BACK) for name in STRENGTHS]

    def apply(self, pixels: Pixels, shift: str, severity: int, seed: int) -> Pixels:
        from vqagen.shifts.geometry import transforms

        return getattr(transforms, shift)(pixels, STRENGTHS[shift][severity - 1], np.random.default_rng(seed))
