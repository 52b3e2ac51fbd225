"""MANGO's noise generator."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_WIDEST_HIDDEN_LAYER = 256


def random_directions(like: Tensor) -> Tensor:
    return functional.normalize(torch.randn_like(like, dtype=torch.float32), dim=-1)


class NoiseGenerator(nn.Module):
    """Maps a Gaussian sample to a vector of norm 1. It never sees the embedding that the vector is added to."""

    def __init__(self, width: int, layers: int, gain: float) -> None:
        super().__init__()
        widths = [width, *[min(width, _WIDEST_HIDDEN_LAYER)] * (layers - 1), width]
        linear = [nn.Linear(before, after) for before, after in pairwise(widths)]
        self.layers = nn.Sequential(*[module for layer in linear for module in (layer, nn.GELU())][:-1])
        for layer in linear:
            nn.init.kaiming_normal_(layer.weight)
            # With default biases, a new generator gives nearly one direction.
            nn.init.zeros_(layer.bias)
        # Only the output's direction counts, so small weights give the same noise, but a step turns it further.
        linear[-1].weight.data *= gain

    def forward(self, like: Tensor) -> Tensor:
        return functional.normalize(self.layers(torch.randn_like(like, dtype=torch.float32)), dim=-1)
