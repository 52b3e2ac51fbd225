"""Expected failures. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The request or its files are wrong, and must change before a rerun (exit status 2)."""


class BuildStopped(RuntimeError):
    """The build could not go on. Finished work is kept, and the same command resumes it (exit status 1)."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    choices = list(choices)
    hint = "".join(f" Did you mean {match!r}?" for match in get_close_matches(name, choices, n=1))
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
