"""The words of --image-shifts and --question-shifts that name more than a shift: `A+B`, and `FILE.py:FUNCTION`."""

import re
from collections.abc import Callable, Iterable

from vqagen.core.errors import InputError

# A folder's name may hold a +, so one divides a word only after a whole name or a whole FILE.py:FUNCTION.
_FIRST_PART = re.compile(r"(\w+|.+?:\w+)\s*\+\s*(?=\S)")


def parts_of(word: str) -> list[str]:
    parts = []
    while first := _FIRST_PART.match(word):
        parts.append(first[1])
        word = word[first.end() :]
    return [*parts, word]


def shift_name(word: str) -> str:
    """A user's shift is called after its function."""
    return "+".join(part.rpartition(":")[2] for part in parts_of(word))


def users_functions(words: Iterable[str]) -> dict[str, str]:
    """Each FILE.py:FUNCTION or MODULE:FUNCTION among the words, by its shift's name."""
    functions: dict[str, str] = {}
    for spec in (part for word in words for part in parts_of(word) if ":" in part):
        if (other := functions.setdefault(shift_name(spec), spec)) != spec:
            raise InputError(f"{other} and {spec} would give two shifts one name. Rename one of the functions.")
    return dict(sorted(functions.items()))


def with_files_as(word: str, changed: Callable[[str], str]) -> str:
    def with_file(part: str) -> str:
        file, _, function = part.rpartition(":")
        return f"{changed(file)}:{function}" if file.endswith(".py") else part

    return "+".join(map(with_file, parts_of(word)))
