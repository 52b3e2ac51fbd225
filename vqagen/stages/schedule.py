"""The order of work. Shards go through in a window, so that tasks and work files stay few."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from vqagen.core.errors import BuildStopped
from vqagen.core.progress import Progress
from vqagen.dataset.folder import REWRITES, Dataset, rewrites_file
from vqagen.shifts.registry import QUESTION_FAMILIES, select_shifts
from vqagen.stages.cluster import Cluster, WorkerDied
from vqagen.stages.images import ImageTask, bundle_name, families_for, record_bad_photo, reusable_bundles, shift_photos
from vqagen.stages.job import Job
from vqagen.stages.mix import mix_shard
from vqagen.stages.plan import Outline, ShardPlan, read_photos
from vqagen.stages.questions import QuestionStage
from vqagen.stages.together import Work, together

PHOTOS_PER_TASK = 8
_TEXTS_IN_OPEN_BATCHES = 50_000


async def _windowed(work: Iterable[Work], size: Callable[[], int]) -> None:
    active: set[asyncio.Task[None]] = set()

    async def until_fewer_than(limit: Callable[[], int]) -> None:
        while len(active) >= limit():
            for task in (await asyncio.wait(active, timeout=1, return_when=asyncio.FIRST_COMPLETED))[0]:
                active.remove(task)
                task.result()

    try:
        for item in work:
            active.add(asyncio.create_task(item))
            await until_fewer_than(size)
        await until_fewer_than(lambda: 1)
    finally:
        for task in active:
            task.cancel()
        await asyncio.gather(*active, return_exceptions=True)


def pending_rewrites(resumed: Dataset | None, job: Job, shards: list[ShardPlan]) -> dict[tuple[str, int], int]:
    """Each (family, batch) still to make, with the position of the first shard that needs it."""
    done = {f"{REWRITES}/{name}" for name in resumed.sizes(REWRITES)} if resumed else set()
    selections = {split: select_shifts(job.recipe, split) for split in {shard.split for shard in shards}}
    needed: dict[tuple[str, int], int] = {}
    for position, shard in enumerate(shards):
        for family in filter(selections[shard.split].names, QUESTION_FAMILIES):
            for batch in shard.text_batches:
                needed.setdefault((family, batch), position)
    return {key: position for key, position in needed.items() if rewrites_file(*key) not in done}


class Schedule:
    def __init__(
        self,
        job: Job,
        outline: Outline,
        shards: list[ShardPlan],
        rewrites: dict[tuple[str, int], int],
        cluster: Cluster,
        questions: QuestionStage,
    ) -> None:
        self._job, self._outline, self._shards = job, outline, shards
        self._cluster, self._questions, self._dataset = cluster, questions, Dataset(job.out)
        self._families = {split: families_for(job, split) for split in {shard.split for shard in shards}}
        self._rewrites = rewrites
        self._rewritten = {key: asyncio.Event() for key in self._rewrites}
        self._abandoned: list[str] = []

    async def run(self, progress: Progress) -> None:
        self._progress, recipe = progress, self._job.recipe
        for shard in self._shards:
            for family in self._families[shard.split]:
                progress.expect("images" if family == "corruption" else "styles", shard.photos, "photos")
        for family, batch in self._rewrites:
            progress.expect(f"{family}s", self._outline.text_batches[batch].texts, "questions")
        progress.expect("mix", len(self._shards), "shards")

        def shard_window() -> int:
            return 2 + 2 * self._cluster.threads * PHOTOS_PER_TASK // recipe.output.shard_images

        def text_window() -> int:
            llm_texts = _TEXTS_IN_OPEN_BATCHES if recipe.llm.batch else 2 * recipe.llm.concurrency
            return 1 + self._cluster.threads + llm_texts // recipe.rewrites.batch_texts

        def rewrites_of(family: str) -> Iterable[Work]:
            return (self._rewrite(family, batch) for of, batch in self._rewrites if of == family)

        await together(
            *(_windowed(rewrites_of(family), text_window) for family in QUESTION_FAMILIES),
            _windowed((self._make_shard(shard, position) for position, shard in enumerate(self._shards)), shard_window),
        )
        if self._abandoned:
            raise BuildStopped(f"Writing {', '.join(self._abandoned)} kept killing workers. Give them more memory.")

    async def _rewrite(self, family: str, batch: int) -> None:
        advance = partial(self._progress.advance, f"{family}s")
        await self._questions.rewrite_batch(family, batch, 2 * self._rewrites[family, batch], advance)
        self._rewritten[family, batch].set()

    async def _make_shard(self, shard: ShardPlan, position: int) -> None:
        photos = await asyncio.to_thread(read_photos, self._dataset, self._job, shard.name)
        made = await asyncio.to_thread(reusable_bundles, self._dataset, self._job, shard.name, photos)
        tasks = []
        for family in self._families[shard.split]:
            left = [
                (at, p._replace(questions=[])) for at, p in enumerate(photos) if bundle_name(at, family) not in made
            ]
            self._advance_photos(family, len(photos) - len(left))
            starts = range(0, len(left), PHOTOS_PER_TASK)
            tasks += [ImageTask(shard.name, family, dict(left[start : start + PHOTOS_PER_TASK])) for start in starts]
        await together(*(self._shift(task, 2 * position + 1) for task in tasks))
        for key in ((family, batch) for family in QUESTION_FAMILIES for batch in shard.text_batches):
            if key in self._rewritten:
                await self._rewritten[key].wait()
        try:
            await self._cluster.run(mix_shard, self._job, shard, priority=-1, publishes=True)
        except WorkerDied:
            self._abandoned.append(shard.name)
        self._progress.advance("mix", 1)

    async def _shift(self, task: ImageTask, priority: int) -> None:
        single, model = len(task.photos) == 1, task.family == "style"
        try:
            await self._cluster.run(shift_photos, self._job, task, model=model, priority=priority, retry_alone=single)
        except WorkerDied:
            if not single:
                for position, photo in task.photos.items():
                    await self._shift(task._replace(photos={position: photo}), priority)
                return
            await asyncio.to_thread(record_bad_photo, self._job, task, "it killed each worker that tried it")
        self._advance_photos(task.family, len(task.photos))

    def _advance_photos(self, family: str, count: int) -> None:
        self._progress.advance("images" if family == "corruption" else "styles", count)
