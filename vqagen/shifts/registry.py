"""Which shifts exist, and which of them a recipe chooses for a split."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vqagen.core import plugins
from vqagen.core.codec import BadPhoto, Pixels, decode
from vqagen.core.errors import InputError, unknown
from vqagen.core.paths import shipped
from vqagen.core.records import NONE
from vqagen.core.settings import Recipe
from vqagen.shifts.corruption.catalog import CORRUPTIONS, EXTRA_CORRUPTIONS
from vqagen.shifts.persona.definitions import load_personas
from vqagen.shifts.translation.pivots import TRANSLATIONS, routes

BUILT_IN_STYLES = ("dramatic", "art", "watercolor", "cartoon")
IMAGE_FAMILIES, QUESTION_FAMILIES = ("corruption", "style"), ("translation", "persona", "custom")
HELD_BACK_IMAGE_SHIFTS = frozenset(
    {"glass_blur", "jpeg_compression", "impulse_noise", "frost", "elastic_transform", "watercolor", "cartoon"}
)


class Shift(NamedTuple):
    name: str
    family: str
    held_back: bool = False
    in_all: bool = True
    """Whether `all` chooses it. Installing a package must not change what a command builds."""


UNSHIFTED = Shift(NONE, NONE)


class Selection(NamedTuple):
    images: list[Shift]
    questions: list[Shift]

    def names(self, family: str) -> list[str]:
        return [shift.name for shift in self.images + self.questions if shift.family == family]


def style_pictures(recipe: Recipe) -> dict[str, Path]:
    built_in = {name: shipped("styles", f"{name}.png") for name in BUILT_IN_STYLES}
    return built_in | {name: Path(path) for name, path in recipe.style.images.items()}


def read_style_picture(path: Path) -> Pixels:
    try:
        return decode(path.read_bytes()).pixels
    except (OSError, BadPhoto) as error:
        raise InputError(f"Cannot use {path} as a style: {error}.") from error


def all_shifts(recipe: Recipe) -> Selection:
    families = dict.fromkeys(CORRUPTIONS + EXTRA_CORRUPTIONS, "corruption")
    added_images, added_questions = map(plugins.registered, (plugins.IMAGE_SHIFTS, plugins.QUESTION_SHIFTS))
    personas = load_personas(recipe.personas.file)
    reserved = {*families, *TRANSLATIONS, *IMAGE_FAMILIES, *QUESTION_FAMILIES, "all", "error", NONE}
    for name in [*added_images, *added_questions]:
        if name in {*reserved, *BUILT_IN_STYLES, *personas} or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(f"An installed package registers a shift as {name!r}. It needs a new name of a-z, 0-9, _.")
    families |= dict.fromkeys(added_images, "corruption")
    reserved |= families.keys()
    for name in [*recipe.style.images, *personas]:
        if name in reserved or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(f"{name!r} cannot name a style or persona: use a new name of a-z, 0-9 and _.")
    families |= dict.fromkeys([*BUILT_IN_STYLES, *sorted(recipe.style.images)], "style")
    return Selection(
        [
            Shift(name, family, name in HELD_BACK_IMAGE_SHIFTS, family == "style" or name in CORRUPTIONS)
            for name, family in families.items()
        ],
        [Shift(name, "translation") for name in TRANSLATIONS]
        + [Shift(name, "persona", persona.held_back) for name, persona in personas.items()]
        + [Shift(name, "custom", in_all=False) for name in added_questions],
    )


def _choose(kind: str, words: Sequence[str], shifts: list[Shift]) -> list[Shift]:
    if list(words) == [NONE]:
        return [UNSHIFTED]
    if NONE in words:
        raise InputError(f"--{kind}-shifts none cannot be combined with other shifts.")
    choices = ["all", NONE, *dict.fromkeys(s.family for s in shifts if s.in_all), *(shift.name for shift in shifts)]
    for word in words:
        if word not in choices:
            raise unknown(f"{kind} shift", word, choices)
    return [shift for shift in shifts if shift.name in words or (shift.in_all and {"all", shift.family} & set(words))]


def _check_pivots_are_used(recipe: Recipe, translations: set[str]) -> None:
    for route in routes(recipe.translation):
        if translations and translations.isdisjoint(route.shifts):
            raise InputError(
                f"No chosen shift goes through {route.pivot}. "
                f"Add {route.shifts[0]} to --question-shifts, or take {route.pivot} out of translation.pivot."
            )


def select_shifts(recipe: Recipe, split: str | None = None) -> Selection:
    """The chosen shifts in a fixed order; with `split`, those that the protocol allows in it."""
    available = all_shifts(recipe)
    images = _choose("image", recipe.image_shifts, available.images)
    questions = _choose("question", recipe.question_shifts, available.questions)
    _check_pivots_are_used(recipe, {shift.name for shift in questions if shift.family == "translation"})
    if split is None or recipe.protocol == "all":
        return Selection(images, questions)

    def allowed(kind: str, shifts: list[Shift]) -> list[Shift]:
        kept = [s for s in shifts if s.family in (NONE, "translation") or s.held_back == (split != "train")]
        if not kept:
            side = "a training" if split == "train" else "a held-back"
            raise InputError(f"--protocol unseen leaves {split} no {kind} shift. Add {side} one to --{kind}-shifts.")
        return kept

    return Selection(allowed("image", images), allowed("question", questions))
