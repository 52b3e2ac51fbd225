"""The metrics by name, and the key that marks replies to one question."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, NamedTuple, get_args

from . import open_answers
from .accuracy import FEWEST_ANSWERS_FOR_CONSENSUS, AnswerKey, Mode, answer_key, normalized
from .letters import read_option
from .option_words import UNREADABLE
from .posing import rotated
from .yes_no import YES_NO, read_yes_or_no

Metric = Literal["vqa", "exact", "choice", "anls", "relaxed", "pope"]
METRICS: tuple[Metric, ...] = get_args(Metric)
OPEN = -2

_COMPARISONS = {
    "exact": open_answers.exact,
    "choice": open_answers.exact_or_same_number,
    "anls": open_answers.anls,
    "relaxed": open_answers.relaxed,
}


class Scoring(NamedTuple):
    """How a dataset is scored, unless the user says otherwise."""

    metric: Metric = "vqa"
    mode: Mode = "official"
    """For the vqa metric."""
    circular: bool = False
    """Whether its published scores are of circular evaluation."""


class Mark(NamedTuple):
    score: float
    option: int = OPEN
    """The chosen option's position in the stored order, or UNREADABLE. Yes and no are POPE's options."""


# Votes give few distinct scores, and a large file has tens of millions of replies.
_mark_of_votes = cache(Mark)


class VotesKey(NamedTuple):
    votes: AnswerKey

    def mark(self, reply: str, rotation: int = 0) -> Mark:
        # Normalising makes nothing of "a", so a blank reply would match that answer.
        return _mark_of_votes(self.votes.score(reply) if reply.strip() else 0.0)


class SpellingsKey(NamedTuple):
    answers: Sequence[str]
    compare: Callable[[str, str], float]

    def mark(self, reply: str, rotation: int = 0) -> Mark:
        return Mark(max(self.compare(reply, answer) for answer in self.answers) if reply.strip() else 0.0)


class OptionsKey(NamedTuple):
    choices: Sequence[str]
    answer: str

    def mark(self, reply: str, rotation: int = 0) -> Mark:
        shown = rotated(self.choices, rotation)
        at = read_option(reply, shown)
        if at is None:
            return Mark(0.0, UNREADABLE)
        return Mark(float(shown[at] == self.answer), list(self.choices).index(shown[at]))


class YesNoKey(NamedTuple):
    answer: str

    def mark(self, reply: str, rotation: int = 0) -> Mark:
        said = read_yes_or_no(reply)
        return Mark(0.0, UNREADABLE) if said is None else Mark(float(said == self.answer), YES_NO.index(said))


Key = VotesKey | SpellingsKey | OptionsKey | YesNoKey


def key_for(scoring: Scoring, answer: str, answers: Sequence[str], choices: Sequence[str] | None = None) -> Key:
    """A question with options is marked by its option, whatever the metric of the others."""
    if choices:
        return OptionsKey(choices, answer)
    if scoring.metric == "pope":
        return YesNoKey(open_answers.exact_form(answer))
    if scoring.metric != "vqa":
        return SpellingsKey([answer, *answers], _COMPARISONS[scoring.metric])
    votes = answer_key(answers, scoring.mode, answer)
    if votes.normalizing and len(answers) < FEWEST_ANSWERS_FOR_CONSENSUS and not normalized(answer, scoring.mode):
        # The label "A" would equal "the", and any punctuation.
        return SpellingsKey([answer, *answers], open_answers.exact)
    return VotesKey(votes)


def meaning(metric: Metric, reply: str) -> str:
    """Equal for two open replies that the metric cannot tell apart."""
    if metric == "vqa":
        return normalized(reply)
    number = open_answers.number_in(reply) if metric in ("relaxed", "choice") else None
    return open_answers.exact_form(reply) if number is None else repr(number)
