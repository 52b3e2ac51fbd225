"""The typing shifts as a family."""

import re
from collections.abc import Callable, Iterator

import numpy as np

from vqagen.checks.language import other_language
from vqagen.checks.leaks import leaks_answer
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Question, Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.family import Declined, QuestionFamily, QuestionVariant, SourcePhoto
from vqagen.shifts.typing.homophones import homophones
from vqagen.shifts.typing.keyboard import keyboard_typos
from vqagen.shifts.typing.punctuation import no_punctuation

_SLIPS: dict[str, Callable[[str, np.random.Generator], str]] = {
    "keyboard_typos": keyboard_typos,
    "no_punctuation": no_punctuation,
    "homophones": homophones,
}
# To "Does the sign say stpo?", the answer is no.
_QUOTES_WORDS = re.compile(
    r"""["\u201c\u00ab`]|(?<!\w)['\u2018]\w"""
    r"|\b(?:says?|said|saying|reads?|words?|phrase|letters?|written|printed|labell?ed|titled|(?:mis)?spel[lt]\w*) +\w"
    r"|^(?:is|are|does|do|can)\b.*\b(?:signs?|named?|text|label|title|called)\b",
    re.IGNORECASE,
)


class Typing(QuestionFamily):
    name = "typing"
    progress_name = "typing"
    gives_way = True

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, held_back=name == "homophones") for name in _SLIPS]

    def finish(self, photo: SourcePhoto, result: None) -> Iterator[QuestionVariant | Declined]:
        for question in photo.questions:
            yield from (self._variant(question, shift) for shift in photo.shifts)

    def fault(self, question: Question, variant: QuestionVariant) -> str | None:
        return "leaks_answer" if leaks_answer(question.text, variant.text, question.answer) else None

    def _variant(self, question: Question, shift: str) -> QuestionVariant | Declined:
        if _QUOTES_WORDS.search(question.text):
            return Declined(shift, question.question_id, "may_quote_words")
        if other_language(question.text):
            return Declined(shift, question.question_id, "not_english")
        rng = np.random.default_rng(derive_seed(self.recipe.seed, question.question_id, shift))
        text = _SLIPS[shift](question.text, rng)
        if text == question.text:
            return Declined(shift, question.question_id, "no_safe_slip")
        return QuestionVariant(shift, question.question_id, text)
