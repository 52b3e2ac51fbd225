"""A model, its optimiser and its method: one step at a time, and the state from which to go on."""

from concurrent.futures import Future, ThreadPoolExecutor
from statistics import fmean
from typing import Any

import torch
from accelerate import Accelerator
from torch import nn

from vqagen.core.errors import InputError
from vqagen.core.extras import needs_extra
from vqagen.core.hashing import derive_seed
from vqagen.models.devices import move_model
from vqagen.training import checkpoint
from vqagen.training.classifier import Classifier
from vqagen.training.data import Example, TrainingSet
from vqagen.training.learner import described_learner, new_learner
from vqagen.training.mango import Mango
from vqagen.training.methods import PGD, Context, Gaussian, Standard
from vqagen.training.settings import TrainSettings
from vqagen.training.student import Student

METHODS: dict[str, type[Standard]] = {"standard": Standard, "gaussian": Gaussian, "pgd": PGD, "mango": Mango}
_GRADIENT_NORM = 2.0
Figures = dict[str, float]


def learning_rate(settings: TrainSettings, step: int) -> float:
    """For a step counted from 0: a linear warm-up, then a linear decay."""
    warm = max(1, round(settings.warmup * settings.steps))
    return settings.peak_learning_rate * min((step + 1) / warm, (settings.steps - step) / max(1, settings.steps - warm))


def _student(rows: TrainingSet, settings: TrainSettings, accelerator: Accelerator, stored: dict | None) -> Student[Any]:
    if settings.is_generative:
        needs_extra("train", "peft")
        from vqagen.training.generative import generative_student

        return generative_student(rows, settings, accelerator.mixed_precision == "bf16", stored)
    answers = rows.commonest_answers(settings.max_answers)
    learner = described_learner(stored) if stored else new_learner(settings, rows.questions, answers)
    classifier = Classifier(learner, settings)
    if accelerator.is_main_process:
        classifier.warn_of_cut_texts(rows.questions)
    return classifier


class Trainer:
    def __init__(
        self, rows: TrainingSet, settings: TrainSettings, accelerator: Accelerator, stored: dict | None
    ) -> None:
        self.rows, self.settings, self.accelerator = rows, settings, accelerator
        torch.manual_seed(derive_seed(settings.seed, "start"))
        self.student = _student(rows, settings, accelerator, stored)
        self.network = move_model(self.student.network, settings.model, accelerator.device).train()
        self.trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self.trained if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in self.trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        self._examples(0)
        context = Context(self._another_batch, self._average_gradients, accelerator.autocast)
        self.method = METHODS[settings.method](self.student, settings, context)
        self._thread = ThreadPoolExecutor(1)
        self._upcoming: dict[int, Future[list[Any]]] = {}

    @property
    def _share(self) -> tuple[int, int, int]:
        rows = self.settings.batch_size * self.settings.accumulation
        return rows, self.accelerator.process_index, self.accelerator.num_processes

    def _examples(self, step: int) -> list[Example]:
        return self.rows.batch(step, *self._share)

    def _prepared(self, examples: list[Example]) -> list[Any]:
        size = self.settings.batch_size
        return [self.student.prepare(examples[start : start + size]) for start in range(0, len(examples), size)]

    def _on_device(self, batch: Any) -> Any:
        return self.student.on_device(batch, self.accelerator.device)

    def _another_batch(self) -> Any:
        return self._on_device(self.student.prepare(self.rows.some(self.settings.batch_size)))

    def _batches(self, step: int) -> list[Any]:
        """Also starts on the next step's, which are then decoded while these are learnt."""
        batches = self._upcoming[step].result() if step in self._upcoming else self._prepared(self._examples(step))
        following = self.rows.batch_in_hand(step + 1, *self._share)
        self._upcoming = {step + 1: self._thread.submit(self._prepared, following)} if following else {}
        return batches

    def _average_gradients(self, module: nn.Module) -> None:
        """In place of DistributedDataParallel, which expects one forward and one backward pass a step."""
        gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
        if self.accelerator.num_processes > 1 and gradients:
            flat = self.accelerator.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "mean")
            for gradient, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))

    def _seed(self, *purpose: str | int) -> None:
        torch.manual_seed(derive_seed(self.settings.seed, *purpose, self.accelerator.process_index))

    def step(self, step: int, measure: bool = False) -> Figures:
        """A step's randomness depends on nothing before it, nor on whether it is measured."""
        if step == 0:
            self._seed("before the first step")
            self.method.start()
        batches = self._batches(step)
        measured = self._measured(batches[0], step) if measure else {}
        self._seed(step)
        passes = [self._learn_from(self._on_device(batch)) for batch in batches]
        self._update(step)
        self.method.after_step(step + 1)
        return {name: fmean(each[name] for each in passes) for name in passes[0]} | measured

    def _measured(self, batch: Any, step: int) -> Figures:
        self._seed("measuring", step)
        self.network.eval()
        figures = self.method.measure(self._on_device(batch))
        self.network.train()
        return figures

    def _learn_from(self, batch: Any) -> Figures:
        batch = self.student.with_unseen_words(batch, self.settings.word_dropout)
        loss, logits = self.method.backward(batch)
        return {
            "loss": loss.item(),
            "answer_loss": self.student.loss(batch, logits).item(),
            "accuracy": 100 * self.student.credit(batch, logits).mean().item(),
        }

    def _update(self, step: int) -> None:
        for parameter in self.trained:
            if parameter.grad is not None:
                parameter.grad /= self.settings.accumulation
        self._average_gradients(self.network)
        if not nn.utils.clip_grad_norm_(self.trained, _GRADIENT_NORM).isfinite():
            raise InputError(f"The loss diverged at step {step + 1}. Start again with a lower learning_rate.")
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.settings, step)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state(self, step: int) -> checkpoint.State:
        tensors = checkpoint.prefixed("model", self.student.weights())
        if step < self.settings.steps:
            tensors |= checkpoint.prefixed("optimizer", checkpoint.optimizer_tensors(self.optimizer))
            tensors |= checkpoint.prefixed("method", self.method.state())
        return checkpoint.State(step, tensors)

    def restore(self, state: checkpoint.State) -> int:
        self.student.restore(state.part("model"))
        if state.step < self.settings.steps:
            checkpoint.restore_optimizer(self.optimizer, state.part("optimizer"))
            self.method.restore(state.part("method"))
        return state.step

    @torch.no_grad()
    def training_accuracy(self) -> float:
        self._examples(self.settings.steps - 1)
        torch.manual_seed(self.settings.seed)
        self.network.eval()
        examples, size, credit = self.rows.some(self.student.rows_checked), self.settings.batch_size, []
        for start in range(0, len(examples), size):
            batch = self._on_device(self.student.prepare(examples[start : start + size]))
            credit += self.student.credit(batch, self.method.logits(self.method.embed(batch))).tolist()
        return round(100 * fmean(credit), 2)
