"""Frozen layers that multiply in 8-bit integers in both directions: twice as fast on a CPU without bfloat16."""

from typing import Any

import torch
from torch import Tensor, nn

from vqagen.models.int8 import Int8Linear


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, forwards: Int8Linear, backwards: Int8Linear) -> Any:
        context.backwards = backwards
        return forwards(inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return context.backwards(gradient.contiguous()), None, None


class FrozenInt8(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        transposed = nn.Linear(layer.out_features, layer.in_features, bias=False, device="meta")
        transposed.weight = nn.Parameter(layer.weight.T.contiguous())
        self._forwards, self._backwards = Int8Linear(layer), Int8Linear(transposed)
        self.weight = None  # T5 asks its layers for this.

    def forward(self, inputs: Tensor) -> Any:
        return _Product.apply(inputs, self._forwards, self._backwards)
