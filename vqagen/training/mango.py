"""MANGO (Li et al., 2020): learned adversarial noise on the embeddings, with random masking."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from vqagen.training.checkpoint import Tensors, optimizer_tensors, prefixed, restore_optimizer, under
from vqagen.training.generator import NoiseGenerator, random_directions
from vqagen.training.methods import Context, Pass, Seen, Standard
from vqagen.training.settings import TrainSettings
from vqagen.training.student import Student


class Mango(Standard):
    def __init__(self, student: Student[Any], settings: TrainSettings, context: Context) -> None:
        super().__init__(student, settings, context)
        with torch.no_grad():
            sides = self.embed(context.another_batch()).sides
        self._widths = {side: sides[side].values.shape[-1] for side in settings.noisy_sides}
        self._device = sides["text"].values.device
        self._replace_generators(0)

    def _replace_generators(self, steps_done: int) -> None:
        layers, gain = self.settings.generator_layers, self.settings.generator_gain
        with torch.random.fork_rng(devices=[]):  # Every rank starts them alike.
            torch.default_generator.manual_seed(self.settings.seed * 1_000_003 + steps_done)
            made = {side: NoiseGenerator(width, layers, gain) for side, width in self._widths.items()}
        self.generators = nn.ModuleDict(made).to(self._device)
        self._optimizer = torch.optim.Adam(self.generators.parameters(), maximize=True)

    def _generated(self, side: str, like: Tensor) -> Tensor:
        return self.generators[side](like)

    def _noisy(self, seen: Seen, clean: Seen, directions: Callable[[str, Tensor], Tensor]) -> Seen:
        radii = self.radii(clean)
        return seen.plus({side: radius * directions(side, seen.sides[side].values) for side, radius in radii.items()})

    def perturb(self, clean: Seen) -> Seen:
        return self._noisy(self.masked(clean), clean, self._generated)

    def forward(self, batch: Any) -> Pass:
        """One backward pass serves both players: the model descends this, and the generators ascend it."""
        clean = self.embed(batch)
        logits = self.logits(clean)
        perturbed_loss = self.perturbed_loss(self.perturb(clean), logits)
        return Pass(self.student.loss(batch, logits) + perturbed_loss, logits)

    def update_generators(self, learning_rate: float) -> None:
        self.context.average_gradients(self.generators)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()

    def start(self) -> None:
        """A model that starts from scratch has nothing to be fooled about yet."""
        if self.settings.starts_trained and self.settings.train_first_generators:
            self.retrain(0)

    def after_step(self, steps_done: int) -> None:
        settings = self.settings
        if settings.retrain_every and steps_done % settings.retrain_every == 0:
            self.retrain(steps_done)
        elif steps_done % settings.generator_every == 0:
            self.update_generators(settings.generator_learning_rate)
        else:
            # A checkpoint holds only the first process's gathered gradients, so all must have the same.
            self.context.average_gradients(self.generators)

    def retrain(self, steps_done: int) -> None:
        """New generators learn against the model as it now is, which stays still."""
        self._replace_generators(steps_done)
        for _ in range(self.settings.retrain_steps):
            with torch.no_grad():
                clean = self.embed(self.context.another_batch())
                logits = self.logits(clean)
            self.perturbed_loss(self.perturb(clean), logits).backward(inputs=list(self.generators.parameters()))
            self.update_generators(self.settings.retrain_learning_rate)

    @torch.no_grad()
    def measure(self, batch: Any) -> dict[str, float]:
        """How far each kind of noise raises the loss on the answers, at the same norm and without masking."""
        clean = self.embed(batch)
        generated = self._noisy(clean, clean, self._generated)
        random = self._noisy(clean, clean, lambda _, like: random_directions(like))
        plain, learnt, chance = (self.student.loss(batch, self.logits(each)) for each in (clean, generated, random))
        return {"generator_rise": float(learnt - plain), "random_rise": float(chance - plain)}

    def state(self) -> Tensors:
        gathered = {name: p.grad for name, p in self.generators.named_parameters() if p.grad is not None}
        tensors = prefixed("weights", self.generators.state_dict()) | prefixed("gradients", gathered)
        return tensors | prefixed("optimizer", optimizer_tensors(self._optimizer))

    def restore(self, tensors: Tensors) -> None:
        self.generators.load_state_dict(under("weights", tensors))
        restore_optimizer(self._optimizer, under("optimizer", tensors))
        for name, gradient in under("gradients", tensors).items():
            self.generators.get_parameter(name).grad = gradient.to(self._device, copy=True)
