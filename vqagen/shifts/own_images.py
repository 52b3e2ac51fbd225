"""The image shifts that users give as FILE.py:FUNCTION."""

import numpy as np
from PIL import Image

from vqagen.core.codec import MAX_SIDE, Pixels, is_rgb
from vqagen.core.errors import InputError
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.core.shift_words import users_functions
from vqagen.shifts.family import PixelFamily
from vqagen.shifts.needs import Needs
from vqagen.shifts.own_functions import OwnFunctions


class OwnImageShifts(PixelFamily):
    name = "custom_image"
    progress_name = "custom images"

    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        super().__init__(recipe, chosen)
        self._functions = OwnFunctions("image", recipe.image_shifts)

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        names = users_functions(recipe.image_shifts)
        return [Shift(name, cls.name, has_severity=True, chosen_by="name") for name in names]

    def find(self, needs: Needs) -> None:
        self._functions.find(needs, self.chosen)

    def apply(self, pixels: Pixels, shift: str, severity: int, seed: int) -> Pixels:
        result = self._functions.call(shift, pixels.copy(), severity, np.random.default_rng(seed))
        shifted = np.asarray(result.convert("RGB")) if isinstance(result, Image.Image) else result
        if not is_rgb(shifted) or not all(1 <= side <= MAX_SIDE for side in shifted.shape[:2]):
            raise InputError(
                f"The image shift {shift} must return a PIL image, or a uint8 array of shape (height, width, 3), "
                f"with sides of 1 to {MAX_SIDE}."
            )
        return shifted
