"""One training run, on one process or several, from its start or from its last checkpoint."""

import json
import logging
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator
from filelock import FileLock, Timeout
from torch import nn

from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed, digest
from vqagen.core.paths import is_trained_model
from vqagen.core.progress import show_progress
from vqagen.core.same_run import changed_contents, changed_settings, refuse_to_resume
from vqagen.core.storage import Folder, json_lines
from vqagen.dataset.corpus import Corpus
from vqagen.models.devices import best_device, move_model
from vqagen.training import checkpoint
from vqagen.training.data import Example, TrainingSet, soft_targets
from vqagen.training.fingerprint import input_digests
from vqagen.training.learner import described_learner, new_learner
from vqagen.training.mango import Mango
from vqagen.training.methods import PGD, Batch, Context, Gaussian, Standard
from vqagen.training.settings import TrainSettings

METHODS: dict[str, type[Standard]] = {"standard": Standard, "gaussian": Gaussian, "pgd": PGD, "mango": Mango}
LOG_EVERY, _GRADIENT_NORM, _ROWS_CHECKED = 10, 2.0, 2000
log = logging.getLogger("vqagen")


def learning_rate(settings: TrainSettings, step: int) -> float:
    """For a step counted from 0: a linear warm-up, then a linear decay."""
    warm = max(1, round(settings.warmup * settings.steps))
    return settings.peak_learning_rate * min((step + 1) / warm, (settings.steps - step) / max(1, settings.steps - warm))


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


class Trainer:
    def __init__(
        self, rows: TrainingSet, settings: TrainSettings, accelerator: Accelerator, stored: dict | None
    ) -> None:
        self.rows, self.settings, self.accelerator = rows, settings, accelerator
        torch.manual_seed(derive_seed(settings.seed, "start"))
        answers = rows.commonest_answers(settings.max_answers)
        self.learner = described_learner(stored) if stored else new_learner(settings, rows.questions, answers)
        self.network = move_model(self.learner.network, settings.model, accelerator.device).train()
        self._places = {answer: place for place, answer in enumerate(self.learner.answers)}
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self._examples(0)
        inputs = self.learner.inputs
        another_batch = lambda: self._batch(rows.some(settings.batch_size))  # noqa: E731
        context = Context(
            inputs.mask_token, inputs.max_tokens, another_batch, self._average_gradients, accelerator.autocast
        )
        self.method = METHODS[settings.method](self.network, settings, context)

    def _examples(self, step: int) -> list[Example]:
        return self.rows.batch(
            step, self.settings.batch_size, self.accelerator.process_index, self.accelerator.num_processes
        )

    def _batch(self, examples: list[Example]) -> Batch:
        inputs, device = self.learner.inputs, self.accelerator.device
        images = inputs.images([example.image for example in examples], device)
        tokens, mask = inputs.questions([example.question for example in examples], device)
        return Batch(images, tokens, mask, soft_targets(examples, self._places).to(device))

    def _average_gradients(self, module: nn.Module) -> None:
        """In place of DistributedDataParallel, which expects one forward and one backward pass a step."""
        gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
        if self.accelerator.num_processes > 1 and gradients:
            flat = self.accelerator.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "mean")
            for gradient, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))

    def step(self, step: int) -> tuple[float, float]:
        """Returns the loss, and the batch's accuracy. A step's randomness depends on nothing before it."""
        batch = self._batch(self._examples(step))
        torch.manual_seed(derive_seed(self.settings.seed, step, self.accelerator.process_index))
        loss, logits = self.method.backward(batch)
        self._average_gradients(self.network)
        if not nn.utils.clip_grad_norm_(self.network.parameters(), _GRADIENT_NORM).isfinite():
            raise InputError(f"The loss diverged at step {step + 1}. Start again with a lower learning_rate.")
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.settings, step)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.method.after_step(step + 1)
        return loss.item(), batch.targets.gather(1, logits.argmax(1, keepdim=True)).mean().item()

    def state(self, step: int) -> checkpoint.State:
        tensors = checkpoint.prefixed("model", self.network.state_dict())
        if step < self.settings.steps:
            tensors |= checkpoint.prefixed("optimizer", checkpoint.optimizer_tensors(self.optimizer))
            tensors |= checkpoint.prefixed("method", self.method.state())
        return checkpoint.State(step, tensors)

    def restore(self, state: checkpoint.State) -> int:
        self.network.load_state_dict(state.part("model"))
        if state.step < self.settings.steps:
            checkpoint.restore_optimizer(self.optimizer, state.part("optimizer"))
            self.method.restore(state.part("method"))
        return state.step

    def training_accuracy(self) -> float:
        self._examples(self.settings.steps - 1)
        torch.manual_seed(self.settings.seed)
        examples, size, scores = self.rows.some(_ROWS_CHECKED), self.settings.batch_size, []
        for batch in (examples[start : start + size] for start in range(0, len(examples), size)):
            answers = self.learner.answer([example.image for example in batch], [example.question for example in batch])
            scores += [example.credit.get(answer, 0.0) for example, answer in zip(batch, answers, strict=True)]
        return round(100 * fmean(scores), 2)


