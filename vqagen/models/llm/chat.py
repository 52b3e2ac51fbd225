"""Asking a model something, and paying for it at most once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from vqagen.core.errors import BuildStopped
from vqagen.core.hashing import digest
from vqagen.core.settings import LLMSettings
from vqagen.models.llm.batches import Batches
from vqagen.models.llm.endpoint import Endpoint
from vqagen.models.llm.ledger import Ledger
from vqagen.models.llm.limits import Budget
from vqagen.models.llm.messages import Prompt, Reply, find_fields
from vqagen.models.llm.store import Store, Usage, open_store

_SECONDS_TO_SAVE_REPLIES_IN_FLIGHT = 3
_PROBES = 3
# The first release stored a reply in parts as Python prints a list. Such a reply is asked for again.
_STORED_LIST = "[{'"
_HARMLESS = Prompt([{"role": "user", "content": "Is the sky blue?"}], None, 8)


class Chat:
    def __init__(self, endpoint: Endpoint, store: Store, build: str) -> None:
        self.endpoint, self.settings = endpoint, endpoint.settings
        self._store, self._build = store, build
        self._budget = Budget(self.settings.token_budget, self.usage.input_tokens + self.usage.output_tokens)
        self._batches = Batches(endpoint, store, self._budget, self._record_batch)
        self._ledger = Ledger(store, build)
        self._slots = asyncio.Semaphore(self.settings.concurrency)
        self._asking: dict[str, asyncio.Task[Reply]] = {}
        self._in_flight: set[asyncio.Task[Reply]] = set()

    @property
    def usage(self) -> Usage:
        return self._store.usage(self._build)

    async def ask(self, prompt: Prompt, fresh: bool = False) -> Reply:
        """`fresh` bypasses the cache and the Batch API, to see what the endpoint does now."""
        settings = self.settings
        # The parameters are those asked for, so a reply is found again whatever the server made us drop.
        parameters = settings.temperature, settings.reasoning_effort, settings.max_tokens
        key = digest(self.endpoint.url, settings.model, prompt.messages, prompt.fields, parameters)
        was_under_way = self._batches.is_under_way(key)
        text = None if fresh else await self._ledger.reply(key)
        if was_under_way and not fresh and not self._batches.is_under_way(key):
            text = await self._ledger.reply(key)  # Its batch was collected during the first look.
        if text is not None and not text.startswith(_STORED_LIST) and not _checked(prompt, Reply(text)).problem:
            return Reply(text)
        if key not in self._asking:
            in_batch = not fresh and (settings.batch or self._batches.is_under_way(key))
            task = asyncio.create_task(self._batches.complete(key, prompt) if in_batch else self._send(key, prompt))
            self._asking[key] = task
            task.add_done_callback(partial(self._finished, key))
        return _checked(prompt, await asyncio.shield(self._asking[key]))

    async def expect_usable(self, prompt: Prompt, advice: str, fresh: bool) -> None:
        """Ask something that any working model can answer, and stop the build if this one cannot."""
        for _ in range(_PROBES):
            reply = await self.ask(prompt, fresh)
            if not reply.problem:
                return
        raise BuildStopped(
            f"{self.settings.model} gave no usable reply to a test question in {_PROBES} tries "
            f"({reply.problem}: {self.endpoint.redact(reply.complaint or reply.text)!r}). {advice}"
        )

    def _finished(self, key: str, task: asyncio.Task[Reply]) -> None:
        del self._asking[key]
        self._in_flight.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever asked may be gone; reading it keeps asyncio from logging it.

    async def _send(self, key: str, prompt: Prompt) -> Reply:
        async with self._slots, self._budget.reserve(prompt.expected_tokens):
            self._in_flight.add(self._asking[key])
            reply = _checked(prompt, await self.endpoint.complete(prompt))
            self._budget.spent += reply.input_tokens + reply.output_tokens
            await self._ledger.save(key, reply)
            return reply

    def _record_batch(self, replies: dict[str, Reply], file_id: str) -> None:
        self._ledger.record(replies.items(), ended_batch=file_id)
        self._budget.spent += sum(reply.input_tokens + reply.output_tokens for reply in replies.values())

    async def close(self) -> None:
        self._batches.close()
        for task in set(self._asking.values()) - self._in_flight:
            task.cancel()
        if self._in_flight:
            await asyncio.wait(self._in_flight, timeout=_SECONDS_TO_SAVE_REPLIES_IN_FLIGHT)
        for task in list(self._asking.values()):
            task.cancel()
        self._ledger.close()


def _checked(prompt: Prompt, reply: Reply) -> Reply:
    if reply.problem or not prompt.fields:
        return reply
    kinds = {"string": str, "boolean": bool}
    found = find_fields(reply.text, prompt.fields)
    usable = any(isinstance(value, kinds[prompt.fields[name]]) and value != "" for name, value in found.items())
    return reply if usable else reply._replace(problem="unusable_reply")


@asynccontextmanager
async def open_chat(settings: LLMSettings, build: str, harmless: Prompt = _HARMLESS) -> AsyncIterator[Chat]:
    """`build` names the account that tokens are counted against, across reruns. See `Endpoint` for `harmless`."""
    endpoint, store = Endpoint(settings, harmless), open_store()
    chat = Chat(endpoint, store, build)
    try:
        yield chat
    finally:
        await chat.close()
        await endpoint.client.close()
        store.close()
