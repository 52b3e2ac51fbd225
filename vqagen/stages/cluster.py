"""Running tasks on a Dask cluster: models on its GPU workers, and the rest on the others."""

import asyncio
import concurrent.futures
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker

from vqagen.core.errors import BuildStopped, InputError, first_line
from vqagen.stages.roster import CPU, GPU, Roster, scheduler_lost
from vqagen.stages.steps import Steps

T = TypeVar("T")

# What feeds a GPU or takes its results goes before a CPU worker's own tasks, whose priorities start at 0.
FINISHING, MIXING, PREPARING = -3, -2, -1
_LAST_WRITES_SECONDS = 60

log = logging.getLogger("vqagen")


class WorkerDied(BuildStopped):
    """A task killed its worker, even with nothing else running."""


@dataclass(eq=False)
class _Task:
    """One object, since Dask would search plain containers for tasks of its own."""

    name: str
    function: Callable[..., Any]
    priority: float
    on_gpu: bool = False
    publishes: bool = False

    def __call__(self, *earlier: "_Result") -> "_Result":
        return _Result(self.function(*(result.value for result in earlier)))


@dataclass
class _Result:
    """One object, since Dask would take a list of named tuples apart to send it."""

    value: Any


class Cluster:
    def __init__(self, client: Client, patience: float) -> None:
        self._client = client
        self.roster = Roster(client, patience)
        self._last_writes: list[Future] = []

    @property
    def keeps_gpus_apart(self) -> bool:
        """Whether it has had both kinds of worker, and so gives its GPU workers only models to run."""
        return GPU in self.roster.gates

    async def on_every_worker(self, function: Callable[..., None], *arguments: Any) -> None:
        for address, result in (await self._client.run(function, *arguments, on_error="return")).items():
            if isinstance(result, InputError | BuildStopped):
                raise type(result)(f"{result} (worker {address})")
            # A worker that has just died is no fault; its replacement is checked by its first task.
            if isinstance(result, Exception) and not isinstance(result, OSError):
                raise InputError(f"The worker {address} cannot run vqagen ({first_line(result)}). Install it there.")

    async def run(
        self,
        function: Callable[..., T],
        *arguments: Any,
        on_gpu: bool = False,
        priority: float = 0,
        publishes: bool = False,
    ) -> T:
        """Lower priorities go first. If the build stops, `finish_writing` waits for a task that `publishes`."""
        task = _Task(function.__name__, partial(function, *arguments), priority, on_gpu, publishes)
        return await _surviving(task.name, partial(self._result_of, task), retry_alone=True)

    async def run_steps(self, steps: Steps, priority: float, retry_alone: bool = True) -> Any:
        if steps.uses_device and self.keeps_gpus_apart:
            return await _surviving(steps.name, partial(self._step_by_step, steps, priority), retry_alone)
        task = _Task(steps.name, steps.all_at_once, priority)
        return await _surviving(steps.name, partial(self._result_of, task), retry_alone)

    async def _step_by_step(self, steps: Steps, priority: float, alone: bool) -> Any:
        """Each step's result goes straight from its worker to the next one's."""
        prepare = _Task(f"{steps.name}_prepare", steps.prepare, PREPARING)
        run = _Task(f"{steps.name}_run", steps.run, priority, on_gpu=True)
        finish = _Task(f"{steps.name}_finish", steps.finish, FINISHING)
        self.roster.work_across_kinds += 1
        try:
            async with self.roster.ready_for_gpus.turn(priority):
                result = await self._done(run, alone, await self._done(prepare, alone))
            return await self._result_of(finish, alone, result)
        finally:
            self.roster.work_across_kinds -= 1

    async def _result_of(self, task: _Task, alone: bool, *earlier: Future) -> Any:
        async with self._submitted(task, alone, earlier) as future:
            return (await future).value

    async def _done(self, task: _Task, alone: bool, *earlier: Future) -> Future:
        """The result stays on its worker, until nothing here refers to its future."""
        async with self._submitted(task, alone, earlier) as future:
            if await future.exception() or future.cancelled():
                await future
            return future

    @asynccontextmanager
    async def _submitted(self, task: _Task, alone: bool, earlier: tuple[Future, ...]) -> AsyncIterator[Future]:
        resource = (GPU if task.on_gpu else CPU) if self.keeps_gpus_apart else None
        async with self.roster.gates[resource].turn(task.priority, alone):
            if self._client.status != "running":
                raise scheduler_lost()
            future = self._client.submit(
                task,
                *earlier,
                key=f"{task.name}-{uuid.uuid4().hex}",
                priority=-task.priority,
                resources={resource: 1} if resource else None,
            )
            try:
                yield future
            except BaseException as error:
                if task.publishes and not future.done():
                    self._last_writes.append(future)
                else:
                    future.release()
                if isinstance(error, concurrent.futures.CancelledError):
                    raise scheduler_lost() from error
                raise

    async def finish_writing(self) -> None:
        """Dask cannot stop a running task, so without this wait shards would appear after the build has let go."""

        def is_writing() -> bool:
            has_workers = self.roster.threads > 0 and self._client.status == "running"
            return has_workers and not all(future.done() for future in self._last_writes)

        if is_writing():
            log.info("Stopping, once the shards that are being written are finished.")
        deadline = time.monotonic() + _LAST_WRITES_SECONDS
        while is_writing():
            if time.monotonic() > deadline:
                log.warning("A worker is still writing a shard, which may appear later.")
                return
            await asyncio.sleep(0.05)


async def _surviving(name: str, attempt: Callable[[bool], Awaitable[T]], retry_alone: bool) -> T:
    """Work whose worker keeps dying is tried once more with nothing beside it, since a neighbour may be to blame."""
    for alone in (False, True) if retry_alone else (False,):
        with suppress(KilledWorker):
            return await attempt(alone)
    raise WorkerDied(f"The task {name} keeps killing its worker, probably for lack of memory.")
