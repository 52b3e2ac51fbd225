"""Rewriting each distinct question text once, a batch at a time. The driver alone talks to the endpoint."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from vqagen.checks.judge import Judge
from vqagen.dataset.folder import REWRITES, Dataset, rewrites_file
from vqagen.shifts.family import RewritingFamily
from vqagen.shifts.selection import rewriting_families, shifts_to_make
from vqagen.stages.cluster import Cluster
from vqagen.stages.job import Job
from vqagen.stages.plan import ShardPlan
from vqagen.stages.plan_files import read_texts
from vqagen.stages.rewriting_work import rewrite_on_one_worker, rewrite_texts
from vqagen.stages.together import together

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat


class BatchKey(NamedTuple):
    """One family's rewrites of one batch of texts."""

    family: str
    number: int


def pending_rewrites(resumed: Dataset | None, job: Job, shards: list[ShardPlan]) -> dict[BatchKey, int]:
    """Each batch still to make, with the position of the first shard that needs it."""
    done = {f"{REWRITES}/{name}" for name in resumed.sizes(REWRITES)} if resumed else set()
    families = {split: rewriting_families(job.recipe, split) for split in {shard.split for shard in shards}}
    needed: dict[BatchKey, int] = {}
    for position, shard in enumerate(shards):
        for family in families[shard.split]:
            for number in shard.text_batches:
                needed.setdefault(BatchKey(family.name, number), position)
    return {key: position for key, position in needed.items() if rewrites_file(*key) not in done}


class Rewriting:
    def __init__(self, job: Job, splits: list[str], cluster: Cluster, chat: "Chat | None") -> None:
        self._job, self._cluster, self._chat = job, cluster, chat
        self._dataset = Dataset(job.out)
        self._selections = {split: shifts_to_make(job.recipe, split) for split in splits}
        self._families = {family.name: family for family in rewriting_families(job.recipe)}

    async def check_endpoint(self) -> None:
        if self._chat is None:
            return
        for family in self._families.values():
            if family.asks_endpoint and (shifts := self._slots(family, list(self._selections))):
                await family.check_endpoint(self._chat, shifts)
        if self._job.recipe.guard.judge:
            await Judge(self._chat).check(fresh=self._job.recipe.llm.batch)

    async def rewrite_batch(self, key: BatchKey, priority: int, advance: Callable[[int], None]) -> None:
        """`advance` is told of each few texts that are done."""
        family = self._families[key.family]
        texts = await asyncio.to_thread(read_texts, self._dataset, self._job, key.number)
        wanted = [(text, self._slots(family, splits)) for text, splits in texts.items()]
        size = len(wanted) if self._cluster.roster.has_gpus else family.texts_per_cpu_task
        starts = range(0, len(wanted), size)
        lines: dict[int, bytes] = {}

        async def rewrite_group(start: int) -> None:
            group = dict(wanted[start : start + size])
            # An earlier group's checks and retries go before a later one's first attempt.
            lines[start] = await self._rewrite(family, group, priority + 0.5 * start / len(wanted))
            advance(len(group))

        await together(*map(rewrite_group, starts))
        await asyncio.to_thread(self._dataset.write, rewrites_file(*key), b"".join(lines[start] for start in starts))

    async def _rewrite(self, family: RewritingFamily, wanted: dict[str, list[str]], priority: float) -> bytes:
        if self._cluster.keeps_gpus_apart or family.asks_endpoint or self._job.recipe.guard.judge:
            run_steps = partial(self._cluster.run_steps, priority=priority)
            return await rewrite_texts(self._job, family, wanted, run_steps, self._chat)
        return await self._cluster.run(rewrite_on_one_worker, self._job, family.name, wanted, priority=priority)

    def _slots(self, family: RewritingFamily, splits: list[str]) -> list[str]:
        """Of a text that occurs in these splits."""
        names = [name for split in splits for name in self._selections[split].names(family.name)]
        return family.slots(list(dict.fromkeys(names))) if names else []
