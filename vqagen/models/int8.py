"""Linear layers in 8-bit integers, for x86 processors."""

import platform

import torch
from torch import Tensor, nn

# Without VNNI instructions, products are summed in 16 bits, which full 8-bit weights would overflow.
_LARGEST_WEIGHT = 63


def has_int8() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64")


class Int8Linear(nn.Module):
    """Each token has its own scale. PyTorch's dynamic quantisation has one a batch, so a text's result would depend on
    its neighbours."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._bias = (torch.zeros(layer.out_features) if layer.bias is None else layer.bias.data).numpy()
        self._scales = layer.weight.data.abs().amax(dim=1) / _LARGEST_WEIGHT
        self._zeros = torch.zeros(layer.out_features, dtype=torch.long)
        weights = (layer.weight.data / self._scales[:, None]).round().to(torch.int8)
        self.weight = None  # T5 asks its layers for this.
        self._packed = torch.ops.onednn.qlinear_prepack(weights, None)
        self._weight_sums = (weights.sum(dim=1) * self._scales).numpy()

    def forward(self, inputs: Tensor) -> Tensor:
        from vqagen.models.int8_kernels import restore, to_integers

        integers, lowest, scales = to_integers(inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy())
        weights = self._packed, self._scales, self._zeros
        products = torch.ops.onednn.qlinear_pointwise.default(
            torch.from_numpy(integers), 1.0, 0, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        restore(products.numpy(), lowest, scales, self._weight_sums, self._bias)
        return products.view(*inputs.shape[:-1], -1)


def quantize(module: nn.Module) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Int8Linear(child))
        else:
            quantize(child)
