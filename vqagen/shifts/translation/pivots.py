"""Which language each back-translation goes through, and by which models."""

from typing import NamedTuple

from vqagen.core.settings import TranslationSettings

TRANSLATIONS = tuple(f"translation_{number}" for number in range(1, 5))


class Route(NamedTuple):
    pivot: str
    shifts: tuple[str, ...]
    forward_role: str
    """A role is a model's name in the manifest."""
    backward_role: str


def routes(settings: TranslationSettings) -> list[Route]:
    """The pivots take the shifts in turn."""
    found = []
    for position, pivot in enumerate(settings.pivots):
        suffix = f".{pivot}" if position else ""
        route = Route(
            pivot=pivot,
            shifts=TRANSLATIONS[position :: len(settings.pivots)],
            forward_role=f"translation.forward_model{suffix}",
            backward_role=f"translation.backward_model{suffix}",
        )
        found.append(route)
    return found
