"""Whether a rerun is the same run. `build`, `predict`, `score` and `train` each state their facts, and ask here."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from vqagen.core.errors import InputError

_MOST_LISTED = 10


def changed_settings(stored: Mapping[str, Any], current: Mapping[str, Any]) -> Iterator[str]:
    """A setting that an earlier release did not record is no change."""
    for name, value in current.items():
        if name in stored and stored[name] != value:
            yield f"{name} was {_brief(stored[name])} and is now {_brief(value)}"


def changed_contents(stored: Mapping[str, Any], current: Mapping[str, Any]) -> Iterator[str]:
    """Both hold digests, by the name of what was digested. All that the earlier run used must be as it was."""
    for name, digest in stored.items():
        if name not in current:
            yield f"{name} is gone"
        elif current[name] != digest:
            yield f"{name} changed"


def refuse_changes(heading: str, changes: Iterable[str], advice: str) -> None:
    found = list(islice(changes, _MOST_LISTED + 1))
    if len(found) > _MOST_LISTED:
        found[-1] = "and more"
    if found:
        raise InputError("\n".join([f"{heading}:", *(f"- {change}" for change in found), advice]))


def refuse_to_resume(heading: str, changes: Iterable[str]) -> None:
    refuse_changes(heading, changes, "Undo that to resume, choose another --out, or add --overwrite to start again.")


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "unset" if value is None else "empty" if value == "" else str(value)
