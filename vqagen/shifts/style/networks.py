"""The two AdaIN encoder-decoder pairs, and the operation that joins encoder to decoder."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

Layer = int | Callable[[], nn.Module]


class Statistics(NamedTuple):
    mean: Tensor
    deviation: Tensor


def channel_statistics(features: Tensor) -> Statistics:
    features = features.float()
    mean = features.mean(dim=(2, 3), keepdim=True)
    count = features.shape[2] * features.shape[3]
    variance = (features - mean).square().sum(dim=(2, 3), keepdim=True) / (count - 1)
    return Statistics(mean, (variance + 1e-5).sqrt())


def adain(features: Tensor, content: Statistics, style: Statistics, alpha: float = 1.0) -> Tensor:
    """Move `features` from the content's statistics to the style's, by the fraction `alpha`."""
    gain = style.deviation / content.deviation
    offset = style.mean - content.mean * gain
    return torch.addcmul(alpha * offset, features, alpha * gain + (1 - alpha)).to(features.dtype)


def _stack(channels: int, layers: Sequence[Layer]) -> list[nn.Module]:
    # Padding and ReLU are modules of their own because the published keys count them.
    modules: list[nn.Module] = []
    for layer in layers:
        if isinstance(layer, int):
            modules += [nn.ReflectionPad2d(1), nn.Conv2d(channels, layer, 3), nn.ReLU(inplace=True)]
            channels = layer
        else:
            modules.append(layer())
    return modules


class AdaINNetwork(nn.Module):
    def __init__(self, encoder: Sequence[nn.Module], decoder: Sequence[nn.Module]) -> None:
        super().__init__()
        self.encoder = nn.Sequential(*encoder)
        self.decoder = nn.Sequential(*decoder)


def published_network() -> AdaINNetwork:
    """VGG-19 up to relu4_1 and its mirror (Huang and Belongie, 2017)."""

    def pool() -> nn.Module:
        return nn.MaxPool2d(2, ceil_mode=True)

    def up() -> nn.Module:
        return nn.Upsample(scale_factor=2, mode="nearest")

    encoder = _stack(3, [64, 64, pool, 128, 128, pool, 256, 256, 256, 256, pool, 512])
    decoder = _stack(512, [256, up, 256, 256, 256, 128, up, 128, 64, up, 64, 3])
    return AdaINNetwork([nn.Conv2d(3, 3, 1), *encoder], decoder[:-1])


def compact_network() -> AdaINNetwork:
    """Stops at a quarter of the resolution to keep small objects; smooth resampling avoids grids."""

    def pool() -> nn.Module:
        return nn.AvgPool2d(2, ceil_mode=True)

    def up() -> nn.Module:
        return nn.Upsample(scale_factor=2, mode="bilinear")

    encoder = _stack(3, [16, 16, pool, 32, 32, pool, 64, 64, 64, 64])
    decoder = _stack(64, [64, 64, 32, up, 32, 16, up, 16, 3])
    return AdaINNetwork(encoder[:-1], decoder[:-1])
