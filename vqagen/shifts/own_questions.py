"""Users' own question shifts. They are the `custom` family, or `unguarded` if guard.skip names them."""

from collections.abc import Iterator

import numpy as np

from vqagen.core import plugins
from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Question, Shift
from vqagen.core.settings import Recipe
from vqagen.core.shift_words import users_functions
from vqagen.core.text import MAX_QUESTION_CHARACTERS, question_defect
from vqagen.shifts.family import Declined, Family, QuestionFamily, QuestionVariant, RewritingFamily, SourcePhoto
from vqagen.shifts.needs import Needs
from vqagen.shifts.own_functions import OwnFunctions
from vqagen.shifts.slots import Candidate, OpenSlots


def _own_names(recipe: Recipe) -> list[str]:
    names = [*plugins.registered(plugins.QUESTION_SHIFTS), *users_functions(recipe.question_shifts)]
    for name in recipe.guard.skip:
        if name not in names:
            raise InputError(f"guard.skip takes the function names of your own question shifts, and {name!r} is none.")
    return names


class _OwnQuestions(Family):
    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        super().__init__(recipe, chosen)
        self._functions = OwnFunctions("question", recipe.question_shifts)

    def find(self, needs: Needs) -> None:
        self._functions.find(needs, self.chosen)

    def _rewritten(self, text: str, shift: str, attempt: int) -> str:
        rng = np.random.default_rng(derive_seed(self.recipe.seed, text, shift, attempt))
        rewrite = self._functions.call(shift, text, rng)
        if not isinstance(rewrite, str):
            raise InputError(f"The question shift {shift} must return a string.")
        return rewrite


class GuardedRewrites(_OwnQuestions, RewritingFamily):
    name = "custom"
    needs_english = False

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, chosen_by="name") for name in _own_names(recipe) if name not in recipe.guard.skip]

    def finish(self, wanted: list[OpenSlots], attempt: int, result: None) -> list[list[Candidate]]:
        return [
            [Candidate(self._rewritten(slots.text, shift, attempt), (shift,)) for shift in slots.shifts]
            for slots in wanted
        ]


class UnguardedRewrites(_OwnQuestions, QuestionFamily):
    """Their text is kept to the letter, since case, spacing or an odd character may be the whole shift."""

    name = "unguarded"
    progress_name = "unguarded"

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, chosen_by="name") for name in _own_names(recipe) if name in recipe.guard.skip]

    def finish(self, photo: SourcePhoto, result: None) -> Iterator[QuestionVariant | Declined]:
        for question in photo.questions:
            yield from (self._variant(question, shift) for shift in photo.shifts)

    def fault(self, question: Question, variant: QuestionVariant) -> None:
        return None

    def _variant(self, question: Question, shift: str) -> QuestionVariant | Declined:
        for attempt in range(self.recipe.rewrites.attempts):
            text = self._rewritten(question.text, shift, attempt)
            if text != question.text and not question_defect(text, 2 * MAX_QUESTION_CHARACTERS):
                return QuestionVariant(shift, question.question_id, text)
        return Declined(shift, question.question_id, "copy" if text == question.text else "malformed")
