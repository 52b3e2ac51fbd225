"""OpenAI's Batch API. A batch is noted on disk before it is created, so a restart collects it and pays once."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from vqagen.core.errors import BuildStopped
from vqagen.models.llm.endpoint import Endpoint, T
from vqagen.models.llm.failures import NotFound, rejection
from vqagen.models.llm.limits import Budget
from vqagen.models.llm.messages import Prompt, Reply, read_completion
from vqagen.models.llm.store import Store, StoredBatch

MAX_REQUESTS, MAX_BYTES = 50_000, 190_000_000
_ROUTE: Any = "/v1/chat/completions"
_ENDED = ("completed", "failed", "expired", "cancelled")

log = logging.getLogger("vqagen")


class _Waiting(NamedTuple):
    prompt: Prompt
    reply: asyncio.Future[Reply]


class Batches:
    def __init__(
        self, endpoint: Endpoint, store: Store, budget: Budget, record: Callable[[dict[str, Reply], str], None]
    ) -> None:
        self._endpoint, self._store, self._budget, self._record = endpoint, store, budget, record
        self._client, self._settings = endpoint.client, endpoint.settings
        self._running = {batch.file_id: batch for batch in store.batches(endpoint.url)}
        self._waiting: dict[str, _Waiting] = {}
        self._losses: dict[str, int] = {}
        self._loop: asyncio.Task[None] | None = None

    def is_under_way(self, key: str) -> bool:
        return any(key in batch.tokens_by_key for batch in self._running.values())

    async def complete(self, key: str, prompt: Prompt) -> Reply:
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting[key] = _Waiting(prompt, future)
        if self._loop is None or self._loop.done():
            self._loop = asyncio.create_task(self._serve())
        return await future

    def close(self) -> None:
        if self._loop:
            self._loop.cancel()
        for _, future in self._waiting.values():
            future.cancel()

    async def _serve(self) -> None:
        try:
            await asyncio.sleep(min(5, self._settings.batch_poll_seconds))
            while True:
                for batch in list(self._running.values()):
                    await self._poll(batch)
                while await self._submit():
                    pass
                if not self._waiting:
                    return
                await asyncio.sleep(self._settings.batch_poll_seconds)
        except Exception as error:
            while self._waiting:
                _, waiting = self._waiting.popitem()
                waiting.reply.set_exception(error)

    async def _submit(self) -> bool:
        under_way = {key: tokens for batch in self._running.values() for key, tokens in batch.tokens_by_key.items()}
        promised = sum(under_way.values())
        # OpenAI's limit on its queue counts only input. For a request of another run's, the total has to serve.
        outputs = (prompt.expected_output_tokens for key, (prompt, _) in self._waiting.items() if key in under_way)
        queued = promised - sum(outputs)
        lines: list[bytes] = []
        tokens_by_key, size = {}, 0
        for key, (prompt, _) in self._waiting.items():
            if key in under_way:
                continue
            request = {"custom_id": key, "method": "POST", "url": _ROUTE, "body": self._endpoint.body(prompt)}
            line, tokens = json.dumps(request).encode() + b"\n", prompt.expected_tokens
            if not self._budget.allows(promised + tokens):
                if not promised:
                    raise self._budget.exhausted()
                break
            input_tokens = tokens - prompt.expected_output_tokens
            queue_is_full = queued and queued + input_tokens > self._settings.batch_queue_tokens
            if queue_is_full or len(lines) == MAX_REQUESTS or size + len(line) > MAX_BYTES:
                break
            lines.append(line)
            tokens_by_key[key] = tokens
            promised, queued, size = promised + tokens, queued + input_tokens, size + len(line)
        if not lines:
            return False
        upload = ("vqagen.jsonl", b"".join(lines))
        file = await self._endpoint.call(lambda: self._client.files.create(file=upload, purpose="batch"))
        await self._create(self._note(StoredBatch(file.id, None, tokens_by_key)), might_exist=False)
        return True

    def _note(self, batch: StoredBatch) -> StoredBatch:
        self._store.save_batch(self._endpoint.url, batch)
        self._running[batch.file_id] = batch
        return batch

    async def _create(self, batch: StoredBatch, might_exist: bool) -> str:
        async def find_or_create() -> str:
            nonlocal might_exist
            if might_exist:
                async for existing in self._client.batches.list(limit=100):
                    if existing.input_file_id == batch.file_id:
                        return existing.id
            might_exist = True  # The request may take effect even if its reply is lost.
            batches = self._client.batches
            return (await batches.create(input_file_id=batch.file_id, endpoint=_ROUTE, completion_window="24h")).id

        batch_id = await self._endpoint.call(find_or_create)
        self._note(batch._replace(batch_id=batch_id))
        log.info("Batch %s holds %d requests, and may take a day.", batch_id, len(batch.tokens_by_key))
        return batch_id

    async def _poll(self, batch: StoredBatch) -> None:
        batch_id = batch.batch_id or await self._create(batch, might_exist=True)
        state = await self._unless_deleted(lambda: self._client.batches.retrieve(batch_id))
        if state and state.status not in _ENDED:
            return
        replies: dict[str, Reply] = {}
        for file_id in (state.output_file_id, state.error_file_id) if state else ():
            if file_id:
                replies |= await self._read(file_id, batch)
        self._record(replies, batch.file_id)
        del self._running[batch.file_id]

        awaited = [key for key in batch.tokens_by_key if key in self._waiting]
        for key in awaited:
            if key in replies:
                self._waiting.pop(key).reply.set_result(replies[key])
            else:
                self._losses[key] = self._losses.get(key, 0) + 1
        status = state.status if state else "deleted"
        if awaited and status in ("failed", "cancelled"):
            errors = state.errors.data or [] if state and state.errors else []
            causes = self._endpoint.redact(" ".join(f"{error.code}: {error.message}" for error in errors))
            raise BuildStopped(f"Batch {batch_id} ended as {status}. {causes}".strip())
        if any(self._losses.get(key, 0) > self._settings.retries for key in awaited):
            raise BuildStopped(f"Batches keep leaving requests unanswered; the last, {batch_id}, ended as {status}.")

    async def _read(self, file_id: str, batch: StoredBatch) -> dict[str, Reply]:
        file = await self._unless_deleted(lambda: self._client.files.content(file_id))
        replies = {}
        for line in filter(bytes.strip, file.content.splitlines() if file else []):
            result = json.loads(line)
            key, response = result.get("custom_id"), result.get("response") or {}
            if key not in batch.tokens_by_key:
                continue
            if response.get("status_code") in (400, 413, 422):
                replies[key] = rejection(self._endpoint.redact(json.dumps(response.get("body"))))
            elif reply := read_completion(response.get("body"), batch.tokens_by_key[key]):
                replies[key] = reply
        return replies

    async def _unless_deleted(self, request: Callable[[], Awaitable[T]]) -> T | None:
        try:
            return await self._endpoint.call(request)
        except NotFound:
            return None
