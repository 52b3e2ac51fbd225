"""How much rewrites really reword their questions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from vqagen.core.text import tidy, words

# Turning a question into a clause moves or drops these, without rewording anything.
_MOVABLE = frozenset("a an the this that these those there is are was were do does did".split())  # noqa: SIM905
_OPENING_WORDS = 2
_MOSTLY = 0.5
_NOT_MEANT_TO_REWORD = ("typing", "unguarded")


def _spelt_alike(text: str) -> list[str]:
    return words(tidy(text).lower().replace("'s ", " is ").replace("colour", "color"))


def is_wrapper(question: str, rewrite: str) -> bool:
    """Whether the rewrite is the question's own words, in their order, with others put round or between them."""
    unmatched = [word for word in _spelt_alike(question) if word not in _MOVABLE]
    for word in _spelt_alike(rewrite):
        if unmatched and word == unmatched[0]:
            del unmatched[0]
    return not unmatched


def word_set(text: str) -> frozenset[str]:
    return frozenset(_spelt_alike(text))


def set_distance(some: frozenset[str], others: frozenset[str]) -> float:
    """Jaccard distance: 0 for the same words, 1 if none is shared."""
    return 1 - len(some & others) / max(1, len(some | others))


def word_distance(one: str, other: str) -> float:
    return set_distance(word_set(one), word_set(other))


class Strength(TypedDict):
    """Of one shift, or of one family."""

    rewrites: int
    wrappers: float
    commonest_opening: float
    word_distance: float


class StrengthReport(TypedDict):
    shifts: dict[str, Strength]
    families: dict[str, Strength]


@dataclass
class Tally:
    """The counts behind a Strength. Those of several shards add up."""

    rewrites: int = 0
    wrappers: int = 0
    distance: float = 0
    openings: Counter[str] = field(default_factory=Counter)

    def count(self, question: str, rewrite: str) -> None:
        self.rewrites += 1
        self.wrappers += is_wrapper(question, rewrite)
        self.distance += word_distance(question, rewrite)
        self.openings[" ".join(_spelt_alike(rewrite)[:_OPENING_WORDS])] += 1

    def add(self, other: "Tally") -> None:
        self.rewrites += other.rewrites
        self.wrappers += other.wrappers
        self.distance += other.distance
        self.openings.update(other.openings)


def _strength(shifts: list[Tally]) -> Strength:
    """Each shift has its own commonest opening. Pooled, 15 personas with a catchphrase each would look varied."""
    rewrites = sum(tally.rewrites for tally in shifts)
    return Strength(
        rewrites=rewrites,
        wrappers=round(sum(tally.wrappers for tally in shifts) / rewrites, 4),
        commonest_opening=round(sum(max(tally.openings.values()) for tally in shifts) / rewrites, 4),
        word_distance=round(sum(tally.distance for tally in shifts) / rewrites, 4),
    )


Tallies = dict[str, dict[str, Tally]]
"""By family, then by shift."""


def tally_rows(rows: Iterable[Mapping[str, Any]]) -> Tallies:
    tallies: Tallies = defaultdict(lambda: defaultdict(Tally))
    for row in rows:
        tallies[row["question_family"]][row["question_shift"]].count(row["source_question"], row["question"])
    return tallies


def summarize(parts: Iterable[Tallies]) -> StrengthReport:
    """The manifest's `strength`: the figures of each shift and of each family."""
    families: Tallies = defaultdict(lambda: defaultdict(Tally))
    for tallies in parts:
        for family, members in tallies.items():
            for shift, tally in members.items():
                families[family][shift].add(tally)
    shifts = {shift: tally for members in families.values() for shift, tally in members.items()}
    return {
        "shifts": {name: _strength([shifts[name]]) for name in sorted(shifts)},
        "families": {name: _strength(list(families[name].values())) for name in sorted(families)},
    }


def wrapper_warnings(strength: StrengthReport) -> list[str]:
    return [
        f"{figures['wrappers']:.0%} of the {family} rewrites are wrappers, which keep the question's words in their "
        "order. That is a weak shift: a model that passes it may still fail on real rewordings."
        for family, figures in strength["families"].items()
        if figures["wrappers"] > _MOSTLY and family not in _NOT_MEANT_TO_REWORD
    ]
