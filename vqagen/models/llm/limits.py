"""How fast, and how much, a build may ask."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from vqagen.core.errors import BuildStopped
from vqagen.core.settings import LLMSettings


class Pace:
    """Spaces requests evenly, since providers enforce a limit for a minute over shorter spans too."""

    def __init__(self, settings: LLMSettings) -> None:
        self._seconds_per_request = 60 / settings.requests_per_minute if settings.requests_per_minute else 0
        self._seconds_per_token = 60 / settings.tokens_per_minute if settings.tokens_per_minute else 0
        self._next_start = 0.0
        self._queue = asyncio.Lock()

    async def wait_turn(self, tokens: int) -> None:
        async with self._queue:
            while (wait := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            self.hold_everyone(max(self._seconds_per_request, tokens * self._seconds_per_token))

    def hold_everyone(self, seconds: float) -> None:
        self._next_start = max(self._next_start, time.monotonic() + seconds)


class Budget:
    def __init__(self, limit: int | None, spent: int) -> None:
        self.limit, self.spent = limit, spent
        self._reserved = 0
        self._settled = asyncio.Condition()

    def allows(self, tokens: int) -> bool:
        return self.limit is None or self.spent + tokens <= self.limit

    def exhausted(self) -> BuildStopped:
        return BuildStopped(
            f"The token budget is used up: {self.spent:,} of {self.limit:,} are spent, and the next request would "
            "pass it. To go on, raise it with --set llm.token_budget=N."
        )

    @asynccontextmanager
    async def reserve(self, tokens: int) -> AsyncIterator[None]:
        """Hold a request's expected tokens. Stops only once nothing is in flight, so no paid reply is dropped."""
        async with self._settled:
            await self._settled.wait_for(lambda: not self._reserved or self.allows(self._reserved + tokens))
            if not self.allows(tokens):
                raise self.exhausted()
            self._reserved += tokens
        try:
            yield
        finally:
            async with self._settled:
                self._reserved -= tokens
                self._settled.notify_all()
