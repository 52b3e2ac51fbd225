"""A model, its optimiser and its method: one step at a time, and the state from which to go on."""

from concurrent.futures import Future, ThreadPoolExecutor
from statistics import fmean

import torch
from accelerate import Accelerator
from torch import nn

from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.models.devices import move_model
from vqagen.training import checkpoint
from vqagen.training.data import Example, TrainingSet, soft_targets
from vqagen.training.inputs import images_on
from vqagen.training.learner import described_learner, new_learner
from vqagen.training.mango import Mango
from vqagen.training.methods import PGD, Batch, Context, Gaussian, Standard
from vqagen.training.settings import TrainSettings

METHODS: dict[str, type[Standard]] = {"standard": Standard, "gaussian": Gaussian, "pgd": PGD, "mango": Mango}
_GRADIENT_NORM, _ROWS_CHECKED = 2.0, 2000


def learning_rate(settings: TrainSettings, step: int) -> float:
    """For a step counted from 0: a linear warm-up, then a linear decay."""
    warm = max(1, round(settings.warmup * settings.steps))
    return settings.peak_learning_rate * min((step + 1) / warm, (settings.steps - step) / max(1, settings.steps - warm))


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
        context = Context(
            inputs.mask_token, inputs.max_tokens, self._another_batch, self._average_gradients, accelerator.autocast
        )
        self.method = METHODS[settings.method](self.network, settings, context)
        self._thread = ThreadPoolExecutor(1)
        self._upcoming: dict[int, Future[Batch]] = {}

    @property
    def _share(self) -> tuple[int, int, int]:
        return self.settings.batch_size, self.accelerator.process_index, self.accelerator.num_processes

    def _examples(self, step: int) -> list[Example]:
        return self.rows.batch(step, *self._share)

    def _prepared(self, examples: list[Example]) -> Batch:
        images = self.learner.inputs.images([example.image for example in examples])
        tokens, mask = self.learner.inputs.questions([example.question for example in examples])
        return Batch(images, tokens, mask, soft_targets(examples, self._places))

    def _on_device(self, batch: Batch) -> Batch:
        device = self.accelerator.device
        return Batch(
            images_on(device, batch.images), batch.tokens.to(device), batch.mask.to(device), batch.targets.to(device)
        )

    def _another_batch(self) -> Batch:
        return self._on_device(self._prepared(self.rows.some(self.settings.batch_size)))

    def _batch(self, step: int) -> Batch:
        """Also starts on the next step's, which is then decoded while this one is learnt."""
        batch = self._upcoming[step].result() if step in self._upcoming else self._prepared(self._examples(step))
        following = self.rows.batch_in_hand(step + 1, *self._share)
        self._upcoming = {step + 1: self._thread.submit(self._prepared, following)} if following else {}
        return self._on_device(batch)

    def _average_gradients(self, module: nn.Module) -> None:
        """In place of DistributedDataParallel, which expects one forward and one backward pass a step."""
        gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
        if self.accelerator.num_processes > 1 and gradients:
            flat = self.accelerator.reduce(torch.cat([gradient.flatten() for gradient in gradients]), "mean")
            for gradient, mean in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))

    def step(self, step: int) -> tuple[float, float]:
        """Returns the loss, and the batch's accuracy. A step's randomness depends on nothing before it."""
        batch = self._batch(step)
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
            rows = self.learner.prepare([example.image for example in batch], [example.question for example in batch])
            answers = self.learner.answer(rows)
            scores += [example.credit.get(answer, 0.0) for example, answer in zip(batch, answers, strict=True)]
        return round(100 * fmean(scores), 2)