def _prepare_folder(out: Path, description: dict[str, Any], done: int) -> None:
    folder, metrics = Folder(out), out / checkpoint.METRICS
    if not done:
        folder.remove(checkpoint.STATE)
        folder.write_json(checkpoint.DESCRIPTION, description)
    whole_lines = metrics.read_bytes().split(b"\n")[:-1] if metrics.exists() else []
    folder.write(checkpoint.METRICS, json_lines(line for line in map(json.loads, whole_lines) if line["step"] <= done))


def train(corpus: Corpus, views: list[str], settings: TrainSettings, out: Path, overwrite: bool = False) -> dict | None:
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
    run = Trainer(rows, settings, accelerator, stored)
    done = run.restore(checkpoint.read_state(out)) if stored else 0
    accelerator.wait_for_everyone()
    with ExitStack() as stack:
        if is_main:
            (out / ".work").mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(out / ".work/lock").acquire(timeout=0))
            except Timeout:
                raise InputError(f"Another run is writing to {out}.") from None
            _prepare_folder(out, request | run.learner.description(), done)
        if 0 < done < settings.steps and is_main:
            log.info("Resuming after step %d.", done)
        progress = stack.enter_context(show_progress(is_main and done < settings.steps))
        progress.expect("train", settings.steps - done, "steps")
        record = partial(_log_metrics, out, settings)
        recent, since = [], time.monotonic()
        for step in range(done + 1, settings.steps + 1):
            recent.append(run.step(step - 1))
            progress.advance("train", 1)
            if is_main and (step % LOG_EVERY == 0 or step == settings.steps):
                record(step, recent, time.monotonic() - since)
                recent, since = [], time.monotonic()
            if is_main and (step % settings.checkpoint_every == 0 or step == settings.steps):
                checkpoint.write_state(out, run.state(step))
    accelerator.end_training()
    if not is_main:
        return None
    counts = {"steps": settings.steps, "rows": len(rows), "answers": len(run.learner.answers)}
    return counts | {
        "parameters": sum(p.numel() for p in run.network.parameters()),
        "train_accuracy": run.training_accuracy(),
    }


def _log_metrics(
    out: Path, settings: TrainSettings, step: int, recent: list[tuple[float, float]], seconds: float
) -> None:
    loss, accuracy = map(fmean, zip(*recent, strict=True))
    figures = {"loss": loss, "accuracy": 100 * accuracy, "learning_rate": learning_rate(settings, step - 1)}
    with (out / checkpoint.METRICS).open("ab") as file:
        file.write(json_lines([{"step": step, **figures, "seconds_per_step": seconds / len(recent)}]))
