"""Filling the slots of a few texts for one family: its proposals, their checks, and further attempts."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from vqagen.checks.judge import Judge
from vqagen.checks.order import Pairs, model_verdicts
from vqagen.checks.screening import GuardStandard, Screened, screen
from vqagen.core.records import Verdict
from vqagen.dataset.stored_rewrites import as_lines
from vqagen.shifts.family import RewritingFamily
from vqagen.shifts.slots import Offer, OpenSlots, as_offers, fill_slots
from vqagen.stages.job import Job, family_of
from vqagen.stages.steps import Steps
from vqagen.stages.worker_models import GUARD, with_models

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat

_PAIRS_PER_TASK = 512

RunSteps = Callable[[Steps], Awaitable[Any]]


class _Proposing(Steps):
    def __init__(self, job: Job, family: RewritingFamily, wanted: list[OpenSlots], attempt: int) -> None:
        self._job, self._wanted, self._attempt = job, wanted, attempt
        self.name, self.uses_device = family.name, family.uses_device

    def prepare(self) -> Any:
        return family_of(self._job, self.name).prepare(self._wanted, self._attempt)

    def run(self, prepared: Any) -> Any:
        if not self.uses_device:
            return family_of(self._job, self.name).run(prepared)
        with with_models(self._job, self.name) as family:
            return family.run(prepared)

    def finish(self, result: Any) -> list[list[Offer]]:
        return as_offers(self._wanted, family_of(self._job, self.name).finish(self._wanted, self._attempt, result))


class _Guarding(Steps):
    name, uses_device = GUARD, True

    def __init__(self, job: Job, pairs: Pairs, standard: GuardStandard) -> None:
        self._job, self._pairs, self._standard = job, pairs, standard

    def prepare(self) -> list[Screened]:
        return [screen(original, rewrite) for original, rewrite in self._pairs]

    def run(self, prepared: list[Screened]) -> list[Verdict]:
        with with_models(self._job, GUARD) as guard:
            return guard.check_screened(prepared, self._standard)

    def finish(self, result: list[Verdict]) -> list[Verdict]:
        return result


async def rewrite_texts(
    job: Job, family: RewritingFamily, wanted: dict[str, list[str]], run_steps: RunSteps, chat: "Chat | None"
) -> bytes:
    """Returns the outcomes, as lines for a file of rewrites. `wanted` has the shifts of each text."""

    async def propose(slots: list[OpenSlots], attempt: int) -> list[list[Offer]]:
        if family.asks_endpoint:
            assert chat is not None
            return as_offers(slots, await family.ask(chat, slots, attempt))
        return await run_steps(_Proposing(job, family, slots, attempt))

    async def by_guard(pairs: Pairs) -> list[Verdict]:
        parts = [pairs[start : start + _PAIRS_PER_TASK] for start in range(0, len(pairs), _PAIRS_PER_TASK)]
        verdicts = await asyncio.gather(*(run_steps(_Guarding(job, part, family.standard)) for part in parts))
        return list(chain.from_iterable(verdicts))

    settings = job.recipe.guard
    judge = Judge(chat) if chat and settings.judge else None
    check = partial(model_verdicts, guard=by_guard if settings.enabled else None, judge=judge)
    return as_lines(await fill_slots(wanted, propose, check, job.recipe.rewrites.attempts))


def rewrite_on_one_worker(job: Job, family: str, wanted: dict[str, list[str]]) -> bytes:
    """Where no step needs a GPU worker or an endpoint, the driver has nothing to do between them."""

    async def here(steps: Steps) -> Any:
        return steps.all_at_once()

    return asyncio.run(rewrite_texts(job, family_of(job, family), wanted, here, chat=None))
