"""Training low-rank adapters, in the form that `vqagen.models.low_rank` reads."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn


class Adapted(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(rank, frozen.in_features) / frozen.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    @property
    def weight(self) -> Tensor:
        """T5 looks here for the type of its numbers."""
        return self.frozen.weight

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(end_dim=-2)
        outputs = self.frozen(rows).addmm_(rows @ self.down.to(rows.dtype).T, self.up.to(rows.dtype).T)
        return outputs.unflatten(0, inputs.shape[:-1])


def adapt_linear_layers(part: nn.Module, rank: int) -> None:
    for name, module in list(part.named_modules()):
        if isinstance(module, nn.Linear):
            part.set_submodule(name, Adapted(module, rank))


def load_adapter(model: Any, path: Path) -> None:
    for name, weight in load_file(path).items():
        model.get_parameter(name).data.copy_(weight)


def save_adapter(model: Any, path: Path) -> None:
    learnt = {name: weight.detach().half().cpu() for name, weight in model.named_parameters() if weight.requires_grad}
    save_file(learnt, path)
