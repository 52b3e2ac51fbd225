"""One training run, on one process or several, from its start or from its last checkpoint."""

import json
import logging
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout

from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.paths import is_trained_model
from vqagen.core.progress import show_progress
from vqagen.core.same_run import changed_contents, changed_settings, refuse_to_resume
from vqagen.core.storage import Folder, json_lines
from vqagen.dataset.corpus import Corpus
from vqagen.models.devices import best_device
from vqagen.training import checkpoint
from vqagen.training.data import TrainingSet
from vqagen.training.fingerprint import input_digests
from vqagen.training.inputs import Inputs
from vqagen.training.settings import TrainSettings
from vqagen.training.trainer import Trainer, learning_rate

LOG_EVERY = 10
_TEXTS_LOOKED_AT = 2000

log = logging.getLogger("vqagen")


class TrainingSummary(TypedDict):
    steps: int
    rows: int
    answers: int
    parameters: int
    train_accuracy: float


def _accelerator(settings: TrainSettings) -> Accelerator:
    has_gpu = best_device() == "cuda"
    has_bf16 = has_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = settings.precision if settings.precision != "auto" else "bf16" if has_bf16 else "no"
    return Accelerator(mixed_precision=precision, cpu=torch.cuda.is_available() and not has_gpu)


def _stored_description(out: Path, request: dict[str, Any], overwrite: bool) -> dict[str, Any] | None:
    if not is_trained_model(out):
        if out.is_file() or (out.exists() and any(entry.name != ".work" for entry in out.iterdir())):
            raise InputError(f"{out} is not empty, and is not a training run. Give --out a new or empty folder.")
        return None
    if overwrite:
        return None
    stored = checkpoint.read_description(out)
    # Reading the old settings as new ones gives any setting added since then its default.
    old = TrainSettings.model_validate(stored["settings"]).model_dump() | stored["data"]
    new = request["settings"] | request["data"]
    del new["checkpoint_every"]
    # The first release recorded no digests, and a folder that a run began from may have been deleted since.
    digests = {name: value for name, value in stored.get("digests", {}).items() if name in request["digests"]}
    changes = [*changed_settings(old, new), *changed_contents(digests, request["digests"])]
    refuse_to_resume(f"{out} holds another run", changes)
    return stored if (out / checkpoint.STATE).exists() else None


def _warn_of_cut_texts(inputs: Inputs, texts: list[str]) -> None:
    """Options come last, so they are the first to go."""
    sample = texts[:: max(1, len(texts) // _TEXTS_LOOKED_AT)]
    if cut := inputs.count_cut(sample):
        log.warning(
            "%.0f%% of the questions, with their context and options, are past the model's %d tokens, and it will not "
            "see their ends. Raise --set max_tokens, if the model allows.",
            max(1, 100 * cut / len(sample)),
            inputs.max_tokens,
        )


def _prepare_folder(out: Path, description: dict[str, Any], done: int) -> None:
    folder, metrics = Folder(out), out / checkpoint.METRICS
    if not done:
        folder.remove(checkpoint.STATE)
        folder.write_json(checkpoint.DESCRIPTION, description)
    whole_lines = metrics.read_bytes().split(b"\n")[:-1] if metrics.exists() else []
    folder.write(checkpoint.METRICS, json_lines(line for line in map(json.loads, whole_lines) if line["step"] <= done))


def train(
    corpus: Corpus, views: list[str], settings: TrainSettings, out: Path, overwrite: bool = False
) -> TrainingSummary | None:
    """Returns a summary, on the main process."""
    accelerator, rows = _accelerator(settings), TrainingSet(corpus, views, settings.seed, settings.block_mb * 10**6)
    data = {
        "source": corpus.source_name,
        "splits": corpus.splits,
        "views": views,
        "processes": accelerator.num_processes,
    }
    data |= {"rows": len(rows), "contents": digest(corpus.signature, rows.sizes, rows.questions, corpus.selection)[:16]}
    request = {"format_version": checkpoint.FORMAT_VERSION, "settings": settings.model_dump(), "data": data}
    request["digests"] = input_digests(corpus, settings)
    stored, is_main = _stored_description(out, request, overwrite), accelerator.is_main_process
    trainer = Trainer(rows, settings, accelerator, stored)
    done = trainer.restore(checkpoint.read_state(out)) if stored else 0
    if is_main:
        _warn_of_cut_texts(trainer.learner.inputs, rows.questions)
    accelerator.wait_for_everyone()
    with ExitStack() as stack:
        if is_main:
            (out / ".work").mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(out / ".work/lock").acquire(timeout=0))
            except Timeout:
                raise InputError(f"Another run is writing to {out}.") from None
            _prepare_folder(out, request | trainer.learner.description(), done)
        if 0 < done < settings.steps and is_main:
            log.info("Resuming after step %d.", done)
        progress = stack.enter_context(show_progress(is_main and done < settings.steps))
        progress.expect("train", settings.steps - done, "steps")
        record = partial(_log_metrics, out, settings)
        recent, since = [], time.monotonic()
        for step in range(done + 1, settings.steps + 1):
            recent.append(trainer.step(step - 1))
            progress.advance("train", 1)
            if is_main and (step % LOG_EVERY == 0 or step == settings.steps):
                record(step, recent, time.monotonic() - since)
                recent, since = [], time.monotonic()
            if is_main and (step % settings.checkpoint_every == 0 or step == settings.steps):
                checkpoint.write_state(out, trainer.state(step))
    accelerator.end_training()
    if not is_main:
        return None
    return TrainingSummary(
        steps=settings.steps,
        rows=len(rows),
        answers=len(trainer.learner.answers),
        parameters=sum(parameter.numel() for parameter in trainer.network.parameters()),
        train_accuracy=trainer.training_accuracy(),
    )


def _log_metrics(
    out: Path, settings: TrainSettings, step: int, recent: list[tuple[float, float]], seconds: float
) -> None:
    loss, accuracy = map(fmean, zip(*recent, strict=True))
    figures = {"loss": loss, "accuracy": 100 * accuracy, "learning_rate": learning_rate(settings, step - 1)}
    with (out / checkpoint.METRICS).open("ab") as file:
        file.write(json_lines([{"step": step, **figures, "seconds_per_step": seconds / len(recent)}]))
