"""Filling each question's slots, one a shift, with distinct rewrites that pass the checks."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from vqagen.checks.strength import is_wrapper, word_distance
from vqagen.core.records import Rewrite, Verdict
from vqagen.core.text import is_unicode, rewrite_defect, tidy, wording


class OpenSlots(NamedTuple):
    text: str
    shifts: list[str]
    rejected: list[Rewrite]


class Candidate(NamedTuple):
    text: str
    shifts: tuple[str, ...]
    """The slots that it may fill: a persona's own, or any of its pivot's."""
    defect: str | None = None
    pivot: str | None = None
    likelihood: float = 1
    """By its writer, if that says."""


Propose = Callable[[list[OpenSlots], int], Awaitable[list[list[Candidate]]]]
Check = Callable[[list[tuple[str, str]]], Awaitable[list[Verdict]]]


class _Slots:
    def __init__(self, text: str, shifts: Sequence[str]) -> None:
        self.text, self.open = text, list(shifts)
        self.outcomes: list[Rewrite] = []
        self._waiting: list[Candidate] = []
        self._accepted: list[str] = []
        self._round_trips_seen: set[tuple[str, str]] = set()

    def request(self) -> OpenSlots:
        rejected = [outcome for outcome in self.outcomes if outcome.shift in self.open]
        return OpenSlots(self.text, list(self.open), rejected)

    def offer(self, candidates: list[Candidate]) -> None:
        for candidate in candidates:
            text = tidy(candidate.text)
            if set(candidate.shifts).isdisjoint(self.open):
                continue
            if candidate.pivot:
                # Beams repeat each other all the time; only a new wording counts as a try.
                if (candidate.pivot, wording(text)) in self._round_trips_seen:
                    continue
                self._round_trips_seen.add((candidate.pivot, wording(text)))
            defect = candidate.defect or rewrite_defect(self.text, text)
            candidate = candidate._replace(text=text if is_unicode(text) else ascii(text))
            if defect:
                self.settle(candidate, Verdict(False, 0.0, defect))
            else:
                self._waiting.append(candidate)

    def next_to_check(self) -> list[Candidate]:
        """For each persona or pivot, its best candidate.

        A pivot's slots are filled one by one, so that an earlier one does not depend on which later ones are wanted.
        """
        rivals: dict[tuple[str, ...], list[Candidate]] = defaultdict(list)
        for candidate in self._waiting:
            if not set(candidate.shifts).isdisjoint(self.open):
                rivals[candidate.shifts].append(candidate)
        chosen = [max(group, key=self._merit) for group in rivals.values()]
        for candidate in chosen:
            self._waiting.remove(candidate)
        return chosen

    def _merit(self, candidate: Candidate) -> tuple[bool, float]:
        """A wrapper comes last. Round trips then go by their distance, and a persona's by their likelihood."""
        is_reworded = not is_wrapper(self.text, candidate.text)
        if not candidate.pivot:
            return is_reworded, candidate.likelihood
        return is_reworded, min(word_distance(candidate.text, other) for other in [self.text, *self._accepted])

    def settle(self, candidate: Candidate, verdict: Verdict) -> None:
        shift = next(shift for shift in self.open if shift in candidate.shifts)
        is_duplicate = wording(candidate.text) in map(wording, self._accepted)
        reason = verdict.reason or ("duplicate" if is_duplicate else None)
        self.outcomes.append(Rewrite(self.text, shift, candidate.text, verdict.score, reason, candidate.pivot))
        if reason is None:
            self.open.remove(shift)
            self._accepted.append(candidate.text)


async def fill_slots(
    wanted: Mapping[str, Sequence[str]], propose: Propose, check: Check, attempts: int
) -> list[Rewrite]:
    """Every candidate that was tried for the `wanted` shifts of each text, accepted or not."""
    questions = [_Slots(text, shifts) for text, shifts in wanted.items()]
    for attempt in range(attempts):
        unfilled = [question for question in questions if question.open]
        if not unfilled:
            break
        proposals = await propose([question.request() for question in unfilled], attempt)
        for question, candidates in zip(unfilled, proposals, strict=True):
            question.offer(candidates)
        while turn := [(question, candidate) for question in unfilled for candidate in question.next_to_check()]:
            verdicts = await check([(question.text, candidate.text) for question, candidate in turn])
            for (question, candidate), verdict in zip(turn, verdicts, strict=True):
                question.settle(candidate, verdict)
    return [outcome for question in questions for outcome in question.outcomes]
