"""Which labels are sure enough to reason from, and the labels that follow."""

from vqagen.core.metrics.accuracy import normalized
from vqagen.core.records import Label, Question


class Unsure(Exception):
    """No row is to be made. The message is the reason, as the manifest counts it."""


def require_sure(question: Question, least_agreement: float) -> None:
    """A source with one answer for each question agrees with itself."""
    if question.answer is None or not question.answers:
        raise Unsure("no_label")
    if question.choices or question.context:
        raise Unsure("has_options_or_context")
    votes = [normalized(answer) for answer in question.answers]
    if votes.count(normalized(question.answer)) / len(votes) < least_agreement:
        raise Unsure("annotators_disagree")


def new_label(question: Question, answer: str) -> Label:
    """In the source's case and with as many votes, so that the metric treats it as it does the source's."""
    assert question.answer is not None and question.answers is not None
    if question.answer.isupper():
        answer = answer.upper()
    elif question.answer.istitle():
        answer = answer.title()
    return Label(answer, [answer] * len(question.answers))
