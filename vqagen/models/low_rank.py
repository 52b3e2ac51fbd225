"""Low-rank adapters (Hu et al., 2021), the form in which vqagen ships what it has taught a pretrained model."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn


def read_adapter(path: Path) -> dict[str, Tensor]:
    return {name: tensor.float() for name, tensor in load_file(path).items()}


def merge_adapter(model: nn.Module, adapter: Mapping[str, Tensor]) -> None:
    """Add each layer's low-rank change to its weights, so that the adapter costs nothing to run."""
    for name in adapter:
        if name.endswith(".up"):
            layer = name.removesuffix(".up")
            weight = model.get_parameter(f"{layer}.weight")
            # Adding in place would make the process keep its own copy of the mapped file, even after quantising.
            weight.data = weight.data + adapter[name] @ adapter[f"{layer}.down"]
