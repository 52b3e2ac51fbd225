"""One training run, on one process or several, from its start or from its last checkpoint."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypedDict

import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout

from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.memory import keep_freed_memory
from vqagen.core.progress import show_progress
from vqagen.dataset.corpus import Corpus
from vqagen.models.devices import best_device
from vqagen.training import checkpoint
from vqagen.training.data import TrainingSet
from vqagen.training.fingerprint import input_digests
from vqagen.training.run_folder import is_version_1, log_metrics, prepare_folder, stored_description
from vqagen.training.settings import TrainSettings
from vqagen.training.trainer import Trainer, learning_rate

LOG_EVERY = 10

log = logging.getLogger("vqagen")


class TrainingSummary(TypedDict):
    steps: int
    rows: int
    answers: int
    parameters: int
    trained_parameters: int
    train_accuracy: float


def _accelerator(settings: TrainSettings) -> Accelerator:
    has_gpu = best_device() == "cuda"
    has_bf16 = has_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = settings.precision if settings.precision != "auto" else "bf16" if has_bf16 else "no"
    return Accelerator(mixed_precision=precision, cpu=torch.cuda.is_available() and not has_gpu)


def _request(rows: TrainingSet, views: list[str], settings: TrainSettings, processes: int) -> dict[str, Any]:
    corpus = rows.corpus
    data = {
        "source": corpus.source_name,
        "splits": corpus.splits,
        "views": views,
        "processes": processes,
        "rows": len(rows),
        "contents": digest(corpus.signature, rows.sizes, rows.questions, corpus.selection)[:16],
    }
    return {
        "format_version": checkpoint.FORMAT_VERSION,
        "settings": settings.model_dump(),
        "data": data,
        "digests": input_digests(corpus, settings),
    }


@contextmanager
def _only_writer(out: Path) -> Iterator[None]:
    (out / ".work").mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".work/lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {out}.") from None
    with lock:
        yield


@contextmanager
def _advice_on_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Add --set gradient_checkpointing=true, if the model has it, or lower "
            "--set batch_size and raise --set accumulation."
        ) from error


def _run_steps(trainer: Trainer, out: Path, done: int) -> None:
    settings, is_main = trainer.settings, trainer.accelerator.is_main_process
    if done and is_main:
        log.info("Resuming after step %d.", done)
    with show_progress(is_main) as progress:
        progress.expect("train", settings.steps - done, "steps")
        recent, since = [], time.monotonic()
        for step in range(done + 1, settings.steps + 1):
            is_logged = is_main and (step % LOG_EVERY == 0 or step == settings.steps)
            recent.append(trainer.step(step - 1, measure=is_logged))
            progress.advance("train", 1)
            if is_logged:
                log_metrics(out, step, recent, learning_rate(settings, step - 1), time.monotonic() - since)
                recent, since = [], time.monotonic()
            if is_main and (step % settings.checkpoint_every == 0 or step == settings.steps):
                checkpoint.write_state(out, trainer.state(step))


@_advice_on_memory()
def train(
    corpus: Corpus, views: list[str], settings: TrainSettings, out: Path, overwrite: bool = False
) -> TrainingSummary | None:
    """Returns a summary, on the main process."""
    if not overwrite and is_version_1(out):
        log.info("An earlier vqagen began %s, so it keeps that version's default settings.", out)
        settings = settings.with_version_1_defaults()
    keep_freed_memory()
    accelerator, rows = _accelerator(settings), TrainingSet(corpus, views, settings.seed, settings.block_mb * 10**6)
    request = _request(rows, views, settings, accelerator.num_processes)
    stored, is_main = stored_description(out, request, overwrite), accelerator.is_main_process
    trainer = Trainer(rows, settings, accelerator, stored)
    done = trainer.restore(checkpoint.read_state(out)) if stored else 0
    accelerator.wait_for_everyone()
    with _only_writer(out) if is_main else nullcontext():
        if is_main:
            prepare_folder(out, request | trainer.student.description(), done)
        if done < settings.steps:
            _run_steps(trainer, out, done)
        if is_main:
            trainer.student.publish(out)
    accelerator.end_training()
    if not is_main:
        return None
    return TrainingSummary(
        steps=settings.steps,
        rows=len(rows),
        answers=trainer.student.answer_count,
        parameters=sum(parameter.numel() for parameter in trainer.network.parameters()),
        trained_parameters=sum(parameter.numel() for parameter in trainer.trained),
        train_accuracy=trainer.training_accuracy(),
    )
