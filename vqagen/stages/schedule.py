"""The order of work. Each family goes through the shards at its own pace, and a shard is mixed once it has them all.

So a slow endpoint or a busy GPU holds up no other family. Where families share workers, earlier shards go first.
"""

import asyncio
from functools import partial
from typing import NamedTuple

from vqagen.core.errors import BuildStopped
from vqagen.core.progress import Progress
from vqagen.shifts.family import Family, PhotoFamily
from vqagen.shifts.selection import chosen_families, photo_families, shifts_to_make
from vqagen.stages.cluster import MIXING, Cluster, WorkerDied
from vqagen.stages.job import Job
from vqagen.stages.mix import mix_shard
from vqagen.stages.photo_work import PhotoWork
from vqagen.stages.plan import Outline, ShardPlan
from vqagen.stages.rewriting import BatchKey, Rewriting
from vqagen.stages.together import Work, in_window, together

# A task costs the driver a few milliseconds, so large builds take many photos in each. Small ones must still spread.
_FEWEST_PHOTOS_PER_TASK, _MOST_PHOTOS_PER_TASK = 8, 50
_TASKS_FOR_EACH_THREAD = 8
_TEXTS_IN_OPEN_BATCHES = 50_000
_MIX = "mix"
# A task's priority is its shard's position. Texts take longest, so a shard's photos go just after them.
_AFTER_TEXTS = 0.9


class WorkLeft(NamedTuple):
    shards: list[ShardPlan]
    rewrites: dict[BatchKey, int]
    """With the position of the first shard that needs each."""


class Schedule:
    def __init__(
        self, job: Job, outline: Outline, left: WorkLeft, cluster: Cluster, rewriting: Rewriting, progress: Progress
    ) -> None:
        self._job, self._outline, self._left = job, outline, left
        self._cluster, self._rewriting, self._progress = cluster, rewriting, progress
        self._families = chosen_families(job.recipe)
        self._photo_families = {
            split: photo_families(self._families, shifts_to_make(job.recipe, split))
            for split in {shard.split for shard in left.shards}
        }
        self._photos = sum(shard.photos for shard in left.shards)
        self._shifted = {
            (name, shard.name): asyncio.Event() for shard in left.shards for name in self._photo_families[shard.split]
        }
        self._rewritten = {key: asyncio.Event() for key in left.rewrites}
        self._abandoned: list[str] = []

    async def run(self) -> None:
        lanes = [
            self._photo_lane(family) if isinstance(family, PhotoFamily) else self._text_lane(family)
            for family in self._families.values()
        ]
        self._progress.expect(_MIX, len(self._left.shards), "shards")
        mixing = in_window(map(self._mix, self._left.shards), lambda: 2 + self._threads)
        await together(*lanes, mixing)
        if self._abandoned:
            raise BuildStopped(f"Writing {', '.join(self._abandoned)} kept killing workers. Give them more memory.")

    @property
    def _threads(self) -> int:
        return self._cluster.roster.threads

    def _text_lane(self, family: Family) -> Work:
        keys = [key for key in self._left.rewrites if key.family == family.name]
        if keys:
            texts = sum(self._outline.text_batches[key.number].texts for key in keys)
            self._progress.expect(family.progress_name, texts, "questions")
        recipe = self._job.recipe
        texts_at_endpoint = _TEXTS_IN_OPEN_BATCHES if recipe.llm.batch else 2 * recipe.llm.concurrency
        batches_at_endpoint = texts_at_endpoint // recipe.rewrites.batch_texts
        return in_window((self._rewrite(family, key) for key in keys), lambda: 1 + self._threads + batches_at_endpoint)

    async def _rewrite(self, family: Family, key: BatchKey) -> None:
        advance = partial(self._progress.advance, family.progress_name)
        await self._rewriting.rewrite_batch(key, self._left.rewrites[key], advance)
        self._rewritten[key].set()

    def _photo_lane(self, family: PhotoFamily) -> Work:
        shards = {at: shard for at, shard in enumerate(self._left.shards) if (family.name, shard.name) in self._shifted}
        if shards:
            self._progress.expect(family.progress_name, sum(shard.photos for shard in shards.values()), "photos")

        def window() -> int:
            tasks = 2 * self._threads + self._cluster.roster.ready_for_gpus.capacity
            return 2 + tasks * self._photos_per_task(family) // self._job.recipe.output.shard_images

        return in_window((self._shift_shard(family, shard, at + _AFTER_TEXTS) for at, shard in shards.items()), window)

    def _photos_per_task(self, family: PhotoFamily) -> int:
        if family.uses_device:
            return family.batch_size
        even_share = self._photos // max(1, self._threads * _TASKS_FOR_EACH_THREAD)
        return min(max(even_share, _FEWEST_PHOTOS_PER_TASK), _MOST_PHOTOS_PER_TASK)

    async def _shift_shard(self, family: PhotoFamily, shard: ShardPlan, priority: float) -> None:
        positions, size = range(shard.photos), self._photos_per_task(family)
        await together(*(self._shift(family, shard, positions[at : at + size], priority) for at in positions[::size]))
        self._shifted[family.name, shard.name].set()

    async def _shift(self, family: PhotoFamily, shard: ShardPlan, positions: range, priority: float) -> None:
        work = PhotoWork(self._job, shard.name, family, positions)
        try:
            await self._cluster.run_steps(work, priority, retry_alone=len(positions) == 1)
        except WorkerDied:
            if len(positions) > 1:
                for position in positions:
                    await self._shift(family, shard, range(position, position + 1), priority)
                return
            await asyncio.to_thread(work.skip, positions.start, "it killed each worker that tried it")
        self._progress.advance(family.progress_name, len(positions))

    async def _mix(self, shard: ShardPlan) -> None:
        for name in self._families:
            if (name, shard.name) in self._shifted:
                await self._shifted[name, shard.name].wait()
            for number in shard.text_batches:
                if BatchKey(name, number) in self._rewritten:
                    await self._rewritten[BatchKey(name, number)].wait()
        try:
            await self._cluster.run(mix_shard, self._job, shard, priority=MIXING, publishes=True)
        except WorkerDied:
            self._abandoned.append(shard.name)
        self._progress.advance(_MIX, 1)
