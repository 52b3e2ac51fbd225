"""The types of question whose answers `--protocol changing_priors` changes, and how far it has changed them."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from vqagen.core.metrics.accuracy import normalized
from vqagen.core.metrics.keys import Scoring, key_for
from vqagen.core.records import Question
from vqagen.core.text import words

PROTOCOL = "changing_priors"
TRAIN, SAME, CHANGED = "train", "val", "test"

PriorFigures = dict[str, dict[str, float]]
"""By split, and then by name. docs/priors.md defines each."""


class Group(NamedTuple):
    kind: str
    answer: str


def kind_of(text: str, question_type: str | None) -> str:
    """The source's type, or else the first two words."""
    return question_type or " ".join(words(text)[:2])


def group_of(question: Question) -> Group:
    answer = question.answer or ""
    # Normalising leaves nothing of an answer such as "A".
    return Group(kind_of(question.text, question.question_type), normalized(answer) or answer.lower())


def prior_figures(questions: Mapping[str, list[Question]], scoring: Scoring) -> PriorFigures:
    """Of val and of test, each beside train. `questions` are by split."""
    trained = _Answers(questions[TRAIN])
    figures = {}
    for split in (SAME, CHANGED):
        answers, total = _Answers(questions[split]), len(questions[split])
        within_types = sum(
            votes.total() / total * _distance(votes, trained.votes_by_kind.get(kind, Counter()))
            for kind, votes in answers.votes_by_kind.items()
        )
        shares = {
            "distance": _distance(answers.votes, trained.votes),
            "distance_within_types": within_types,
            "answers_in_train": fmean(group_of(each).answer in trained.labels for each in questions[split]),
            "commonest_answer_score": fmean(trained.score_of_commonest(each, scoring) for each in questions[split]),
        }
        figures[split] = {"questions": total} | {name: round(100 * share, 2) for name, share in shares.items()}
    return figures


class _Answers:
    def __init__(self, questions: list[Question]) -> None:
        self.votes: Counter[str] = Counter()
        """Each question's votes add up to 1."""
        self.votes_by_kind: dict[str, Counter[str]] = defaultdict(Counter)
        self.labels: set[str] = set()
        written: dict[str, Counter[str]] = defaultdict(Counter)
        for question in questions:
            kind, label = group_of(question)
            self.labels.add(label)
            written[kind][question.answer or ""] += 1
            for answer in question.answers or ():
                for tally in (self.votes, self.votes_by_kind[kind]):
                    tally[normalized(answer)] += 1 / len(question.answers or ())  # type: ignore[assignment]
        self._commonest = {kind: answers.most_common(1)[0][0] for kind, answers in written.items()}

    def score_of_commonest(self, question: Question, scoring: Scoring) -> float:
        guess = self._commonest.get(group_of(question).kind, "")
        return key_for(scoring, question.answer or "", question.answers or [], question.choices).mark(guess, 0).score


def _distance(some: Counter[str], others: Counter[str]) -> float:
    """Total variation: 0 for the same distribution, 1 if no answer is shared."""
    own_total, other_total = some.total(), others.total()
    return 1 - sum(
        min(some[answer] / own_total, others[answer] / other_total) for answer in some.keys() & others.keys()
    )
