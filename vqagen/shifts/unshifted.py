"""What takes the place of an image family under `--image-shifts none`, since each photo must still be read."""

from vqagen.core.records import NONE, UNSHIFTED, Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.family import ImageFamily, ImageVariant, SourcePhoto


class NoImageShift(ImageFamily):
    name = NONE
    progress_name = "images"

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [UNSHIFTED]

    def finish(self, photo: SourcePhoto, result: None) -> list[ImageVariant]:
        return []
