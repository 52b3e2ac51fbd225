"""Holding tasks back on the driver, so that the most urgent goes next and workers have few at a time."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple


class _Waiter(NamedTuple):
    priority: float
    arrival: int
    alone: bool
    admitted: asyncio.Future[None]


class Gate:
    """Lower priorities go first."""

    def __init__(self) -> None:
        self.capacity = 0
        self._running = 0
        self._one_runs_alone = False
        self._waiting: list[_Waiter] = []
        self._arrivals = itertools.count()

    @property
    def is_needed(self) -> bool:
        return bool(self._running or self._waiting)

    def resize(self, capacity: int) -> None:
        self.capacity = capacity
        self._admit()

    @asynccontextmanager
    async def turn(self, priority: float, alone: bool = False) -> AsyncIterator[None]:
        admitted = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiting, _Waiter(priority, next(self._arrivals), alone, admitted))
        self._admit()
        try:
            await admitted
            yield
        finally:
            if not admitted.cancelled():
                self._running -= 1
                self._one_runs_alone = False
                self._admit()

    def _admit(self) -> None:
        while self._waiting and not self._one_runs_alone and self._running < self.capacity:
            if self._waiting[0].alone and self._running:
                return
            waiter = heapq.heappop(self._waiting)
            if not waiter.admitted.cancelled():
                self._running += 1
                self._one_runs_alone = waiter.alone
                waiter.admitted.set_result(None)
