"""The baselines: plain training, Gaussian noise, and VILLA-style PGD. Each leaves its gradients in the model."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqagen.training.checkpoint import Tensors
from vqagen.training.interface import Embedded, VQAModel
from vqagen.training.settings import TrainSettings

Sides = dict[str, Embedded]


class Batch(NamedTuple):
    images: Any
    tokens: Tensor
    mask: Tensor
    targets: Tensor


@dataclass
class Context:
    """What a method needs from the run around it."""

    mask_token: int
    max_tokens: int
    another_batch: Callable[[], Batch]
    average_gradients: Callable[[nn.Module], None] = lambda _: None
    autocast: Callable[[], AbstractContextManager[Any]] = nullcontext


def bce(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)


def symmetric_kl(logits: Tensor, others: Tensor) -> Tensor:
    p, q = logits.log_softmax(1), others.log_softmax(1)
    return ((p.exp() - q.exp()) * (p - q)).sum(1).mean()


def plus_noise(embedded: Embedded, noise: Tensor) -> Embedded:
    return embedded._replace(values=embedded.values + noise * embedded.mask[..., None])


class Standard:
    def __init__(self, model: VQAModel, settings: TrainSettings, context: Context) -> None:
        self.model, self.settings, self.context = model, settings, context

    def embed(self, batch: Batch) -> Sides:
        with self.context.autocast():
            image, text = self.model.embed_image(batch.images), self.model.embed_text(batch.tokens, batch.mask)
        return {"image": Embedded(*image), "text": Embedded(*text)}

    def logits(self, sides: Sides) -> Tensor:
        with self.context.autocast():
            return self.model.answer(sides["image"], sides["text"]).float()

    def perturbed_loss(self, logits: Tensor, clean_logits: Tensor, targets: Tensor) -> Tensor:
        consistency = symmetric_kl(logits, clean_logits) if self.settings.kl else 0
        return self.settings.beta * (bce(logits, targets) + consistency)

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """And the logits, for the log."""
        logits = self.logits(self.embed(batch))
        return bce(logits, batch.targets), logits

    def backward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        loss, logits = self.loss(batch)
        loss.backward()
        return loss.detach(), logits.detach()

    def after_step(self, steps_done: int) -> None:
        """Called once the model has been updated."""

    def state(self) -> Tensors:
        return {}

    def restore(self, tensors: Tensors) -> None:
        """Take back what `state` gave."""


class Gaussian(Standard):
    def perturb(self, sides: Sides) -> Sides:
        rows = len(sides["text"].values)
        chosen = torch.randperm(rows, device=sides["text"].values.device) < round(self.settings.gaussian_share * rows)
        scale = self.settings.sigma * chosen[:, None, None]
        return sides | {
            s: plus_noise(sides[s], scale * torch.randn_like(sides[s].values)) for s in self.settings.noisy_sides
        }

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self.logits(self.perturb(self.embed(batch)))
        return bce(logits, batch.targets), logits


class PGD(Standard):
    """As in VILLA, each ascent step's backward pass also gives the model a share of its gradient."""

    def ascend(self, noise: Tensor) -> Tensor:
        assert noise.grad is not None
        epsilon = self.settings.epsilon
        moved = noise.detach() + epsilon * self.settings.pgd_step_size * functional.normalize(
            noise.grad, dim=-1, eps=1e-20
        )
        return (moved * (epsilon / moved.norm(dim=-1, keepdim=True).clamp_min(1e-12)).clamp_max(1)).requires_grad_()

    def backward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        settings, sides = self.settings, self.embed(batch)
        clean = self.logits(sides)
        # The steps' gradients gather in these copies, so that the clean pass is gone back through only once.
        copies = {name: side._replace(values=side.values.detach().requires_grad_()) for name, side in sides.items()}
        clean_copy, total = clean.detach().requires_grad_(), clean.new_zeros(())
        noise = {
            s: torch.zeros_like(sides[s].values, dtype=torch.float32).requires_grad_() for s in settings.noisy_sides
        }
        for _ in range(settings.pgd_steps):
            logits = self.logits(copies | {side: plus_noise(copies[side], noise[side]) for side in noise})
            loss = self.perturbed_loss(logits, clean_copy, batch.targets) / settings.pgd_steps
            loss.backward()
            total, noise = total + loss.detach(), {side: self.ascend(each) for side, each in noise.items()}
        clean_loss = bce(clean, batch.targets)
        handed_back = [(clean, clean_copy), *((sides[name].values, copy.values) for name, copy in copies.items())]
        sum(((value * copy.grad).sum() for value, copy in handed_back if copy.grad is not None), clean_loss).backward()
        return clean_loss.detach() + total, clean.detach()
