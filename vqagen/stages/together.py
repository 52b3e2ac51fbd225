"""Running pieces of work side by side, so that they stop together."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any

Work = Coroutine[Any, Any, None]


async def together(*work: Work) -> None:
    """The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for item in work:
                group.create_task(item)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__


async def is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def in_window(work: Iterable[Work], size: Callable[[], int]) -> None:
    """Starts each piece in turn, with at most `size()` under way. The size may change as workers come and go."""
    active: set[asyncio.Task[None]] = set()

    async def until_fewer_than(limit: Callable[[], int]) -> None:
        while len(active) >= limit():
            done, _ = await asyncio.wait(active, timeout=1, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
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
