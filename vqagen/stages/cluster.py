"""Running tasks on a Dask cluster: models on its GPU workers, the rest on the others, a few at a time."""

import asyncio
import concurrent.futures
import heapq
import itertools
import logging
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, NamedTuple, TypeVar

from distributed import Client, Future, KilledWorker, WorkerPlugin
from distributed.client import AllExit
from distributed.comm import CommClosedError

from vqagen.core.errors import BuildStopped, InputError, first_line
from vqagen.stages.local_workers import local_scheduler

T = TypeVar("T")
GPU, CPU = "GPU", "vqagen-cpu"
_TASKS_PER_THREAD = 2
_SCHEDULER_SECONDS = 15
_LAST_WRITES_SECONDS = 60

log = logging.getLogger("vqagen")


class WorkerDied(BuildStopped):
    """A task killed its worker, even with nothing else running."""


class ClusterRequest(NamedTuple):
    address: str | None
    cpu_workers: int
    gpus: list[str]


class _Call:
    """One object, since Dask would search plain containers for tasks of its own."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self._arguments = function, arguments

    def __call__(self) -> Any:
        return self.function(*self._arguments)


class _LabelCPUWorkers(WorkerPlugin):
    """Dask cannot ask for a worker that lacks a resource, so those without a GPU are given one of their own."""

    name, idempotent = "vqagen-cpu-label", True

    async def setup(self, worker: Any) -> None:
        if not {GPU, CPU} & worker.state.total_resources.keys():
            await worker.set_resources(**{CPU: worker.state.nthreads})


class _Gate:
    """Admits the most urgent tasks, up to a capacity. A dying worker incriminates all its tasks, so it gets few."""

    def __init__(self) -> None:
        self.threads, self._running, self._alone = 0, 0, False
        self._waiting: list[tuple[float, int, bool, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    @property
    def is_needed(self) -> bool:
        return bool(self._running or self._waiting)

    @asynccontextmanager
    async def turn(self, priority: float, alone: bool) -> AsyncIterator[None]:
        admitted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, (priority, next(self._arrivals), alone, admitted))
        self.admit()
        try:
            await admitted
            yield
        finally:
            if not admitted.cancelled():
                self._running, self._alone = self._running - 1, False
                self.admit()

    def admit(self) -> None:
        while self._waiting and not self._alone and self._running < self.threads * _TASKS_PER_THREAD:
            if self._waiting[0][2] and self._running:
                return
            _, _, alone, admitted = heapq.heappop(self._waiting)
            if not admitted.cancelled():
                self._running, self._alone = self._running + 1, alone
                admitted.set_result(None)


class Cluster:
    def __init__(self, client: Client, patience: float) -> None:
        self._client, self._patience = client, patience
        self._gates: dict[str | None, _Gate] = {None: _Gate()}
        self._last_writes: list[Future] = []
        self.has_gpus = False

    @property
    def threads(self) -> int:
        return sum(gate.threads for gate in self._gates.values())

    async def _workers(self) -> list[dict[str, Any]]:
        try:
            # In Python 3.11, `wait_for` loses a cancellation that comes with the reply, and the build would never stop.
            async with asyncio.timeout(_SCHEDULER_SECONDS):
                identity = await self._client.scheduler.identity(n_workers=-1)
        except (OSError, AttributeError, RuntimeError) as error:
            raise _scheduler_lost() from error
        return list(identity["workers"].values())

    async def start(self) -> None:
        deadline = time.monotonic() + self._patience
        if not (workers := await self._workers()):
            log.info("Waiting for a worker to join the cluster.")
        while not workers:
            if time.monotonic() > deadline:
                raise BuildStopped(
                    f"No worker joined the cluster in {self._patience:g} s. Start one: dask worker ADDRESS"
                )
            await asyncio.sleep(0.5)
            workers = await self._workers()
        await self._count(workers)

    async def _count(self, workers: list[dict[str, Any]]) -> None:
        gpus = sum(bool(worker["resources"].get(GPU)) for worker in workers)
        cpu_threads = sum(worker["nthreads"] for worker in workers if not worker["resources"].get(GPU))
        self.has_gpus = self.has_gpus or bool(gpus)
        if gpus and cpu_threads and GPU not in self._gates:
            await self._client.register_plugin(_LabelCPUWorkers())
            self._gates |= {GPU: _Gate(), CPU: _Gate()}
        # While the workers are of one kind, they all do everything.
        shared = self._gates[None]
        threads = {
            None: gpus + cpu_threads if shared.is_needed or GPU not in self._gates else 0,
            GPU: gpus,
            CPU: cpu_threads,
        }
        for resource, gate in self._gates.items():
            gate.threads = threads[resource]
            gate.admit()

    async def watch(self, until: asyncio.Event, lock_is_held: Callable[[], bool]) -> None:
        """Follow workers as they come and go, and stop the build rather than let it wait for ever."""
        last_served: dict[str | None, float] = {}
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await until.wait()
                return
            if not lock_is_held():
                raise BuildStopped("Another build has taken over the output folder.")
            await self._count(await self._workers())
            for resource, gate in self._gates.items():
                if gate.threads or not gate.is_needed:
                    last_served.pop(resource, None)
                    continue
                kind = {None: "worker", GPU: "GPU worker", CPU: "CPU worker"}[resource]
                waited = time.monotonic() - last_served.setdefault(resource, time.monotonic())
                if 5 <= waited < 6:
                    log.warning("The cluster has no %s left. Waiting for one.", kind)
                if waited > self._patience:
                    raise BuildStopped(f"The cluster has had no {kind} for {self._patience:g} s. Start one.")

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
        model: bool = False,
        priority: float = 0,
        retry_alone: bool = True,
        publishes: bool = False,
    ) -> T:
        """Lower priorities go first. A task whose worker keeps dying is tried once more, with nothing beside it.

        A task that `publishes` a part of the dataset is kept when the build stops, for `finish_writing`.
        """
        call = _Call(function, arguments)
        with suppress(KilledWorker):
            return await self._submit(call, model, priority, publishes, alone=False)
        if retry_alone:
            with suppress(KilledWorker):
                return await self._submit(call, model, priority, publishes, alone=True)
        raise WorkerDied(f"The task {function.__name__} keeps killing its worker, probably for lack of memory.")

    async def _submit(self, call: _Call, model: bool, priority: float, publishes: bool, alone: bool) -> Any:
        resource = None if GPU not in self._gates else GPU if model else CPU
        async with self._gates[resource].turn(priority, alone):
            if self._client.status != "running":
                raise _scheduler_lost()
            key = f"{call.function.__name__}-{uuid.uuid4().hex}"
            future = self._client.submit(call, key=key, priority=-priority, resources=resource and {resource: 1})
            try:
                return await future
            except concurrent.futures.CancelledError as error:
                raise _scheduler_lost() from error
            finally:
                if publishes and not future.done():
                    self._last_writes.append(future)
                else:
                    future.release()

    async def finish_writing(self) -> None:
        """Dask cannot stop a running task, so without this wait shards would appear after the build has let go."""

        def is_writing() -> bool:
            has_workers = self.threads > 0 and self._client.status == "running"
            return has_workers and not all(future.done() for future in self._last_writes)

        if is_writing():
            log.info("Stopping, once the shards that are being written are finished.")
        deadline = time.monotonic() + _LAST_WRITES_SECONDS
        while is_writing():
            if time.monotonic() > deadline:
                log.warning("A worker is still writing a shard, which may appear later.")
                return
            await asyncio.sleep(0.05)


def _scheduler_lost() -> BuildStopped:
    return BuildStopped("The connection to the Dask scheduler was lost.")


@contextmanager
def dask_silenced() -> Iterator[None]:
    """Dask logs each failure that it hands on, traceback and all. The build reports them once."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "tornado")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


def _log_unless_abandoned_fetch(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Cancelling the fetch of a result whose worker died orphans a task of Dask's, which then ends with AllExit."""
    if not isinstance(context.get("exception"), AllExit):
        loop.default_exception_handler(context)


@asynccontextmanager
async def open_cluster(request: ClusterRequest, patience: float) -> AsyncIterator[Cluster]:
    asyncio.get_running_loop().set_exception_handler(_log_unless_abandoned_fetch)
    async with AsyncExitStack() as stack:
        address = request.address
        if address is None:
            address = await stack.enter_async_context(local_scheduler(request.cpu_workers, request.gpus, patience))
        try:
            client = await Client(address, asynchronous=True, set_as_default=False, timeout=_SCHEDULER_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}. Start it, or check --scheduler.") from error
        stack.push_async_callback(_close, client)
        cluster = Cluster(client, patience)
        await cluster.start()
        if request.address is not None:  # Local workers are killed instead.
            stack.push_async_callback(cluster.finish_writing)
        try:
            yield cluster
        except CommClosedError as error:
            raise _scheduler_lost() from error


async def _close(client: Client) -> None:
    with suppress(Exception):
        await asyncio.wait_for(client.close(), 3)
