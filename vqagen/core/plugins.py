"""Sources and shifts that other packages register through entry points. docs/sources.md gives their signatures."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from vqagen.core.errors import InputError, first_line

SOURCES, IMAGE_SHIFTS, QUESTION_SHIFTS = "vqagen.sources", "vqagen.image_shifts", "vqagen.question_shifts"


@cache
def registered(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group=group), key=lambda entry: entry.name)}


def load(group: str, name: str) -> Callable[..., Any]:
    try:
        return registered(group)[name].load()
    except Exception as error:
        raise InputError(
            f"Cannot load {name} from {group} ({first_line(error)}). Install it on every worker."
        ) from error


def provider(group: str, name: str) -> str:
    """Changes when the package behind a plugin is upgraded."""
    entry = registered(group)[name]
    return f"{entry.value} {entry.dist.version if entry.dist else ''}"
