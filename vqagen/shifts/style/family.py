"""AdaIN styles as a family. torch and OpenCV are imported only by the steps that use them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from vqagen.core.codec import Pixels
from vqagen.core.hashing import digest, file_digest
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.models.hub import ModelRef
from vqagen.shifts.family import ImageVariant, PixelFamily, SourcePhoto
from vqagen.shifts.needs import Needs
from vqagen.shifts.style.pictures import BUILT_IN_STYLES, read_style_picture, style_pictures
from vqagen.shifts.style.weights import find_weights

_HELD_BACK = ("watercolor", "cartoon")


class _ToStylize(NamedTuple):
    picture: Pixels
    styles: list[str]


class Styles(PixelFamily):
    name = "style"
    sections = ("style",)
    uses_device = True

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        names = dict.fromkeys([*BUILT_IN_STYLES, *sorted(recipe.style.images)])
        return [Shift(name, cls.name, chosen_by="all", held_back=name in _HELD_BACK) for name in names]

    def find(self, needs: Needs) -> None:
        with needs.needing("AdaIN weights", "--set style.weights=FOLDER, or style.weights=compact"):
            files = find_weights(self.recipe.style.weights).paths
            needs.digests["the AdaIN weights"] = digest([file_digest(path) for path in files])
        for name, path in self._picture_files().items():
            with needs.needing(f"style {name}", f"--set style.images.{name}=PICTURE"):
                read_style_picture(path)
                needs.digests[f"the picture of style {name}"] = file_digest(path)

    def load(self, models: Mapping[str, ModelRef], device: str) -> dict[str, str]:
        from vqagen.shifts.style.adain import Stylizer, load_network

        pictures = {name: read_style_picture(path) for name, path in self._picture_files().items()}
        network = load_network(find_weights(self.recipe.style.weights))
        self._stylizer = Stylizer(network, pictures, self.recipe.style, device)
        return {"style.weights": self._stylizer.precision}

    def apply(self, pixels: Pixels, shift: str, severity: int, seed: int) -> Pixels:
        [styled] = self._stylizer.stylize(pixels, [shift])
        return styled

    def prepare(self, photo: SourcePhoto) -> _ToStylize:
        from vqagen.shifts.style.sizing import for_network

        return _ToStylize(for_network(photo.pixels, self.recipe.style), photo.shifts)

    def run(self, batch: list[_ToStylize]) -> list[list[Pixels]]:
        # A batch is from one split, so its photos want the same styles.
        return self._stylizer.run([each.picture for each in batch], batch[0].styles)

    def finish(self, photo: SourcePhoto, result: list[Pixels]) -> Iterator[ImageVariant]:
        from vqagen.shifts.style.sizing import like_photo

        for name, pixels in zip(photo.shifts, like_photo(photo.pixels, result, self.recipe.style), strict=True):
            yield ImageVariant(name, pixels)

    def _picture_files(self) -> dict[str, Path]:
        files = style_pictures(self.recipe)
        return {name: files[name] for name in self.chosen}
