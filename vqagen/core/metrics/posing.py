"""The one text that a model is given for a question, and the rotations of its options."""

import re
from collections.abc import Sequence
from functools import cache
from string import ascii_uppercase as LETTERS

SHORT_ANSWER = "Answer the question using a single word or phrase."
SINGLE_WORD = "Answer the question with a single word."
OPTION_LETTER = "Answer with the option's letter from the given choices directly."

_POINTS_UPWARDS = re.compile(
    r"\b(?:all|none|both|neither|either|any)(?: of)?(?: the)?(?: (?:option|answer|choice|statement)s)? above\b(?! the)"
    r"|^\u4ee5\u4e0a",  # "The above", in Chinese.
    re.IGNORECASE,
)
_JOINED = r"(?:,? (?:and|or|nor|&) |, ?|[\u548c\u6216\u3001])"


@cache
def _naming_letters(options: int) -> re.Pattern[str]:
    """Among four options, "P and Q" are points of a figure, and "A and B" may be other options."""
    letters = LETTERS[:options]
    capital, small = (rf"\(?(?<![A-Za-z])[{each}](?![A-Za-z])\)?" for each in (letters, letters.lower()))
    return re.compile(rf"{capital}{_JOINED}{capital}|{small}{_JOINED}{small}|\b(?:[Oo]ptions?|[Ss]ame as) {capital}")


def posed(question: str, choices: Sequence[str] | None = None, context: str | None = None) -> str:
    options = [f"{LETTERS[at]}. {text}" for at, text in enumerate(choices or ())]
    return "\n".join([*([context] if context else []), question, *options])


def usual_instruction(metric: str, has_options: bool) -> str:
    """The wordings are lmms-eval's, so that scores compare with published ones."""
    if has_options:
        return OPTION_LETTER
    return SINGLE_WORD if metric == "relaxed" else SHORT_ANSWER


def letter_of(answer: str, choices: Sequence[str]) -> str:
    return LETTERS[list(choices).index(answer)]


def rotation_count(choices: Sequence[str] | None) -> int:
    """How many orders circular evaluation asks, the stored one included.

    Moving "Both A and B" would make it mean something else, so such a question has one order.
    "None of the above" stays last, while the options before it turn.
    """
    if not choices or any(map(_naming_letters(len(choices)).search, choices)):
        return 1
    turning = list(choices)
    while turning and _POINTS_UPWARDS.search(turning[-1]):
        turning.pop()
    return 1 if not turning or any(map(_POINTS_UPWARDS.search, turning)) else len(turning)


def rotated(choices: Sequence[str], rotation: int) -> list[str]:
    """Rotation 1 of red, green, blue is green, blue, red, as in VLMEvalKit."""
    count = rotation_count(choices) if rotation else 0
    return [*choices[rotation:count], *choices[:rotation], *choices[count:]]
