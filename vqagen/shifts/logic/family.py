"""Which questions get which logic rows. Yes and no are balanced over a split, so all is settled when it is planned."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vqagen.core.hashing import derive_seed
from vqagen.core.metrics.accuracy import normalized
from vqagen.core.metrics.logic import DISJUNCTION, LOGIC_SHIFTS, NEGATION, truth_of
from vqagen.core.metrics.yes_no import YES_NO
from vqagen.core.records import Photo, Question, Shift
from vqagen.core.settings import Recipe
from vqagen.core.text import wording
from vqagen.shifts.agreement import Unsure, new_label, require_sure
from vqagen.shifts.family import Declined, QuestionFamily, QuestionVariant, SourcePhoto
from vqagen.shifts.logic.composing import Part, composed, negations_giving
from vqagen.shifts.logic.statements import statement_of


class _Composition(NamedTuple):
    text: str
    is_true: bool
    made_from: list[str]
    negated: list[bool]


_Outcome = _Composition | str
"""The text is the reason why there is none."""


class Logic(QuestionFamily):
    name = "logic"
    sections = ("labels",)
    progress_name = "logic"
    gives_way = True

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, held_back=name == DISJUNCTION) for name in LOGIC_SHIFTS]

    def study(self, photos: list[Photo]) -> list[Any]:
        """For each photo and shift, an outcome for each question."""
        parts = [[self._part(question) for question in photo.questions] for photo in photos]
        usable = [[part for part in each if isinstance(part, Part)] for each in parts]
        made = {
            shift: self._negations(usable) if shift == NEGATION else self._pairs(shift, usable) for shift in self.chosen
        }
        return [
            {
                shift: [made[shift][part.question_id] if isinstance(part, Part) else part for part in each]
                for shift in made
            }
            for each in parts
        ]

    def finish(self, photo: SourcePhoto, result: None) -> Iterator[QuestionVariant | Declined]:
        for shift in photo.shifts:
            for question, outcome in zip(photo.questions, photo.study[shift], strict=True):
                if isinstance(outcome, str):
                    yield Declined(shift, question.question_id, outcome)
                    continue
                text, is_true, made_from, negated = outcome
                label = new_label(question, "yes" if is_true else "no")
                yield QuestionVariant(shift, question.question_id, text, label, made_from, negated=negated)

    def fault(self, question: Question, variant: QuestionVariant) -> None:
        """The usual checks would take two statements that begin alike for a loop."""
        return None

    def _part(self, question: Question) -> Part | str:
        answer = normalized(question.answer or "")
        if question.answer is not None and answer not in YES_NO:
            return "not_yes_or_no"
        try:
            require_sure(question, self.recipe.labels.agreement)
            return Part(question.question_id, statement_of(question.text), is_true=answer == "yes")
        except Unsure as unsure:
            return str(unsure)

    def _draw(self, *about: object) -> int:
        return derive_seed(self.recipe.seed, self.name, *about)

    def _negations(self, parts_by_photo: list[list[Part]]) -> dict[str, _Outcome]:
        """The commoner answer keeps only as many rows as the other has."""
        parts = sorted(
            (part for each in parts_by_photo for part in each), key=lambda part: self._draw(part.question_id)
        )
        outcomes: dict[str, _Outcome] = {part.question_id: "would_unbalance" for part in parts}
        true, false = ([part for part in parts if part.is_true == truth] for truth in (True, False))
        for pair in zip(true, false, strict=False):
            outcomes |= {part.question_id: _composition(NEGATION, [part], [True]) for part in pair}
        return outcomes

    def _pairs(self, shift: str, parts_by_photo: list[list[Part]]) -> dict[str, _Outcome]:
        """Either answer can be had from any two parts, by denying the right ones. So the answers take turns."""
        outcomes: dict[str, _Outcome] = {}
        pairs = []
        for parts in parts_by_photo:
            for part in parts:
                if part.statement.denied is None:
                    outcomes[part.question_id] = "no_plain_denial"
                elif partner := self._partner(shift, part, parts):
                    pairs.append([part, partner])
                else:
                    outcomes[part.question_id] = "no_partner"
        # Sorted so, neither part's own answer tells that of the whole.
        pairs.sort(key=lambda pair: (pair[0].is_true, pair[1].is_true, self._draw(shift, pair[0].question_id)))
        for turn, pair in enumerate(pairs, self._draw(shift) % 2):
            ways = negations_giving(turn % 2 == 0, shift, pair)
            negated = ways[self._draw(shift, pair[0].question_id, "negated") % len(ways)]
            outcomes[pair[0].question_id] = _composition(shift, pair, list(negated))
        return outcomes

    def _partner(self, shift: str, part: Part, parts: list[Part]) -> Part | None:
        """The next that suits, from a seeded place among the photo's."""
        start = self._draw(shift, part.question_id, "partner") % len(parts)
        for other in parts[start:] + parts[:start]:
            if other.can_come_second and wording(other.statement.affirmed) != wording(part.statement.affirmed):
                return other
        return None


def _composition(shift: str, parts: list[Part], negated: list[bool]) -> _Composition:
    is_true = truth_of(shift, [part.is_true for part in parts], negated)
    return _Composition(composed(shift, parts, negated), is_true, [part.question_id for part in parts], negated)
