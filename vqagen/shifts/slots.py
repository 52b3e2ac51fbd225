"""Filling each question's slots, one a shift, with distinct rewrites that pass the checks."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from vqagen.checks.order import Check, text_fault
from vqagen.checks.strength import is_wrapper, set_distance, word_set
from vqagen.core.records import Rewrite, Verdict
from vqagen.core.text import is_unicode, tidy, wording


class OpenSlots(NamedTuple):
    """What one text still needs."""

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


class Offer(NamedTuple):
    """A candidate, with all that choosing it takes already worked out. That spares the driver, which chooses."""

    candidate: Candidate
    wording: str
    words: frozenset[str]
    is_wrapper: bool


Propose = Callable[[list[OpenSlots], int], Awaitable[list[list[Offer]]]]


def as_offers(wanted: list[OpenSlots], proposals: list[list[Candidate]]) -> list[list[Offer]]:
    return [
        [_as_offer(slots.text, candidate) for candidate in candidates]
        for slots, candidates in zip(wanted, proposals, strict=True)
    ]


def _as_offer(original: str, candidate: Candidate) -> Offer:
    text = tidy(candidate.text)
    defect = candidate.defect or text_fault(original, text)
    tidied = candidate._replace(text=text if is_unicode(text) else ascii(text), defect=defect)
    if defect:
        return Offer(tidied, wording(text), frozenset(), is_wrapper=False)
    return Offer(tidied, wording(text), word_set(text), is_wrapper(original, text))


class _Slots:
    def __init__(self, text: str, shifts: Sequence[str]) -> None:
        self.text, self.open = text, list(shifts)
        self.outcomes: list[Rewrite] = []
        self._waiting: list[Offer] = []
        self._accepted: list[Offer] = []
        self._round_trips_seen: set[tuple[str, str]] = set()

    def still_wanted(self) -> OpenSlots:
        rejected = [outcome for outcome in self.outcomes if outcome.shift in self.open]
        return OpenSlots(self.text, list(self.open), rejected)

    def offer(self, offers: list[Offer]) -> None:
        for offer in offers:
            candidate = offer.candidate
            if not self._has_room_for(candidate.shifts):
                continue
            if candidate.pivot:
                # Beams repeat each other all the time; only a new wording counts as a try.
                if (candidate.pivot, offer.wording) in self._round_trips_seen:
                    continue
                self._round_trips_seen.add((candidate.pivot, offer.wording))
            if candidate.defect:
                self.settle(offer, Verdict(False, 0.0, candidate.defect))
            else:
                self._waiting.append(offer)

    def next_to_check(self) -> list[Offer]:
        """For each persona or pivot, its best candidate.

        A pivot's slots are filled one by one, so that an earlier one does not depend on which later ones are wanted.
        """
        rivals: dict[tuple[str, ...], list[Offer]] = defaultdict(list)
        for offer in self._waiting:
            rivals[offer.candidate.shifts].append(offer)
        best = {shifts: max(group, key=self._merit) for shifts, group in rivals.items() if self._has_room_for(shifts)}
        self._waiting = [
            offer
            for offer in self._waiting
            if offer.candidate.shifts in best and offer is not best[offer.candidate.shifts]
        ]
        return list(best.values())

    def settle(self, offer: Offer, verdict: Verdict) -> None:
        candidate = offer.candidate
        shift = next(shift for shift in self.open if shift in candidate.shifts)
        reason = verdict.reason
        if reason is None and any(offer.wording == accepted.wording for accepted in self._accepted):
            reason = "duplicate"
        self.outcomes.append(Rewrite(self.text, shift, candidate.text, verdict.score, reason, candidate.pivot))
        if reason is None:
            self.open.remove(shift)
            self._accepted.append(offer)

    def _has_room_for(self, shifts: tuple[str, ...]) -> bool:
        return any(shift in self.open for shift in shifts)

    @cached_property
    def _words(self) -> frozenset[str]:
        return word_set(self.text)

    def _merit(self, offer: Offer) -> tuple[bool, float]:
        """A wrapper comes last. Round trips then go by their distance, and a persona's by their likelihood."""
        if not offer.candidate.pivot:
            return not offer.is_wrapper, offer.candidate.likelihood
        others = [self._words, *(accepted.words for accepted in self._accepted)]
        return not offer.is_wrapper, min(set_distance(offer.words, other) for other in others)


async def fill_slots(
    wanted: Mapping[str, Sequence[str]], propose: Propose, check: Check, attempts: int
) -> list[Rewrite]:
    """Every candidate that was tried for the `wanted` shifts of each text, accepted or not."""
    questions = [_Slots(text, shifts) for text, shifts in wanted.items()]
    for attempt in range(attempts):
        unfilled = [question for question in questions if question.open]
        if not unfilled:
            break
        proposals = await propose([question.still_wanted() for question in unfilled], attempt)
        for question, offers in zip(unfilled, proposals, strict=True):
            question.offer(offers)
        while turn := [(question, offer) for question in unfilled for offer in question.next_to_check()]:
            verdicts = await check([(question.text, offer.candidate.text) for question, offer in turn])
            for (question, offer), verdict in zip(turn, verdicts, strict=True):
                question.settle(offer, verdict)
    return [outcome for question in questions for outcome in question.outcomes]
