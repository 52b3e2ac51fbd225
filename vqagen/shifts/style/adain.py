"""Style transfer by adaptive instance normalisation."""

import pickle
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from vqagen.core.codec import Pixels
from vqagen.core.errors import InputError, first_line
from vqagen.core.settings import StyleSettings
from vqagen.models.devices import move_model
from vqagen.shifts.style.networks import (
    AdaINNetwork,
    adain,
    channel_statistics,
    compact_network,
    published_network,
)
from vqagen.shifts.style.sizing import for_network, like_photo, style_for_network
from vqagen.shifts.style.weights import WeightFiles


def load_network(weights: WeightFiles) -> AdaINNetwork:
    if weights.is_compact:
        network = compact_network()
        network.load_state_dict(load_file(weights.paths[0]))
        return network
    network = published_network()
    for half, path in zip((network.encoder, network.decoder), weights.paths, strict=True):
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            half.load_state_dict({key: state[key] for key in half.state_dict()})
        except (pickle.UnpicklingError, RuntimeError, KeyError, TypeError, EOFError) as error:
            raise InputError(f"{path} does not hold the published AdaIN layers ({first_line(error)}).") from error
    return network


# In 64 channels, this stays under the 2**31 elements that some CUDA kernels can index.
_GPU_BATCH_PIXELS = 16 * 1024 * 1024


class Stylizer:
    def __init__(
        self, network: AdaINNetwork, styles: Mapping[str, Pixels], settings: StyleSettings, device: str = "cpu"
    ) -> None:
        self._settings, self._device = settings, device
        self.precision = "float32" if device == "cpu" else "float16"
        self._dtype = getattr(torch, self.precision)
        self._network = move_model(network.eval().requires_grad_(False), "AdaIN", device, self._dtype)
        self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # A CPU is quicker on one picture at a time, which stays in its cache.
        self.batch_size = 1 if device == "cpu" else max(1, _GPU_BATCH_PIXELS // settings.max_side**2)
        self._styles = {
            name: channel_statistics(self._encode([style_for_network(picture)])) for name, picture in styles.items()
        }

    def stylize(self, photo: Pixels, names: Sequence[str]) -> list[Pixels]:
        """The photo in each named style, at its own size."""
        [styled] = self.run([for_network(photo, self._settings)], names)
        return list(like_photo(photo, styled, self._settings))

    def run(self, pictures: list[Pixels], names: Sequence[str]) -> list[list[Pixels]]:
        """Each picture in each style. Statistics span a whole picture, padding too, so only equal sizes go together."""
        by_size = defaultdict(list)
        for at, picture in enumerate(pictures):
            by_size[picture.shape].append(at)
        styled: dict[int, list[Pixels]] = {}
        for waiting in by_size.values():
            while batch := waiting[: max(1, self.batch_size // len(names))]:
                try:
                    styled.update(zip(batch, self._in_styles([pictures[at] for at in batch], names), strict=True))
                    del waiting[: len(batch)]
                except torch.OutOfMemoryError:
                    if self.batch_size == 1:
                        raise
                    self.batch_size //= 2
        return [styled[at] for at in range(len(pictures))]

    def _in_styles(self, pictures: list[Pixels], names: Sequence[str]) -> list[list[Pixels]]:
        features = self._encode(pictures)
        content = channel_statistics(features)
        mixed = torch.cat([adain(features, content, self._styles[name], self._settings.alpha) for name in names])
        decoded = [picture for part in mixed.split(self.batch_size) for picture in self._decode(part)]
        return [decoded[at :: len(pictures)] for at in range(len(pictures))]

    def _encode(self, pictures: list[Pixels]) -> Tensor:
        batch = torch.from_numpy(np.stack(pictures)).to(self._device)
        return self._network.encoder(batch.permute(0, 3, 1, 2).to(self._dtype) / 255)

    def _decode(self, features: Tensor) -> Pixels:
        decoded = self._network.decoder(features.contiguous(memory_format=torch.channels_last))
        if not decoded.isfinite().all():
            raise InputError("The AdaIN weights gave pixels that are not numbers. Check style.weights.")
        return (decoded.float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
