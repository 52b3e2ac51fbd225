"""The part of the guard that needs no model, and so need not hold up a GPU."""

import re
from typing import NamedTuple

from vqagen.checks.language import other_language
from vqagen.checks.numbers import exchanges_number
from vqagen.core.text import tidy

# JSON, Markdown, tags, and bytes that were no text.
_MARKUP = re.compile(r"[{}\[\]\\*_\ufffd]|<[/|]?[a-z]")


class GuardStandard(NamedTuple):
    """What rewrites must meet beyond the guard's threshold."""

    certainty: float = 0
    """A pair passes only if each of the guard's two models alone gives it this probability."""
    both_ways: bool = False
    """The original must pass as a rewrite of its rewrite too. A lost detail is easier to see as an added one."""


class Screened(NamedTuple):
    original: str
    rewrite: str
    fault: str | None


def screen(original: str, rewrite: str) -> Screened:
    original, rewrite = tidy(original), tidy(rewrite)
    return Screened(original, rewrite, _fault(original, rewrite))


def _fault(original: str, rewrite: str) -> str | None:
    new_markup = set(_MARKUP.findall(rewrite)) - set(_MARKUP.findall(original))
    new_characters = set(rewrite) - set(original)
    if new_markup or not all(map(str.isprintable, new_characters)):
        return "malformed"
    if other_language(original) or other_language(rewrite):
        return "not_english"
    if exchanges_number(original, rewrite):
        return "changed_number"
    return None
