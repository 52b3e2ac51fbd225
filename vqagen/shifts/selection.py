"""Which shifts and families a recipe chooses, for the whole build or for one split."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vqagen.core.errors import InputError, unknown
from vqagen.core.records import NONE, UNSHIFTED, Shift
from vqagen.core.settings import Recipe
from vqagen.core.shift_words import shift_name, users_functions
from vqagen.shifts.family import Family, ImageFamily, PhotoFamily, RewritingFamily
from vqagen.shifts.registry import FAMILIES, family_names
from vqagen.shifts.unshifted import NoImageShift

# Later families' names are not here, since users may already have given them to shifts of their own.
_RESERVED = ("all", "error", NONE, "corruption", "style", "translation", "persona", "custom")


class Selection(NamedTuple):
    images: list[Shift]
    questions: list[Shift]

    def names(self, family: str) -> list[str]:
        return [shift.name for shift in self.images + self.questions if shift.family == family]


def all_shifts(recipe: Recipe) -> Selection:
    available = Selection([], [])
    for family in FAMILIES:
        is_image = issubclass(family, ImageFamily)
        side = available.images if is_image else available.questions
        functions = users_functions(recipe.image_shifts if is_image else recipe.question_shifts)
        for shift in family.shifts(recipe):
            is_taken = any(other.name == shift.name for other in side)
            if shift.name in functions and (
                is_taken or shift.name in family_names("image" if is_image else "question")
            ):
                raise InputError(f"{functions[shift.name]} has the name of another shift or a family. Rename it.")
            if is_taken and family.gives_way:
                continue
            if is_taken or shift.name in _RESERVED or not (shift.parts or re.fullmatch(r"[a-z][a-z0-9_]*", shift.name)):
                raise InputError(f"{shift.name!r} cannot name a {family.name} shift: use a new name of a-z, 0-9 and _.")
            side.append(shift)
    return available


def select_shifts(recipe: Recipe, split: str | None = None) -> Selection:
    """The chosen shifts in a fixed order; with `split`, those that the protocol allows in it."""
    available = all_shifts(recipe)
    images = _choose("image", recipe.image_shifts, available.images)
    questions = _choose("question", recipe.question_shifts, available.questions)
    if split is None or recipe.protocol != "unseen":
        return Selection(images, questions)
    return Selection(_allowed_in(split, "image", images), _allowed_in(split, "question", questions))


def shifts_to_make(recipe: Recipe, split: str | None = None) -> Selection:
    """The chosen shifts, less those that `--from` supplies whole."""
    chosen, reused = select_shifts(recipe, split), recipe.reused
    images = [
        shift
        for shift in chosen.images
        if shift.name not in reused.image_shifts or (shift.has_severity and recipe.severities_to_make(shift.name))
    ]
    questions = [shift for shift in chosen.questions if shift.name not in reused.question_shifts]
    return Selection(images or [UNSHIFTED], questions or [UNSHIFTED])


def chosen_families(recipe: Recipe, reused_too: bool = False) -> dict[str, Family]:
    """By name. The first is that of a split with no image to make."""
    chosen = select_shifts(recipe)
    selection = chosen if reused_too else shifts_to_make(recipe)
    families: dict[str, Family] = {NONE: NoImageShift(recipe, [NONE])}
    for kind in FAMILIES:
        if names := selection.names(kind.name):
            # A rewriter's slots depend on each other, so it is told of them all.
            families[kind.name] = kind(recipe, chosen.names(kind.name) if issubclass(kind, RewritingFamily) else names)
    return dict(sorted(families.items(), key=lambda named: not isinstance(named[1], ImageFamily)))


def photo_families(families: Mapping[str, Family], selection: Selection) -> list[str]:
    """Those that work on each photo of a split. The first also keeps the source image."""
    names = {shift.family for shift in selection.images} | {shift.family for shift in selection.questions} - {NONE}
    return [name for name, family in families.items() if isinstance(family, PhotoFamily) and name in names]


def rewriting_families(recipe: Recipe, split: str | None = None) -> list[RewritingFamily]:
    selection, families = shifts_to_make(recipe, split), chosen_families(recipe).values()
    return [family for family in families if isinstance(family, RewritingFamily) and selection.names(family.name)]


def _choose(side: str, words: Sequence[str], shifts: list[Shift]) -> list[Shift]:
    if list(words) == [NONE]:
        return [UNSHIFTED]
    if NONE in words:
        raise InputError(f"--{side}-shifts none cannot be combined with other shifts.")
    groups = defaultdict(list)
    for shift in shifts:
        if shift.chosen_by == "all":
            groups["all"].append(shift)
        if shift.chosen_by != "name":
            groups[shift.family].append(shift)
    groups |= {shift.name: [shift] for shift in shifts}
    names = list(map(shift_name, words))
    for name in names:
        if name.endswith(".py"):
            raise InputError(f"Say which function of {name} is the shift: {name}:FUNCTION.")
        if side == "question" and "+" in name:
            raise InputError(f"Only image shifts can be stacked. Give --question-shifts {name.replace('+', ',')}.")
        if name not in groups:
            raise unknown(f"{side} shift", name, [NONE, *groups])
    return [shift for shift in shifts if any(shift in groups[name] for name in names)]


def _allowed_in(split: str, side: str, shifts: list[Shift]) -> list[Shift]:
    wants_held_back = split != "train"
    kept = [shift for shift in shifts if shift.held_back is None or shift.held_back == wants_held_back]
    if not kept:
        kind = "a training" if split == "train" else "a held-back"
        raise InputError(f"--protocol unseen leaves {split} no {side} shift. Add {kind} one to --{side}-shifts.")
    return kept


def severities_of(shift: Shift, severities: Sequence[int]) -> Sequence[int | None]:
    return severities if shift.has_severity else [None]
