"""Putting statements together, in words that leave no doubt what "yes" means."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from vqagen.core.metrics.logic import CONJUNCTION, DISJUNCTION, NEGATION, truth_of
from vqagen.shifts.logic.statements import Statement

_FORMS = {
    NEGATION: "Is it false that {}?",
    CONJUNCTION: "Are both of these true: {}, and {}?",
    DISJUNCTION: "Is at least one of these true: {}, or {}?",
}
_PRONOUN = re.compile(r"(?i)\b(?:it|he|she|they|him|them)\b|^(?:its|his|her|their)\b")
# This "it" stands for nothing, so it cannot be taken for something in the first part.
_WEATHER = re.compile(
    r"it is (?:raining|snowing|sunny|cloudy|overcast|windy|foggy|daytime|day time|nighttime|night time|night|winter"
    r"|summer|an? \w+ day|\w+ outside)$"
)


class Part(NamedTuple):
    question_id: str
    statement: Statement
    is_true: bool

    @property
    def can_come_second(self) -> bool:
        """In "the dog is wet, and it is old", the dog would take over the other question's "it"."""
        text = self.statement.affirmed
        return self.statement.denied is not None and not (_PRONOUN.search(text) and not _WEATHER.match(text))


def negations_giving(answer: bool, shift: str, parts: Sequence[Part]) -> list[tuple[bool, ...]]:
    """Each way of denying some of two parts under which the whole has this answer."""
    truths = [part.is_true for part in parts]
    return [each for each in product([False, True], repeat=len(parts)) if truth_of(shift, truths, each) == answer]


def composed(shift: str, parts: Sequence[Part], negated: Sequence[bool]) -> str:
    if shift == NEGATION:
        return _FORMS[shift].format(parts[0].statement.affirmed)
    statements = (part.statement for part in parts)
    pairs = zip(statements, negated, strict=True)
    return _FORMS[shift].format(*(each.denied if is_negated else each.affirmed for each, is_negated in pairs))
