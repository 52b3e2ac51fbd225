"""One run of a build: start the cluster, try each model, claim the output, do the work, seal it."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from vqagen.core.progress import Progress, show_progress
from vqagen.dataset.folder import Dataset
from vqagen.dataset.inspection import progress_file
from vqagen.dataset.lock import in_use, locked
from vqagen.dataset.manifest import LLMUsage, Manifest
from vqagen.dataset.placements import mixing_warnings, placement_files, read_placements
from vqagen.models.devices import visible_gpus
from vqagen.models.llm.store import open_store
from vqagen.shifts.family import PhotoFamily
from vqagen.shifts.selection import chosen_families
from vqagen.stages import output
from vqagen.stages.cluster import Cluster
from vqagen.stages.connection import ClusterRequest, dask_silenced, open_cluster
from vqagen.stages.job import Job, check_output, check_reach
from vqagen.stages.local_workers import default_worker_count
from vqagen.stages.plan import Outline, Plan
from vqagen.stages.plan_files import save_plan
from vqagen.stages.requirements import uses_llm
from vqagen.stages.rewriting import Rewriting
from vqagen.stages.schedule import Schedule, WorkLeft
from vqagen.stages.seal import seal
from vqagen.stages.together import is_set_within, together
from vqagen.stages.worker_models import GUARD, try_models

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat

_SECONDS_BETWEEN_SHARING = 2
log = logging.getLogger("vqagen")


@dataclass
class Run:
    """One sitting of a build. A build that is resumed has several."""

    job: Job
    manifest: Manifest
    found: Manifest | None
    """What the output held beforehand: this build's earlier manifest, or that of one to overwrite."""
    outline: Outline
    unsaved_plan: Plan | None
    left: WorkLeft
    llm_needed: bool

    @cached_property
    def model_users(self) -> list[str]:
        """The families, and the guard, whose models the remaining work loads."""
        rewriting = {key.family for key in self.left.rewrites}
        names = [
            name
            for name, family in chosen_families(self.job.recipe).items()
            if family.uses_device and (self.left.shards if isinstance(family, PhotoFamily) else name in rewriting)
        ]
        return [*names, GUARD] if rewriting and self.job.recipe.guard.enabled else names


def execute(run: Run, workers: int | None, scheduler: str | None, progress: bool) -> Manifest:
    gpus = visible_gpus() if scheduler is None and run.model_users else []
    cpus_load_models = bool(run.model_users) and not gpus
    count = workers or default_worker_count(cpus_load_models, sum(shard.photos for shard in run.left.shards))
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
        rewriting = Rewriting(job, run.manifest["splits"], cluster, chat)
        lock_checks: list[Callable[[], bool]] = []
        done = asyncio.Event()

        async def work() -> None:
            await cluster.on_every_worker(check_reach, job, run.outline.sample_photos[0])
            await _try_models(run, cluster)
            await rewriting.check_endpoint()
            lock_checks.append(lock.enter_context(locked(dataset)))
            await asyncio.to_thread(_claim, dataset, run)
            await cluster.on_every_worker(check_output, job)
            with show_progress(progress) as display:
                await together(follow_schedule(display), _keep_informed(dataset, job, display, until=done))

        async def follow_schedule(display: Progress) -> None:
            await Schedule(job, run.outline, run.left, cluster, rewriting, display).run()
            done.set()

        await together(work(), cluster.roster.watch(done, lock_is_held=lambda: all(held() for held in lock_checks)))
        return await asyncio.to_thread(seal, dataset, job, run.manifest, run.outline, _llm_usage(job))


async def _keep_informed(dataset: Dataset, job: Job, progress: Progress, until: asyncio.Event) -> None:
    """Stores the progress for `vqagen status`, and warns as soon as a model has run in two ways."""
    shared_stages = None
    known_files: set[str] = set()
    warned: set[str] = set()
    is_last = False
    while True:
        if (stages := progress.stages()) != shared_stages:
            await asyncio.to_thread(dataset.write_json, progress_file(job.build_id), stages)
            shared_stages = stages
        if (files := set(await asyncio.to_thread(placement_files, dataset))) != known_files:
            for warning in mixing_warnings(await asyncio.to_thread(read_placements, dataset)):
                if warning not in warned:
                    log.warning("%s To have one way, build again on one kind of worker, with --overwrite.", warning)
                    warned.add(warning)
            known_files = files
        if is_last:
            return
        is_last = await is_set_within(until, _SECONDS_BETWEEN_SHARING)


def _llm_usage(job: Job) -> LLMUsage | None:
    """What all the runs of this build have asked for, as far as this machine's cache knows."""
    if not uses_llm(job.recipe):
        return None
    with closing(open_store()) as store:
        usage = store.usage(job.build_id)
    return LLMUsage(
        model=job.recipe.llm.model,
        requests=usage.requests,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
    )


async def _try_models(run: Run, cluster: Cluster) -> None:
    async def load(name: str) -> None:
        device = await cluster.run(try_models, run.job, name, on_gpu=True)
        if cluster.roster.has_gpus and device == "cpu":
            log.warning("A GPU worker's PyTorch cannot use a GPU, so the %s model runs on its CPU.", name)

    if run.model_users:
        log.info("Loading models: %s.", ", ".join(run.model_users))
    await together(*map(load, run.model_users))


def _claim(dataset: Dataset, run: Run) -> None:
    if output.existing_build(dataset) != run.found:
        raise in_use(dataset)
    if run.found and run.found["build_id"] != run.job.build_id:
        output.erase(dataset, run.found)
    finished = {shard.name for shard in run.outline.shards} - {shard.name for shard in run.left.shards}
    output.begin(dataset, run.job, run.manifest, finished)
    if run.unsaved_plan:
        save_plan(dataset, run.job, run.unsaved_plan, finished)
        run.unsaved_plan = None
