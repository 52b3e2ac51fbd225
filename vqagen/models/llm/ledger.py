"""A build's use of the store, on a thread of its own: a commit waits for the disk, and the event loop must not."""

import asyncio
import queue
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from vqagen.models.llm.messages import Reply
from vqagen.models.llm.store import Store, Usage


class Ledger:
    def __init__(self, store: Store, build: str) -> None:
        self._store, self._build = store, build
        self._thread = ThreadPoolExecutor(1)
        self._unsaved: queue.SimpleQueue[tuple[str, Reply]] = queue.SimpleQueue()
        self._failure: Exception | None = None

    async def reply(self, key: str) -> str | None:
        return await asyncio.wrap_future(self._thread.submit(self._store.reply, key))

    async def save(self, key: str, reply: Reply) -> None:
        """Returns once the reply is on disk. All that arrive during one commit share the next."""
        self._unsaved.put((key, reply))
        await asyncio.shield(asyncio.wrap_future(self._thread.submit(self._save_waiting)))

    def _save_waiting(self) -> None:
        waiting = [self._unsaved.get() for _ in range(self._unsaved.qsize())]
        try:
            if waiting:
                self.record(waiting)
        except Exception as error:
            self._failure = error
        # This caller's reply may have been in an earlier commit, and that may be the one that failed.
        if self._failure:
            raise self._failure

    def record(self, replies: Collection[tuple[str, Reply]], ended_batch: str | None = None) -> None:
        usage = Usage(
            requests=len(replies),
            input_tokens=sum(reply.input_tokens for _, reply in replies),
            output_tokens=sum(reply.output_tokens for _, reply in replies),
        )
        texts = {key: reply.text for key, reply in replies if not reply.problem}
        self._store.record(self._build, usage, texts, ended_batch)

    def close(self) -> None:
        """Waits for the replies that are still being saved."""
        self._thread.shutdown()
