"""One build at a time in a folder, with nothing left to block the next after a kill."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from vqagen.core.errors import InputError
from vqagen.dataset.folder import WORK, Dataset

LOCK = f"{WORK}/lock"
BEAT_SECONDS, BEATS_UNTIL_DEAD = 1.0, 8


def _lease(dataset: Dataset) -> bytes | None:
    try:
        return dataset.read(LOCK)
    except FileNotFoundError:
        return None


def is_being_built(dataset: Dataset) -> bool:
    if dataset.is_local:
        try:
            with suppress(PermissionError):
                if dataset.exists(LOCK):
                    FileLock(dataset.path(LOCK)).acquire(timeout=0.3).lock.release()
        except Timeout:
            return True
        return False
    # A lease is alive if it keeps changing. That needs no agreement between machines' clocks.
    first, deadline = _lease(dataset), time.monotonic() + BEAT_SECONDS * BEATS_UNTIL_DEAD
    while first is not None and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 4)
        if (now := _lease(dataset)) != first:
            return now is not None
    return False


def in_use(dataset: Dataset) -> InputError:
    return InputError(f"Another build is writing to {dataset.url}. Wait for it, stop it, or choose another --out.")


@contextmanager
def locked(dataset: Dataset) -> Iterator[Callable[[], bool]]:
    """Yields a test of whether the lock is still ours."""
    if not dataset.is_local:
        with _leased(dataset) as is_held:
            yield is_held
        return
    dataset.fs.makedirs(dataset.path(WORK), exist_ok=True)
    try:
        held = FileLock(dataset.path(LOCK)).acquire(timeout=1)
    except Timeout:
        raise in_use(dataset) from None
    with held:
        yield lambda: True


@contextmanager
def _leased(dataset: Dataset) -> Iterator[Callable[[], bool]]:
    if is_being_built(dataset):
        raise in_use(dataset)
    token, stop = uuid.uuid4().hex.encode(), threading.Event()

    def is_ours() -> bool:
        return (_lease(dataset) or b"").startswith(token)

    def renew() -> None:
        while not stop.wait(BEAT_SECONDS):
            with suppress(Exception):  # If the store is down, the build's own writes report it.
                if not is_ours():
                    return
                dataset.write(LOCK, token + uuid.uuid4().hex.encode())

    # Of two builds that start together, the later write stands and the other build sees it.
    dataset.write(LOCK, token)
    time.sleep(BEAT_SECONDS)
    if not is_ours():
        raise in_use(dataset)
    heartbeat = threading.Thread(target=renew, daemon=True)
    heartbeat.start()
    try:
        yield heartbeat.is_alive
    finally:
        stop.set()
        heartbeat.join()
        with suppress(Exception):
            if is_ours():
                dataset.remove(LOCK)
