"""A cluster on this machine: a scheduler in this process, and a worker process for each core and each GPU."""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import dask
from dask.system import CPU_COUNT
from distributed import Scheduler
from distributed.system import MEMORY_LIMIT

from vqagen.core.errors import BuildStopped

_BYTES_PER_WORKER = {False: 1_000_000_000, True: 5_000_000_000}
_THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON")
# The scheduler shares the driver's thread, and nobody looks at its dashboard, so it watches itself less often.
_SCHEDULER_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.scheduler.work-stealing-interval": "500ms",
}


def default_worker_count(loads_models: bool, tasks: int) -> int:
    return max(1, min(CPU_COUNT, MEMORY_LIMIT // _BYTES_PER_WORKER[loads_models], tasks))


async def _keep_running(address: str, name: str, gpu: str, scratch: Path, started: asyncio.Event) -> None:
    """Workers are programs of their own: multiprocessing would run the user's script again in each."""
    command = [sys.executable, "-P", "-m", "distributed.cli.dask_worker", address, "--no-nanny", "--nthreads=1"]
    command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--memory-limit=0"]
    command += ["--death-timeout=30", f"--local-directory={scratch}", *(["--resources=GPU=1"] if gpu else [])]
    environment = os.environ | {f"{pool}_NUM_THREADS": "1" for pool in _THREAD_POOLS} | {"CUDA_VISIBLE_DEVICES": gpu}
    environment |= {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "TOKENIZERS_PARALLELISM": "false"}
    log = scratch / f"{name}.log"
    while True:
        with log.open("wb") as output:
            # In a session of its own, a worker misses Ctrl-C; it is stopped from here, or exits with the scheduler.
            process = await asyncio.create_subprocess_exec(
                *command, env=environment, stdout=output, stderr=output, start_new_session=True
            )
        try:
            status = await process.wait()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
        if status > 0 and not started.is_set():
            raise BuildStopped(f"A worker failed to start:\n{log.read_text(errors='replace')[-1500:]}")


@asynccontextmanager
async def local_scheduler(cpu_workers: int, gpus: list[str], patience: float) -> AsyncIterator[str]:
    """Yields the scheduler's address once all the workers have joined."""
    with (
        tempfile.TemporaryDirectory(prefix="vqagen-") as scratch,
        dask.config.set(_SCHEDULER_SETTINGS),
    ):
        options = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "allowed_failures": 1}
        async with Scheduler(host="127.0.0.1", port=0, local_directory=scratch, **options) as scheduler:
            started, devices = asyncio.Event(), [*gpus, *[""] * cpu_workers]
            keepers = [
                asyncio.create_task(_keep_running(scheduler.address, str(number), gpu, Path(scratch), started))
                for number, gpu in enumerate(devices)
            ]
            try:
                deadline = asyncio.get_running_loop().time() + patience
                while len(scheduler.running) < len(devices):
                    failed, _ = await asyncio.wait(keepers, timeout=0.05)
                    for keeper in failed:
                        keeper.result()
                    if asyncio.get_running_loop().time() > deadline:
                        raise BuildStopped(f"The workers did not start within {patience:g} seconds.")
                started.set()
                yield scheduler.address
            finally:
                for keeper in keepers:
                    keeper.cancel()
                await asyncio.gather(*keepers, return_exceptions=True)
