"""Slips of the finger on a QWERTY keyboard."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache

from numpy.random import Generator

from vqagen.core.lexicon import frequency, words_one_slip_from

_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_WORDS_PER_TYPO = 5
# Whole words of four letters or more. One with a capital may be a name, unless it opens the question.
_WORD = re.compile(r"(?:^[A-Z]|(?<!\S)[a-z])[a-z]{3,19}(?=[?!.,;:]*(?:\s|$))")
_NUMBER = re.compile(
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh"
    r"|nine)t(?:y|ie)|hundred|thousand|[mb]illion|dozen|half|halve|quarter|first|second|third|fifth|eighth|ninth|twelfth"
    r"|once|twice|single|double|triple|pair|both|none|[ivxlc]+)(?:th)?(?:s|es)?"
)
# A reader does not think of a word that is this much rarer than the one meant.
_RARER = 1000


def keyboard_typos(text: str, rng: Generator) -> str:
    """In about one word of five."""
    found = [word for word in _WORD.finditer(text) if frequency(word[0].lower())]
    found = [word for word in found if not _NUMBER.fullmatch(word[0].lower())]
    wanted = math.ceil(len(text.split()) / _WORDS_PER_TYPO)
    typos: dict[int, str] = {}
    for at in rng.permutation(len(found)):
        if len(typos) < wanted and (typo := _typo_of(found[at][0], rng)):
            typos[found[at].start()] = typo
    return _WORD.sub(lambda word: typos.get(word.start(), word[0]), text)


def _typo_of(word: str, rng: Generator) -> str | None:
    kinds = _slips(word.lower())
    for kind in rng.permutation(len(kinds)):
        for at in rng.permutation(len(kinds[kind])):
            if can_only_be(word.lower(), typo := kinds[kind][at]):
                return word[0] + typo[1:]
    return None


@lru_cache(maxsize=200_000)
def can_only_be(word: str, typo: str) -> bool:
    """Whether the typo is no word, and is one slip from no other: "cst" could be "cat" or "cut"."""
    rivals = words_one_slip_from(typo) - {word}
    return not frequency(typo) and all(frequency(rival) * _RARER < frequency(word) for rival in rivals)


def _slips(word: str) -> list[list[str]]:
    """By kind: a neighbouring key, two letters exchanged, one left out, one struck twice. The first letter stays."""
    places = range(1, len(word))
    return [
        [word[:at] + key + word[at + 1 :] for at in places for key in _neighbours(word[at])],
        [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in places[:-1]],
        [word[:at] + word[at + 1 :] for at in places],
        [word[:at] + word[at] + word[at:] for at in places],
    ]


def _neighbours(letter: str) -> Iterator[str]:
    row = next(number for number, keys in enumerate(_ROWS) if letter in keys)
    column = _ROWS[row].index(letter)
    # Each row starts half a key to the right of the one above.
    for down, across in ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0)):
        if 0 <= row + down < len(_ROWS) and 0 <= column + across < len(_ROWS[row + down]):
            yield _ROWS[row + down][column + across]
