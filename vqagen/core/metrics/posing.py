"""The one text that a model is given for a question, and the rotations of its options."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

SHORT_ANSWER = "Answer the question using a single word or phrase."
SINGLE_WORD = "Answer the question with a single word."
OPTION_LETTER = "Answer with the option's letter from the given choices directly."

_POINTS_UPWARDS = re.compile(
    r"\b(?:all|none|both|neither|either|any)(?: of)?(?: the)?(?: (?:option|answer|choice|statement)s)? above\b(?! the)"
    r"|^\u4ee5\u4e0a",  # "The above", in Chinese.
    re.IGNORECASE,
)
_CAPITAL = r"\(?\b[A-Z]\b\)?"
_SMALL = r"\(?\b[a-h]\b\)?"
_JOINED = r"(?:,? (?:and|or|nor|&) |, ?)"
_NAMES_LETTERS = re.compile(
    rf"{_CAPITAL}{_JOINED}{_CAPITAL}|{_SMALL}{_JOINED}{_SMALL}|\b(?:[Oo]ptions?|[Ss]ame as) {_CAPITAL}"
    r"|[A-H][\u548c\u6216\u3001][A-H]"
)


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
    if not choices or any(map(_NAMES_LETTERS.search, choices)):
        return 1
    turning = list(choices)
    while turning and _POINTS_UPWARDS.search(turning[-1]):
        turning.pop()
    return 1 if not turning or any(map(_POINTS_UPWARDS.search, turning)) else len(turning)


def rotated(choices: Sequence[str], rotation: int) -> list[str]:
    """Rotation 1 of red, green, blue is green, blue, red, as in VLMEvalKit."""
    count = rotation_count(choices) if rotation else 0
    return [*choices[rotation:count], *choices[:rotation], *choices[count:]]
