"""Running a model on this machine: a copy on each device, with the next batches prepared while one runs."""

import logging
import queue
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, TypeVar

import torch

from vqagen.core.errors import InputError
from vqagen.core.memory import keep_freed_memory
from vqagen.core.metrics.replies import Answer
from vqagen.models.answering.interface import Model, row_by_row_on_error
from vqagen.models.devices import GPUIsFull, usable_devices

# Decoding and resizing a batch takes several times as long as a GPU takes to answer it.
_BATCHES_AHEAD_PER_GPU = 4

log = logging.getLogger("vqagen")


class Answerer(ABC):
    """One copy of a model."""

    device: str

    @abstractmethod
    def prepare(self, files: list[bytes], questions: list[str]) -> Any:
        """On the CPU, in any thread. Any copy may run the result."""

    @abstractmethod
    def run(self, prepared: Any) -> list[Answer]: ...


A = TypeVar("A", bound=Answerer)


class DistinctImages(NamedTuple):
    files: list[bytes]
    of_row: list[int]
    """Each row's position in `files`."""


def distinct_images(files: list[bytes]) -> DistinctImages:
    positions = {file: at for at, file in enumerate(dict.fromkeys(files))}
    return DistinctImages(list(positions), [positions[file] for file in files])


class LastImage:
    """A photo's rows come image by image, so only a batch's last image can be in the next one too."""

    def __init__(self) -> None:
        self._kept: dict[bytes, Any] = {}

    def encodings(self, files: list[bytes], encode: Callable[[list[int]], Iterable[Any]]) -> list[Any]:
        """Of distinct files. `encode` is given the positions of those that are new."""
        new = [at for at, file in enumerate(files) if file not in self._kept]
        known = self._kept | dict(zip([files[at] for at in new], encode(new) if new else [], strict=True))
        self._kept = {files[-1]: known[files[-1]]}
        return [known[file] for file in files]


class _Copies:
    def __init__(self, copies: Sequence[Answerer]) -> None:
        self._prepare = copies[0].prepare
        self._is_only_one = len(copies) == 1
        self._idle: queue.SimpleQueue[Answerer] = queue.SimpleQueue()
        for copy in copies:
            self._idle.put(copy)
        self.batches_ahead = sum(1 if copy.device == "cpu" else _BATCHES_AHEAD_PER_GPU for copy in copies)
        self._threads = ThreadPoolExecutor(self.batches_ahead)

    def answer(self, files: list[bytes], questions: list[str]) -> list[Answer]:
        return self._run(self._prepare(files, questions), len(files))

    def begin(self, files: list[bytes], questions: list[str]) -> Callable[[], list[Answer]]:
        if not self._is_only_one:
            return self._threads.submit(row_by_row_on_error(self.answer), files, questions).result
        # The one copy runs in the caller's thread, where Ctrl-C can stop it.
        prepared = self._threads.submit(self._prepare, files, questions)
        return partial(self._finish, prepared, files, questions)

    def _finish(self, prepared: Future[Any], files: list[bytes], questions: list[str]) -> list[Answer]:
        def ask(some_files: list[bytes], some_questions: list[str]) -> list[Answer]:
            is_whole_batch = len(some_files) == len(files)
            return (
                self._run(prepared.result(), len(files)) if is_whole_batch else self.answer(some_files, some_questions)
            )

        return row_by_row_on_error(ask)(files, questions)

    def _run(self, prepared: Any, rows: int) -> list[Answer]:
        copy = self._idle.get()
        try:
            with torch.inference_mode(), torch.cuda.device(copy.device) if ":" in copy.device else nullcontext():
                return copy.run(prepared)
        except torch.OutOfMemoryError as error:
            if rows == 1:
                return [Answer.failed("the GPU ran out of memory on this row alone")]
            raise InputError("The GPU ran out of memory. Run it again with a smaller --batch-size.") from error
        finally:
            self._idle.put(copy)


def on_each_device(load: Callable[[str], A]) -> list[A]:
    """A GPU that someone else has filled is left out, so long as another has room."""
    copies: list[A] = []
    devices = usable_devices()
    for device in devices:
        try:
            copies.append(load(device))
        except GPUIsFull:
            if device == devices[-1] and not copies:
                raise
            log.warning("Leaving out %s, which has too little free memory for the model.", device)
    return copies


def local_model(
    copies: Sequence[Answerer], description: dict[str, Any], contents: dict[str, str] | None = None
) -> Model:
    keep_freed_memory()
    pool = _Copies(copies)
    return Model(
        row_by_row_on_error(pool.answer), description, contents, begin=pool.begin, batches_ahead=pool.batches_ahead
    )
