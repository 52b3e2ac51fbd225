"""Filling each question's slots, one a shift, with distinct rewrites that pass the checks."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from vqagen.questions.text import is_unicode, rewrite_defect, tidy, wording
from vqagen.records import Rewrite, Verdict


class Request(NamedTuple):
    text: str
    shifts: list[str]
    rejected: list[Rewrite]


class Candidate(NamedTuple):
    text: str
    shift: str | None = None
    """None if it may fill any open slot, as a translation may."""
    defect: str | None = None


Propose = Callable[[list[Request], int], Awaitable[list[list[Candidate]]]]
Check = Callable[[list[tuple[str, str]]], Awaitable[list[Verdict]]]


class _Slots:
    def __init__(self, text: str, shifts: Sequence[str]) -> None:
        self.text, self.open = text, list(shifts)
        self.waiting: list[Candidate] = []
        self.outcomes: list[Rewrite] = []
        self._accepted: set[str] = set()
        self._seen: set[str] = set()

    def request(self) -> Request:
        rejected = [outcome for outcome in self.outcomes if outcome.shift in self.open]
        return Request(self.text, list(self.open), rejected)

    def offer(self, candidates: list[Candidate]) -> None:
        for candidate in candidates:
            text = tidy(candidate.text)
            defect = candidate.defect or rewrite_defect(self.text, text)
            if candidate.shift is None:
                # Beams repeat each other all the time; only a new wording counts as a try.
                if wording(text) in self._seen:
                    continue
                self._seen.add(wording(text))
            self.waiting.append(Candidate(text if is_unicode(text) else ascii(text), candidate.shift, defect))

    def next_to_check(self) -> list[Candidate]:
        """At most one candidate for each open slot, so that no check is wasted."""
        chosen: list[Candidate] = []
        while self.waiting and len(chosen) < len(self.open):
            candidate = self.waiting.pop(0)
            if candidate.defect:
                self.settle(candidate, Verdict(False, 0.0, candidate.defect))
            else:
                chosen.append(candidate)
        return chosen

    def settle(self, candidate: Candidate, verdict: Verdict) -> None:
        shift = candidate.shift or self.open[0]
        reason = verdict.reason or ("duplicate" if wording(candidate.text) in self._accepted else None)
        self.outcomes.append(Rewrite(self.text, shift, candidate.text, verdict.score, reason))
        if reason is None:
            self.open.remove(shift)
            self._accepted.add(wording(candidate.text))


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
