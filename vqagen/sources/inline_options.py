"""Taking apart a question that has its options, a hint or an instruction written inside it."""

import re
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
_HEADING = r"(?:Options|Choices|Possible answers):\s*"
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
    return _IMAGE_MARK.sub("the image", text).strip() or "the image"


def split_options(text: str) -> Parts:
    """The options must run to the end of the text, from a line's start, a heading or the question mark."""
    for mark in _MARKS:
        start = re.compile(rf"(?:(?:^|\s){_HEADING}|\n\s*|(?<=\?)\s+){re.escape(mark.format('A'))}\s+")
        firsts = list(start.finditer(text))
        if firsts and (choices := _options(text[firsts[-1].end() :], mark)):
            question = text[: firsts[-1].start()].strip()
            if hinted := _HINT.fullmatch(question):
                return Parts(hinted["question"].strip(), choices, (hinted["hint"] or "").strip() or None)
            return Parts(question, choices)
    return Parts(text)


def _options(text: str, mark: str) -> list[str] | None:
    """`text` starts with the words of option A."""
    second = re.escape(mark.format("B"))
    gap = next((each for each in (r"\s*\n\s*", r"[,;]\s+", r"\s+") if re.search(rf"{each}{second}\s", text)), None)
    if gap is None:
        return None
    options = []
    for letter in LETTERS[1:]:
        option, *rest = re.split(rf"{gap}{re.escape(mark.format(letter))}(?:[ \t]+|$)", text)
        if len(rest) > 1:
            raise BadRecord(f"{mark.format(letter)} comes twice among its options, so they cannot be told apart")
        options.append(option.strip())
        if not rest:
            break
        text = rest[0]
    # Where more lines follow the last, these were statements or a passage, and the question comes after them.
    has_more = "\n" in options[-1] and not any("\n" in option for option in options[:-1])
    return None if has_more or len(options) < 2 else options
