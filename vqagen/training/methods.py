"""The baselines: plain training, Gaussian noise, and VILLA-style PGD. Each leaves its gradients in the model."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqagen.training.checkpoint import Tensors
from vqagen.training.interface import Embedded
from vqagen.training.settings import TrainSettings
from vqagen.training.student import Student

Sides = dict[str, Embedded]


class Seen(NamedTuple):
    """A batch, and the embeddings that the model is given for it."""

    batch: Any
    sides: Sides

    @property
    def rows(self) -> int:
        return len(self.sides["text"].values)

    def plus(self, noise: dict[str, Tensor]) -> "Seen":
        sides = dict(self.sides)
        for name, vectors in noise.items():
            side = sides[name]
            sides[name] = side._replace(values=side.values + vectors * side.mask[..., None])
        return self._replace(sides=sides)


class Pass(NamedTuple):
    loss: Tensor
    """What the method minimises."""
    logits: Tensor
    """Without noise, if the method makes such a pass."""


@dataclass
class Context:
    """What a method needs from the run around it."""

    another_batch: Callable[[], Any]
    average_gradients: Callable[[nn.Module], None] = lambda _: None
    autocast: Callable[[], AbstractContextManager[Any]] = nullcontext


def symmetric_kl(logits: Tensor, others: Tensor) -> Tensor:
    """For each line of logits."""
    p, q = logits.log_softmax(1), others.log_softmax(1)
    return ((p.exp() - q.exp()) * (p - q)).sum(1)


def typical_norm(side: Embedded) -> Tensor:
    """(batch, 1, 1): the mean over each row's own items, so that a row's noise does not depend on its batch."""
    norms = side.values.detach().float().norm(dim=-1) * side.mask
    return (norms.sum(1) / side.mask.sum(1).clamp_min(1))[:, None, None]


class Standard:
    def __init__(self, student: Student[Any], settings: TrainSettings, context: Context) -> None:
        self.student, self.settings, self.context = student, settings, context

    def embed(self, batch: Any) -> Seen:
        with self.context.autocast():
            return Seen(batch, {"image": self.student.embed_image(batch), "text": self.student.embed_text(batch)})

    def logits(self, seen: Seen) -> Tensor:
        with self.context.autocast():
            return self.student.logits(seen.batch, seen.sides["image"], seen.sides["text"]).float()

    def radii(self, clean: Seen) -> dict[str, Tensor | float]:
        """The norm of the noise on each side. It is the same in every method."""
        epsilon, sides = self.settings.epsilon, self.settings.noisy_sides
        if self.settings.epsilon_unit == "absolute":
            return dict.fromkeys(sides, epsilon)
        return {name: epsilon * typical_norm(clean.sides[name]) for name in sides}

    def masked(self, clean: Seen) -> Seen:
        """With some regions zeroed, and mask tokens put into the questions."""
        settings, batch, sides = self.settings, clean.batch, dict(clean.sides)
        if "image" in settings.noisy_sides:
            image = sides["image"]
            kept = torch.rand(image.mask.shape, device=image.mask.device) >= settings.image_mask
            sides["image"] = image._replace(values=image.values * kept[..., None])
        if "text" in settings.noisy_sides and settings.text_mask:
            batch = self.student.with_masks(batch, settings.text_mask)
            with self.context.autocast():
                sides["text"] = self.student.embed_text(batch)
        return Seen(batch, sides)

    def perturbed_loss(self, perturbed: Seen, clean_logits: Tensor) -> Tensor:
        logits = self.logits(perturbed)
        consistency = symmetric_kl(logits, clean_logits).sum() / perturbed.rows if self.settings.kl else 0
        return self.settings.beta * (self.student.loss(perturbed.batch, logits) + consistency)

    def forward(self, batch: Any) -> Pass:
        logits = self.logits(self.embed(batch))
        return Pass(self.student.loss(batch, logits), logits)

    def backward(self, batch: Any) -> Pass:
        loss, logits = self.forward(batch)
        loss.backward()
        return Pass(loss.detach(), logits.detach())

    def start(self) -> None:
        """Called before the first step, and not when a run resumes."""

    def after_step(self, steps_done: int) -> None:
        """Called once the model has been updated."""

    def measure(self, batch: Any) -> dict[str, float]:
        """Further figures for the log. The model is in its evaluation mode, and must not change."""
        return {}

    def state(self) -> Tensors:
        return {}

    def restore(self, tensors: Tensors) -> None:
        """Take back what `state` gave."""


class Gaussian(Standard):
    def perturb(self, clean: Seen) -> Seen:
        order = torch.randperm(clean.rows, device=clean.sides["text"].values.device)
        chosen = (order < self._noisy_rows(clean.rows))[:, None, None]
        noise = {}
        for name, radius in self.radii(clean).items():
            values = clean.sides[name].values
            deviation = self.settings.sigma or radius / values.shape[-1] ** 0.5
            noise[name] = deviation * chosen * torch.randn_like(values)
        return clean.plus(noise)

    def _noisy_rows(self, rows: int) -> int:
        """Half of a batch of one would round to none every time, so there chance decides."""
        share = self.settings.gaussian_share
        return round(share * rows) or int(torch.rand(()) < share * rows)

    def forward(self, batch: Any) -> Pass:
        logits = self.logits(self.perturb(self.embed(batch)))
        return Pass(self.student.loss(batch, logits), logits)


class PGD(Standard):
    """As in VILLA, each ascent step's backward pass also gives the model a share of its gradient."""

    def ascend(self, noise: Tensor, radius: Tensor | float) -> Tensor:
        assert noise.grad is not None
        uphill = functional.normalize(noise.grad, dim=-1, eps=1e-20)
        moved = noise.detach() + radius * self.settings.pgd_step_size * uphill
        into_ball = (radius / moved.norm(dim=-1, keepdim=True).clamp_min(1e-12)).clamp_max(1)
        return (moved * into_ball).requires_grad_()

    def backward(self, batch: Any) -> Pass:
        settings, clean = self.settings, self.embed(batch)
        logits, radii = self.logits(clean), self.radii(clean)
        start = self.masked(clean) if settings.pgd_masking else clean
        # The steps' gradients gather in these copies, so that the clean pass is gone back through only once.
        copies = {name: side._replace(values=_copy(side.values)) for name, side in start.sides.items()}
        logits_copy, total = _copy(logits), logits.new_zeros(())
        noise = {name: torch.zeros_like(copies[name].values, dtype=torch.float32, requires_grad=True) for name in radii}
        for _ in range(settings.pgd_steps):
            loss = self.perturbed_loss(Seen(start.batch, copies).plus(noise), logits_copy) / settings.pgd_steps
            loss.backward()
            total = total + loss.detach()
            noise = {name: self.ascend(each, radii[name]) for name, each in noise.items()}
        clean_loss = self.student.loss(batch, logits)
        handed_back = [(logits, logits_copy), *((start.sides[name].values, copies[name].values) for name in copies)]
        sum(((value * copy.grad).sum() for value, copy in handed_back if copy.grad is not None), clean_loss).backward()
        return Pass(clean_loss.detach() + total, logits.detach())


def _copy(values: Tensor) -> Tensor:
    return values.detach().requires_grad_()
