"""Taking apart a question that has its options, a hint or an instruction written inside it."""

import re
from functools import cache
from itertools import product
from typing import NamedTuple

from vqagen.core.metrics.posing import LETTERS, OPTION_LETTER, SHORT_ANSWER, SINGLE_WORD
from vqagen.sources.base import BadRecord

# predict adds the instruction, so that every view has the same one and none is rewritten.
_INSTRUCTIONS = (
    SHORT_ANSWER,
    SINGLE_WORD,
    OPTION_LETTER,
    "Please answer directly with only the letter of the correct option and nothing else.",
    "Please answer directly with a single word or number.",
    "Please select the correct answer from the options above.",
)
_MARKS = ("({})", "{}.", "{}:", "{})")
_LAST_INSTRUCTION = re.compile(
    r"(?:\n\s*|(?<=\.) +)(?:Answer:|(?:Please )?(?:[Aa]nswer|[Rr]espond|[Rr]eply|[Ss]elect|[Cc]hoose)\b[^\n]*"
    r"\b(?:letter|option|choice)s?\b[^\n]*)\s*\Z"
)
_NOUN_FOR_THE_IMAGE = r"\b(diagram|figure|image|picture|photo|table|graph|chart|map|below|above) "
_HEADING = r"(?:^|\s)(?:Options|Choices|Possible answers):\s*"
# Where the first option may stand, from the surest.
_PLACES = (_HEADING, r"\n\s*", r"(?<=[?.])\s+")
_HINT = re.compile(r"(?:(?:Hint|Context):(?P<hint>.*?)\n)?\s*Question:(?P<question>.+)", re.DOTALL)
_IMAGE_MARK = re.compile(r"<image ?(\d+)>")


class Parts(NamedTuple):
    question: str
    choices: list[str] | None = None
    context: str | None = None


def without_instruction(text: str) -> str:
    for instruction in _INSTRUCTIONS:
        text = text.removesuffix(instruction.rstrip(".")).removesuffix(instruction).rstrip() or text
    return text


def without_image_marks(text: str) -> str:
    """MMMU writes <image 1> where its picture goes. Inside a sentence, that stands for a noun."""
    numbers = set(_IMAGE_MARK.findall(text))
    if len(numbers) > 1:
        raise BadRecord("it is about several images")
    if not numbers:
        return text
    mark = _IMAGE_MARK.pattern
    text = re.sub(rf"(?:^|(?<=[.?!:\n]))[ \t]*{mark}(?=\s*$|\s+[A-Z]|\s*\n)", "", text)
    text = re.sub(_NOUN_FOR_THE_IMAGE + mark, r"\1", text)
    return _IMAGE_MARK.sub("the image", text).strip() or "the image"


def seems_to_list_options(text: str) -> bool:
    first = re.search(r"(?<!\w)[Aa][.):]", text)
    return bool(first and re.search(r"(?<!\w)[Bb][.):]", text[first.end() :]))


def split_options(text: str) -> Parts:
    """The options must run to the end of the text, from a line's start, a heading or the end of a sentence."""
    if not seems_to_list_options(text):
        return Parts(text)
    body = _LAST_INSTRUCTION.sub("", text)
    for place, style, letters in product(_PLACES, _MARKS, (LETTERS, LETTERS.lower())):
        marks = _patterns(style, letters)
        starts = list(re.finditer(rf"{place}{marks[0]}\s*", body))
        if starts and (choices := _options(body[starts[-1].end() :], marks, has_heading=place == _HEADING)):
            question = body[: starts[-1].start()].strip()
            if hinted := _HINT.fullmatch(question):
                return Parts(hinted["question"].strip(), choices, (hinted["hint"] or "").strip() or None)
            return Parts(question, choices)
    return Parts(text)


@cache
def _patterns(style: str, letters: str) -> list[str]:
    return [re.escape(style.format(letter)) for letter in letters]


def _options(text: str, marks: list[str], has_heading: bool) -> list[str] | None:
    """`text` starts with the words of the first option. `marks` are patterns for each option's letter."""
    separators = (r"\s*\n\s*{}[ \t]*", r"[,;]\s+{}(?: +|$)", r"\s+{}(?: +|$)")
    separator = next((each for each in separators if re.search(each.format(marks[1]), text)), None)
    if separator is None:
        return None
    options = []
    for letter, mark in zip(LETTERS[1:], marks[1:], strict=True):
        option, *rest = re.split(separator.format(mark), text)
        if len(rest) > 1:
            raise BadRecord(f"the letter {letter} comes twice among its options, so they cannot be told apart")
        options.append(option.strip())
        if not rest:
            break
        text = rest[0]
    else:
        options.append(text.strip())
    # Where more lines follow the last, these were statements or a passage, and the question comes after them.
    has_more = "\n" in options[-1] and not any("\n" in option for option in options[:-1])
    return None if has_more and not has_heading else options
