"""Which workers a cluster has, as they come and go, and a gate for each kind."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Any

from distributed import Client, WorkerPlugin

from vqagen.core.errors import BuildStopped
from vqagen.stages.gate import Gate
from vqagen.stages.together import is_set_within

GPU, CPU = "GPU", "vqagen-cpu"
SCHEDULER_SECONDS = 15
# One to run and one to follow at once. No more, since Dask blames all of a worker's tasks if it dies.
_TASKS_PER_THREAD = 2
# Enough that a GPU has work while the CPU workers are in the middle of long tasks.
_BATCHES_READY_PER_GPU = 16
_SECONDS_BEFORE_WARNING = 5

log = logging.getLogger("vqagen")


def scheduler_lost() -> BuildStopped:
    return BuildStopped("The connection to the Dask scheduler was lost.")


class _LabelCPUWorkers(WorkerPlugin):
    """Dask cannot ask for a worker that lacks a resource, so those without a GPU are given one of their own."""

    name, idempotent = "vqagen-cpu-label", True

    async def setup(self, worker: Any) -> None:
        if not {GPU, CPU} & worker.state.total_resources.keys():
            await worker.set_resources(**{CPU: worker.state.nthreads})


class Roster:
    def __init__(self, client: Client, patience: float) -> None:
        self._client, self._patience = client, patience
        self.gates: dict[str | None, Gate] = {None: Gate()}
        """By Dask resource. While the workers are of one kind they all do everything, through the gate None."""
        self.ready_for_gpus = Gate()
        """Limits the batches that are prepared and not yet run."""
        self.work_across_kinds = 0
        """Three-step work under way. A step that is lost is run again, so each needs both kinds."""
        self.has_gpus = False

    @property
    def threads(self) -> int:
        return sum(gate.capacity for gate in self.gates.values()) // _TASKS_PER_THREAD

    async def wait_for_a_worker(self) -> None:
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

    async def watch(self, until: asyncio.Event, lock_is_held: Callable[[], bool]) -> None:
        """Stops the build rather than let it wait for ever."""
        absent_since: dict[str | None, float] = {}
        while not await is_set_within(until, seconds=1):
            if not lock_is_held():
                raise BuildStopped("Another build has taken over the output folder.")
            await self._count(await self._workers())
            for resource, gate in self.gates.items():
                is_needed = gate.is_needed or (resource and self.work_across_kinds)
                if gate.capacity or not is_needed:
                    absent_since.pop(resource, None)
                else:
                    self._complain(resource, time.monotonic() - absent_since.setdefault(resource, time.monotonic()))

    def _complain(self, resource: str | None, waited: float) -> None:
        kind = {None: "worker", GPU: "GPU worker", CPU: "CPU worker"}[resource]
        if int(waited) == _SECONDS_BEFORE_WARNING:
            log.warning("The cluster has no %s left. Waiting for one.", kind)
        if waited > self._patience:
            raise BuildStopped(f"The cluster has had no {kind} for {self._patience:g} s. Start one.")

    async def _workers(self) -> list[dict[str, Any]]:
        try:
            # In Python 3.11, `wait_for` loses a cancellation that comes with the reply, and the build would never stop.
            async with asyncio.timeout(SCHEDULER_SECONDS):
                identity = await self._client.scheduler.identity(n_workers=-1)
        except (OSError, AttributeError, RuntimeError) as error:
            raise scheduler_lost() from error
        return list(identity["workers"].values())

    async def _count(self, workers: list[dict[str, Any]]) -> None:
        gpus = sum(bool(worker["resources"].get(GPU)) for worker in workers)
        cpu_threads = sum(worker["nthreads"] for worker in workers if not worker["resources"].get(GPU))
        self.has_gpus = self.has_gpus or bool(gpus)
        if gpus and cpu_threads and GPU not in self.gates:
            await self._client.register_plugin(_LabelCPUWorkers())
            self.gates |= {GPU: Gate(), CPU: Gate()}
        # Tasks that came before the second kind of worker still go through the shared gate.
        is_shared = self.gates[None].is_needed or GPU not in self.gates
        threads = {None: gpus + cpu_threads if is_shared else 0, GPU: gpus, CPU: cpu_threads}
        for resource, gate in self.gates.items():
            gate.resize(threads[resource] * _TASKS_PER_THREAD)
        self.ready_for_gpus.resize(gpus * _BATCHES_READY_PER_GPU)
