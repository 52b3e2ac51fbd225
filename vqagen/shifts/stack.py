"""`A+B`: image shifts applied one after the other."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from vqagen.core.codec import Pixels
from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.core.shift_words import shift_name
from vqagen.models.hub import ModelRef
from vqagen.shifts.family import ImageVariant, PixelFamily, SourcePhoto
from vqagen.shifts.needs import Needs

MOST_PARTS = 8


class _Step(NamedTuple):
    part: Shift
    seed: int


class _Underway(NamedTuple):
    """One stack at one severity, with the steps that are still to come."""

    shift: str
    severity: int
    steps: list[_Step]
    pixels: Pixels | None
    """None stands for the photo, which then need not travel between workers."""


def _stackable_families() -> dict[str, type[PixelFamily]]:
    from vqagen.shifts.registry import FAMILIES  # It lists this family too.

    return {family.name: family for family in FAMILIES if issubclass(family, PixelFamily) and family is not Stacks}


def _stack(name: str, recipe: Recipe) -> Shift:
    stackable: dict[str, Shift] = {}
    for family in _stackable_families().values():
        for shift in family.shifts(recipe):
            stackable.setdefault(shift.name, shift)
    names = name.split("+")
    for each in names:
        if each not in stackable:
            raise unknown(f"shift to stack in {name}:", each, stackable)
    if len(names) > MOST_PARTS:
        raise InputError(f"{name} stacks more than the limit of {MOST_PARTS} shifts.")
    parts = tuple(stackable[each] for each in names)
    return Shift(
        name,
        Stacks.name,
        has_severity=any(part.has_severity for part in parts),
        chosen_by="name",
        held_back=any(part.held_back for part in parts),
        parts=parts,
    )


class Stacks(PixelFamily):
    name = "stack"

    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        super().__init__(recipe, chosen)
        self._stacks = {name: _stack(name, recipe) for name in chosen}
        parts = dict.fromkeys(part for stack in self._stacks.values() for part in stack.parts)
        self._families = {
            name: family(recipe, names)
            for name, family in _stackable_families().items()
            if (names := [part.name for part in parts if part.family == name])
        }
        self.uses_device = any(family.uses_device for family in self._families.values())

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [_stack(name, recipe) for name in sorted(set(map(shift_name, recipe.image_shifts))) if "+" in name]

    def find(self, needs: Needs) -> None:
        for family in self._families.values():
            family.find(needs)

    def load(self, models: Mapping[str, ModelRef], device: str) -> dict[str, str]:
        loaded = [family.load(models, device) for family in self._families.values()]
        return {role: precision for precisions in loaded for role, precision in precisions.items()}

    def apply(self, pixels: Pixels, shift: str, severity: int, seed: int) -> Pixels:
        steps = [_Step(part, derive_seed(seed, at)) for at, part in enumerate(self._stacks[shift].parts)]
        return self._through(pixels, steps, severity)

    def prepare(self, photo: SourcePhoto) -> list[_Underway]:
        """Takes each stack that has a model as far as that."""
        prepared = []
        for shift in photo.shifts:
            steps = self._steps(photo, shift)
            first = min(self._on_device(steps), default=None)
            for severity in self.recipe.severities_to_make(shift) if self._stacks[shift].has_severity else [1]:
                pixels = None if first is None else self._through(photo.pixels, steps[:first], severity)
                prepared.append(_Underway(shift, severity, steps[first:], pixels))
        return prepared

    def run(self, batch: list[list[_Underway]]) -> list[list[_Underway]]:
        return [list(map(self._past_the_models, prepared)) for prepared in batch]

    def finish(self, photo: SourcePhoto, result: list[_Underway]) -> Iterator[ImageVariant]:
        for shift, severity, steps, pixels in result:
            shifted = self._through(photo.pixels if pixels is None else pixels, steps, severity)
            yield ImageVariant(shift, shifted, severity if self._stacks[shift].has_severity else None)

    def likeness(self, pixels: Pixels, shift: str, severity: int | None) -> Pixels:
        for part in self._stacks[shift].parts:
            pixels = self._families[part.family].likeness(pixels, part.name, severity)
        return pixels

    def _steps(self, photo: SourcePhoto, shift: str) -> list[_Step]:
        """A part has the seed that it has alone, so the fog of `fog+pixelate` is that of `fog`."""
        steps: list[_Step] = []
        for part in self._stacks[shift].parts:
            seed = self.seed_of(photo, part.name)
            is_repeat = any(step.part == part for step in steps)
            steps.append(_Step(part, derive_seed(seed, len(steps)) if is_repeat else seed))
        return steps

    def _on_device(self, steps: list[_Step]) -> list[int]:
        return [at for at, step in enumerate(steps) if self._families[step.part.family].uses_device]

    def _past_the_models(self, stack: _Underway) -> _Underway:
        if stack.pixels is None:
            return stack
        end = max(self._on_device(stack.steps)) + 1
        pixels = self._through(stack.pixels, stack.steps[:end], stack.severity)
        return stack._replace(steps=stack.steps[end:], pixels=pixels)

    def _through(self, pixels: Pixels, steps: list[_Step], severity: int) -> Pixels:
        for part, seed in steps:
            pixels = self._families[part.family].apply(pixels, part.name, severity, seed)
        return pixels
