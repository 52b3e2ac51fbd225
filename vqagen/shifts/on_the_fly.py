"""`vqagen.ImageShift`: image shifts as a transform."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.core.image_kinds import as_pixels, like
from vqagen.core.recipe import load_recipe
from vqagen.core.records import NONE, UNSHIFTED
from vqagen.shifts.family import PixelFamily
from vqagen.shifts.needs import Needs
from vqagen.shifts.registry import FAMILIES
from vqagen.shifts.selection import chosen_families, select_shifts


class ImageShift:
    """Applies one of `names`, drawn anew at each call, to a PIL image, an array or a tensor, and returns the same kind.

    `names` is what `--image-shifts` takes, but for removals. With several severities, one is drawn too. `settings` is
    `--set`, over the `small` recipe. The draws follow from `seed`, the number of calls so far, and in a DataLoader's
    worker, the seed that torch gives it for the epoch.
    """

    def __init__(
        self,
        names: str | Sequence[str],
        severity: int | Sequence[int] = 3,
        seed: int = 0,
        *,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        chosen = {"image_shifts": names, "question_shifts": NONE, "severity": severity, "seed": seed}
        self._recipe = load_recipe("small", {**(settings or {}), **chosen})
        self._shifts = select_shifts(self._recipe).images
        on_the_fly = {family.name for family in FAMILIES if issubclass(family, PixelFamily)}
        for shift in self._shifts:
            if shift != UNSHIFTED and shift.family not in on_the_fly:
                raise InputError(f"{shift.name} needs a photo's questions or annotations, so only a build can make it.")
        self._find()
        self._calls = 0

    def __call__(self, image: Any, *labels: Any) -> Any:
        """torchvision's pipelines pass a label beside the image, which comes back as it is."""
        if any(
            type(label).__module__.startswith(("torchvision", "PIL")) or isinstance(label, dict) for label in labels
        ):
            raise InputError("ImageShift shifts one image, and cannot move boxes or masks along with it.")
        return (self._shifted(image), *labels) if labels else self._shifted(image)

    def _shifted(self, image: Any) -> Any:
        pixels = as_pixels(image)
        rng = np.random.default_rng(derive_seed(self._recipe.seed, _stream(), self._calls))
        self._calls += 1
        shift = self._shifts[rng.integers(len(self._shifts))]
        if shift == UNSHIFTED:
            return image
        severity, seed = int(rng.choice(self._recipe.severity)), int(rng.integers(2**60))
        return like(image, self._families[shift.family].apply(pixels, shift.name, severity, seed))

    def __repr__(self) -> str:
        names = ",".join(shift.name for shift in self._shifts)
        return f"ImageShift({names!r}, severity={list(self._recipe.severity)}, seed={self._recipe.seed})"

    def __getstate__(self) -> dict[str, Any]:
        """Each process loads its own models, and users' functions."""
        return {name: value for name, value in vars(self).items() if name != "_families"}

    def _find(self) -> Needs:
        needs = Needs({})
        for family in chosen_families(self._recipe).values():
            family.find(needs)
        needs.require_all()
        return needs

    @cached_property
    def _families(self) -> dict[str, PixelFamily]:
        families, models = chosen_families(self._recipe), self._find().models
        for family in families.values():
            family.load(models, "cpu")
        return cast(dict[str, PixelFamily], families)


def _stream() -> list[object]:
    """Tells apart the copies of one transform, in DataLoader workers and in the ranks of a distributed run."""
    torch = sys.modules.get("torch")
    worker = torch.utils.data.get_worker_info() if torch else None
    return [os.environ.get("RANK", "0"), worker.seed if worker else None]
