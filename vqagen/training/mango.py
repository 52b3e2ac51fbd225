"""MANGO (Li et al., 2020): learned adversarial noise on the embeddings, with random masking."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from vqagen.training.checkpoint import Tensors, optimizer_tensors, prefixed, restore_optimizer, under
from vqagen.training.interface import Embedded, VQAModel
from vqagen.training.methods import Batch, Context, Sides, Standard, bce, plus_noise
from vqagen.training.settings import TrainSettings

_WIDEST_HIDDEN_LAYER = 256


class NoiseGenerator(nn.Module):
    """Maps a Gaussian sample to a vector of norm epsilon."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        hidden = min(width, _WIDEST_HIDDEN_LAYER)
        self.epsilon = epsilon
        self.layers = nn.Sequential(
            nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, hidden), nn.GELU(), nn.Linear(hidden, width)
        )
        for parameter in self.parameters():  # With default biases, a new generator gives nearly one direction.
            nn.init.kaiming_normal_(parameter) if parameter.ndim > 1 else nn.init.zeros_(parameter)

    def forward(self, like: Tensor) -> Tensor:
        return self.epsilon * functional.normalize(self.layers(torch.randn_like(like, dtype=torch.float32)), dim=-1)


def insert_masks(tokens: Tensor, mask: Tensor, share: float, mask_token: int, max_tokens: int) -> tuple[Tensor, Tensor]:
    """Each gap between two tokens gets a [MASK] with chance `share`, while the row has room. Padding is at the end."""
    lengths = mask.sum(1, keepdim=True)
    before = (torch.rand(mask.shape, device=mask.device) < share) & mask
    before[:, 0] = False
    moved = before.cumsum(1).minimum(max_tokens - lengths)
    new_mask = torch.arange(int((lengths + moved[:, -1:]).max()), device=mask.device) < lengths + moved[:, -1:]
    new_tokens = torch.where(new_mask, mask_token, 0)
    rows, columns = mask.nonzero().T
    new_tokens[rows, columns + moved[mask]] = tokens[mask]
    return new_tokens, new_mask


class Mango(Standard):
    def __init__(self, model: VQAModel, settings: TrainSettings, context: Context) -> None:
        super().__init__(model, settings, context)
        with torch.no_grad():
            sides = self.embed(context.another_batch())
        self._widths = {side: sides[side].values.shape[-1] for side in settings.noisy_sides}
        self._device = sides["text"].values.device
        self._replace_generators(0)

    def _replace_generators(self, steps_done: int) -> None:
        with torch.random.fork_rng(devices=[]):  # Every rank starts them alike.
            torch.default_generator.manual_seed(self.settings.seed * 1_000_003 + steps_done)
            made = {side: NoiseGenerator(width, self.settings.epsilon) for side, width in self._widths.items()}
        self.generators = nn.ModuleDict(made).to(self._device)
        self._optimizer = torch.optim.Adam(self.generators.parameters(), maximize=True)

    def perturb(self, batch: Batch, clean: Sides) -> Sides:
        sides, settings = dict(clean), self.settings
        if "image" in self.generators:
            kept = torch.rand(sides["image"].mask.shape, device=self._device) >= settings.image_mask
            sides["image"] = sides["image"]._replace(values=sides["image"].values * kept[..., None])
        if "text" in self.generators and settings.text_mask:
            limits = self.context.mask_token, self.context.max_tokens
            with self.context.autocast():
                sides["text"] = Embedded(
                    *self.model.embed_text(*insert_masks(batch.tokens, batch.mask, settings.text_mask, *limits))
                )
        return sides | {
            side: plus_noise(sides[side], make(sides[side].values)) for side, make in self.generators.items()
        }

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """One backward pass serves both players: the model descends this, and the generators ascend it."""
        sides = self.embed(batch)
        clean, perturbed = self.logits(sides), self.logits(self.perturb(batch, sides))
        return bce(clean, batch.targets) + self.perturbed_loss(perturbed, clean, batch.targets), clean

    def update_generators(self, learning_rate: float) -> None:
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()

    def after_step(self, steps_done: int) -> None:
        settings = self.settings
        self.context.average_gradients(self.generators)
        if settings.retrain_every and steps_done % settings.retrain_every == 0:
            self._retrain(steps_done)
        elif steps_done % settings.generator_every == 0:
            self.update_generators(settings.generator_learning_rate)

    def _retrain(self, steps_done: int) -> None:
        """New generators learn against the model as it now is, which stays still."""
        self._replace_generators(steps_done)
        for _ in range(self.settings.retrain_steps):
            self.loss(self.context.another_batch())[0].backward(inputs=list(self.generators.parameters()))
            self.context.average_gradients(self.generators)
            self.update_generators(self.settings.retrain_learning_rate)

    def state(self) -> Tensors:
        gathered = {name: p.grad for name, p in self.generators.named_parameters() if p.grad is not None}
        tensors = prefixed("weights", self.generators.state_dict()) | prefixed("gradients", gathered)
        return tensors | prefixed("optimizer", optimizer_tensors(self._optimizer))

    def restore(self, tensors: Tensors) -> None:
        self.generators.load_state_dict(under("weights", tensors))
        restore_optimizer(self._optimizer, under("optimizer", tensors))
        for name, gradient in under("gradients", tensors).items():
            self.generators.get_parameter(name).grad = gradient.to(self._device, copy=True)
