"""Low-rank adapters (Hu et al., 2021), in the form that `vqagen.guard.network.merge_adapter` reads."""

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

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(end_dim=-2)
        outputs = self.frozen(rows).addmm_(rows @ self.down.to(rows.dtype).T, self.up.to(rows.dtype).T)
        return outputs.unflatten(0, inputs.shape[:-1])


class Head(nn.Linear):
    """Stays in float32 when the model is not, since half precision would lose its small updates."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.float())


def add_adapter(model: Any, rank: int, first_layer: int) -> None:
    for part in (*model.deberta.encoder.layer[first_layer:], model.pooler):
        for name, module in list(part.named_modules()):
            if isinstance(module, nn.Linear):
                part.set_submodule(name, Adapted(module, rank))
    model.classifier = Head(model.classifier.in_features, model.classifier.out_features)


def load_adapter(model: Any, path: Path) -> None:
    for name, weight in load_file(path).items():
        model.get_parameter(name).data.copy_(weight)


def save_adapter(model: Any, path: Path) -> None:
    learnt = {name: weight.detach().half().cpu() for name, weight in model.named_parameters() if weight.requires_grad}
    save_file(learnt, path)
