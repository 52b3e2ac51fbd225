"""Every family of shifts. Their order is that of the shifts in a build, so a new one goes at the end."""

from vqagen.shifts.corruption.family import Corruptions
from vqagen.shifts.family import Family, ImageFamily
from vqagen.shifts.geometry.family import Geometry
from vqagen.shifts.logic.family import Logic
from vqagen.shifts.own_images import OwnImageShifts
from vqagen.shifts.own_questions import GuardedRewrites, UnguardedRewrites
from vqagen.shifts.persona.family import Personas
from vqagen.shifts.removal.family import Removals
from vqagen.shifts.stack import Stacks
from vqagen.shifts.style.family import Styles
from vqagen.shifts.translation.family import Translations
from vqagen.shifts.typing.family import Typing

FAMILIES: list[type[Family]] = [
    Corruptions,
    Styles,
    Translations,
    Personas,
    GuardedRewrites,
    UnguardedRewrites,
    Geometry,
    Removals,
    OwnImageShifts,
    Stacks,
    Typing,
    Logic,
]


def family_names(side: str) -> list[str]:
    """`side` is image or question."""
    return [family.name for family in FAMILIES if issubclass(family, ImageFamily) == (side == "image")]
