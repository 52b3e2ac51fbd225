"""One run of a build: start the cluster, try each model, claim the output, do the work, seal it."""

import asyncio
import logging
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from vqagen.core.progress import Progress, show_progress
from vqagen.dataset.folder import Dataset, Manifest
from vqagen.dataset.inspection import progress_file
from vqagen.dataset.lock import in_use, locked
from vqagen.models.devices import visible_gpus
from vqagen.models.llm.store import open_store
from vqagen.shifts.persona import embedded_model
from vqagen.shifts.registry import select_shifts
from vqagen.stages import output
from vqagen.stages.cluster import Cluster, ClusterRequest, dask_silenced, open_cluster
from vqagen.stages.images import check_styles
from vqagen.stages.job import Job, check_output, check_reach
from vqagen.stages.local_workers import default_worker_count
from vqagen.stages.plan import Outline, Plan, ShardPlan, save_plan
from vqagen.stages.questions import QuestionStage
from vqagen.stages.requirements import uses_llm
from vqagen.stages.rewriting_tasks import check_model
from vqagen.stages.schedule import Schedule
from vqagen.stages.together import together

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat

_SECONDS_BETWEEN_SHARING = 2
log = logging.getLogger("vqagen")


@dataclass
class Run:
    job: Job
    manifest: Manifest
    found: Manifest | None
    """What the output held beforehand: this build's earlier manifest, or that of one to overwrite."""
    outline: Outline
    unsaved_plan: Plan | None
    shards: list[ShardPlan]
    rewrites: dict[tuple[str, int], int]
    llm_needed: bool

    @property
    def local_models(self) -> list[str]:
        """Those that the remaining work loads."""
        families, models = {family for family, _ in self.rewrites}, self.job.models
        needed = {
            "styles": bool(self.shards and select_shifts(self.job.recipe).names("style")),
            "translator": "translation" in families,
            "rewriter": "persona" in families and embedded_model.ROLE in models,
            "personas": "persona" in families and "personas.model" in models,
            "guard": bool(families) and self.job.recipe.guard.enabled,
        }
        return [name for name, is_needed in needed.items() if is_needed]


def execute(run: Run, workers: int | None, scheduler: str | None, progress: bool) -> Manifest:
    models = run.local_models
    count = workers or default_worker_count(bool(models), sum(shard.photos for shard in run.shards))
    gpus = visible_gpus() if scheduler is None and models else []
    with dask_silenced():
        return _in_own_loop(_execute(run, ClusterRequest(scheduler, count, gpus), progress))


def _in_own_loop(work: Coroutine[Any, Any, Manifest]) -> Manifest:
    """On another thread, since a notebook's already has a loop. Ctrl-C cancels the work and waits for it to tidy up."""
    outcome: Future[Manifest] = Future()
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()
    task = loop.create_task(work)

    def serve() -> None:
        try:
            with runner:
                result = loop.run_until_complete(task)
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=serve, daemon=True).start()
    try:
        return outcome.result()
    finally:
        if not task.done():
            loop.call_soon_threadsafe(task.cancel)
        outcome.exception()


async def _execute(run: Run, request: ClusterRequest, progress: bool) -> Manifest:
    job, dataset = run.job, Dataset(run.job.out)
    async with AsyncExitStack() as stack:
        chat: Chat | None = None
        if run.llm_needed:
            from vqagen.models.llm.chat import open_chat

            chat = await stack.enter_async_context(open_chat(job.recipe.llm, job.build_id))
        # Entered first so as to be released last, once no worker is writing a shard.
        lock = await stack.enter_async_context(AsyncExitStack())
        cluster = await stack.enter_async_context(open_cluster(request, job.recipe.cluster.worker_wait_seconds))
        questions = QuestionStage(job, run.manifest["splits"], cluster, chat)
        lock_checks = []

        async def work() -> None:
            await cluster.on_every_worker(check_reach, job, run.outline.sample_photos[0])
            await _try_models(run, cluster)
            await questions.check_llm()
            lock_checks.append(lock.enter_context(locked(dataset)))
            await asyncio.to_thread(_claim, dataset, run)
            await cluster.on_every_worker(check_output, job)
            with show_progress(progress) as display:
                await together(follow_schedule(display), _share_progress(dataset, job, display, until=done))

        async def follow_schedule(display: Progress) -> None:
            await Schedule(job, run.outline, run.shards, run.rewrites, cluster, questions).run(display)
            done.set()

        done = asyncio.Event()
        await together(work(), cluster.watch(until=done, lock_is_held=lambda: all(held() for held in lock_checks)))
        return await asyncio.to_thread(output.finish, dataset, job, run.manifest, run.outline, _llm_usage(job))


async def _share_progress(dataset: Dataset, job: Job, progress: Progress, until: asyncio.Event) -> None:
    """For `vqagen status`, which would otherwise have nothing to tell before the first shard."""
    shared = None
    while not until.is_set():
        if (stages := progress.stages()) != shared:
            await asyncio.to_thread(dataset.write_json, progress_file(job.build_id), stages)
            shared = stages
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_BETWEEN_SHARING):
                await until.wait()


def _llm_usage(job: Job) -> dict[str, Any] | None:
    """What all the runs of this build have asked for, as far as this machine's cache knows."""
    if not uses_llm(job.recipe):
        return None
    with closing(open_store()) as store:
        return {"model": job.recipe.llm.model, **store.usage(job.build_id)._asdict()}


async def _try_models(run: Run, cluster: Cluster) -> None:
    async def load(name: str) -> None:
        if name == "styles":
            device = await cluster.run(check_styles, run.job, model=True)
        else:
            device = await cluster.run(check_model, run.job, name, model=True)
        if cluster.has_gpus and device == "cpu":
            log.warning("A GPU worker's PyTorch cannot use a GPU, so the %s model runs on its CPU.", name)

    if run.local_models:
        log.info("Loading models: %s.", ", ".join(run.local_models))
    await together(*map(load, run.local_models))


def _claim(dataset: Dataset, run: Run) -> None:
    if output.existing_build(dataset) != run.found:
        raise in_use(dataset)
    if run.found and run.found["build_id"] != run.job.build_id:
        output.erase(dataset, run.found)
    finished = {shard.name for shard in run.outline.shards} - {shard.name for shard in run.shards}
    output.begin(dataset, run.job, run.manifest, finished)
    if run.unsaved_plan:
        save_plan(dataset, run.job, run.unsaved_plan, finished)
        run.unsaved_plan = None
