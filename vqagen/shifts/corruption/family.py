"""ImageNet-C's corruptions, and the image shifts of plugins, as a family."""

from vqagen.core import plugins
from vqagen.core.codec import BadPhoto, Pixels
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.corruption import corrupt
from vqagen.shifts.corruption.catalog import ALL_CORRUPTIONS, CORRUPTIONS, EXTRA_CORRUPTIONS, REFERENCE_MIN_SIDE
from vqagen.shifts.family import PixelFamily
from vqagen.shifts.needs import Needs

_HELD_BACK = ("glass_blur", "jpeg_compression", "impulse_noise", "frost", "elastic_transform")


class Corruptions(PixelFamily):
    name = "corruption"
    sections = ("corruption",)
    progress_name = "images"

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        by_name_only = [*EXTRA_CORRUPTIONS, *plugins.registered(plugins.IMAGE_SHIFTS)]
        return [
            *(
                Shift(name, cls.name, has_severity=True, chosen_by="all", held_back=name in _HELD_BACK)
                for name in CORRUPTIONS
            ),
            *(Shift(name, cls.name, has_severity=True, chosen_by="name") for name in by_name_only),
        ]

    def find(self, needs: Needs) -> None:
        for name in self.chosen:
            if name not in ALL_CORRUPTIONS:
                needs.plugin(plugins.IMAGE_SHIFTS, name)

    def apply(self, pixels: Pixels, shift: str, severity: int, seed: int) -> Pixels:
        engine = self.recipe.corruption.engine
        if engine == "reference" and min(pixels.shape[:2]) < REFERENCE_MIN_SIDE:
            raise BadPhoto(f"the reference engine needs sides of at least {REFERENCE_MIN_SIDE} pixels")
        return corrupt(pixels, shift, severity, seed, engine=engine)

    def likeness(self, pixels: Pixels, shift: str, severity: int | None) -> Pixels:
        """By the fast engine, whichever the build uses."""
        assert severity is not None
        return corrupt(pixels, shift, severity)
