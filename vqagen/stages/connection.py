"""Connecting to a Dask cluster, or starting one, for the length of a build."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, NamedTuple

from distributed import Client
from distributed.client import AllExit
from distributed.comm import CommClosedError

from vqagen.core.errors import InputError
from vqagen.stages.cluster import Cluster
from vqagen.stages.local_workers import local_scheduler
from vqagen.stages.roster import SCHEDULER_SECONDS, scheduler_lost


class ClusterRequest(NamedTuple):
    address: str | None
    cpu_workers: int
    gpus: list[str]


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
            client = await Client(address, asynchronous=True, set_as_default=False, timeout=SCHEDULER_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}. Start it, or check --scheduler.") from error
        stack.push_async_callback(_close, client)
        cluster = Cluster(client, patience)
        await cluster.roster.wait_for_a_worker()
        if request.address is not None:  # Local workers are killed instead.
            stack.push_async_callback(cluster.finish_writing)
        try:
            yield cluster
        except CommClosedError as error:
            raise scheduler_lost() from error


async def _close(client: Client) -> None:
    with suppress(Exception):
        await asyncio.wait_for(client.close(), 3)
