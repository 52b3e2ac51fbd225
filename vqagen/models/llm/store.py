"""What has been paid for: replies, each build's token count, and batches under way."""

import json
import sqlite3
import threading
from pathlib import Path
from typing import NamedTuple

from vqagen.core.paths import cache_folder

_TABLES = """
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, text BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS usage (build TEXT PRIMARY KEY, requests INT, input_tokens INT, output_tokens INT);
CREATE TABLE IF NOT EXISTS batches (file_id TEXT PRIMARY KEY, batch_id TEXT, endpoint TEXT, tokens_by_key TEXT);
"""


class Usage(NamedTuple):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class StoredBatch(NamedTuple):
    file_id: str
    batch_id: str | None
    tokens_by_key: dict[str, int]


class Store:
    """Any thread may use it."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._turn = threading.Lock()
        self._db.executescript(_TABLES)

    def close(self) -> None:
        with self._turn:
            self._db.close()

    def reply(self, key: str) -> str | None:
        with self._turn:
            row = self._db.execute("SELECT text FROM replies WHERE key = ?", [key]).fetchone()
        return row[0].decode(errors="surrogatepass") if row else None

    def usage(self, build: str) -> Usage:
        query = "SELECT requests, input_tokens, output_tokens FROM usage WHERE build = ?"
        with self._turn:
            return Usage(*self._db.execute(query, [build]).fetchone() or ())

    def record(self, build: str, usage: Usage, replies: dict[str, str], ended_batch: str | None = None) -> None:
        """One transaction, so that a crash can neither lose a paid reply nor count it twice."""
        encoded = [(key, text.encode(errors="surrogatepass")) for key, text in replies.items()]
        with self._turn, self._db:
            self._db.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?)", encoded)
            self._db.execute(
                "INSERT INTO usage VALUES (:build, :requests, :input_tokens, :output_tokens) "
                "ON CONFLICT (build) DO UPDATE SET requests = requests + :requests, "
                "input_tokens = input_tokens + :input_tokens, output_tokens = output_tokens + :output_tokens",
                {"build": build, **usage._asdict()},
            )
            self._db.execute("DELETE FROM batches WHERE file_id = ?", [ended_batch])

    def batches(self, endpoint: str) -> list[StoredBatch]:
        query = "SELECT file_id, batch_id, tokens_by_key FROM batches WHERE endpoint = ?"
        with self._turn:
            rows = self._db.execute(query, [endpoint]).fetchall()
        return [StoredBatch(file_id, batch_id, json.loads(tokens)) for file_id, batch_id, tokens in rows]

    def save_batch(self, endpoint: str, batch: StoredBatch) -> None:
        row = [batch.file_id, batch.batch_id, endpoint, json.dumps(batch.tokens_by_key)]
        with self._turn, self._db:
            self._db.execute("INSERT OR REPLACE INTO batches VALUES (?, ?, ?, ?)", row)


def open_store() -> Store:
    return Store(cache_folder() / "llm.sqlite")
