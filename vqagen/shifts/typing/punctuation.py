"""A question as it is typed in a hurry, without the marks that it can spare."""

import re

from numpy.random import Generator

from vqagen.core.lexicon import frequency

_MARK = re.compile(
    r"""
    (?: (?<=[\w).])\?[?!]*      # A question mark goes, unless it is the unknown of "3 + ? = 5".
      | (?<=[^\W\d]{2})\ \?$
      | (?<=[^\W\d]{2})[!.,;:]+ # The others go after a word, but not after a number or an option's letter.
    )(?=\s|$)
    """,
    re.VERBOSE,
)
_NUMBER_FOLLOWS = re.compile(r"\s+(?:\W?\d|(?:one|two|three|four|five|six|seven|eight|nine|ten)\b)", re.IGNORECASE)
_WITH_APOSTROPHE = re.compile(r"(?<![\w'\u2019-])([A-Za-z]{2,})['\u2019]([a-z]{1,2})\b")
_STILL_PLAIN = ("whats", "its", "thats", "hes", "shes", "whos", "wheres", "theres")


def no_punctuation(text: str, rng: Generator) -> str:
    # Without its comma, "twenty, one" would be another number.
    unmarked = _MARK.sub(lambda mark: mark[0] if _NUMBER_FOLLOWS.match(text, mark.end()) else "", text)
    if unmarked != text:
        unmarked = unmarked.rstrip()
    return _WITH_APOSTROPHE.sub(_without_apostrophe, unmarked)


def _without_apostrophe(word: re.Match[str]) -> str:
    """ "dog's" keeps it, since "dogs" are several, and so does "we're"."""
    joined = word[1] + word[2]
    is_safe = joined.lower() in _STILL_PLAIN or (word[2] != "s" and not frequency(joined.lower()))
    return joined if is_safe else word[0]
