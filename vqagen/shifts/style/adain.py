"""Style transfer by adaptive instance normalisation."""

import pickle
from collections.abc import Mapping, Sequence

import cv2
import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from vqagen.core.codec import Pixels
from vqagen.core.errors import InputError, first_line
from vqagen.core.settings import StyleSettings
from vqagen.models.devices import move_model
from vqagen.shifts.style.color import SourceColors
from vqagen.shifts.style.networks import (
    AdaINNetwork,
    adain,
    channel_statistics,
    compact_network,
    published_network,
)
from vqagen.shifts.style.weights import WeightFiles

STYLE_SIDE = 512
# Three poolings and reflection padding need sides that are multiples of 8, and at least 16.
_STRIDE, _SMALLEST_SIDE = 8, 16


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


def _shrink(pixels: Pixels, scale: float) -> Pixels:
    if scale >= 1:
        return pixels
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


class Stylizer:
    def __init__(
        self, network: AdaINNetwork, styles: Mapping[str, Pixels], settings: StyleSettings, device: str = "cpu"
    ) -> None:
        self._settings, self._device = settings, device
        self._dtype = torch.float32 if device == "cpu" else torch.float16
        self._network = move_model(network.eval().requires_grad_(False), "AdaIN", device, self._dtype)
        self._network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # One photo's styles are a batch of equal sizes. A CPU is quicker on one at a time, which stays in cache.
        self.batch_size = 1 if device == "cpu" else 8
        self._styles = {}
        for name, picture in styles.items():
            scale = min(STYLE_SIDE / min(picture.shape[:2]), 2 * STYLE_SIDE / max(picture.shape[:2]))
            self._styles[name] = channel_statistics(self._encode(_shrink(picture, scale)))

    def stylize(self, pixels: Pixels, names: Sequence[str]) -> list[Pixels]:
        """The photo in each named style, at its own size."""
        working = _shrink(pixels, self._settings.max_side / max(pixels.shape[:2]))
        features = self._encode(working)
        content = channel_statistics(features)
        mixed = [adain(features, content, self._styles[name], self._settings.alpha) for name in names]
        colors = SourceColors(pixels) if self._settings.keep_colors else None
        results = []
        for padded in self._decode(mixed):
            styled = np.ascontiguousarray(padded[: working.shape[0], : working.shape[1]])
            if working is not pixels:
                styled = cv2.resize(styled, pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC)
            results.append(colors.applied_to(styled) if colors else styled)
        return results

    def _encode(self, pixels: Pixels) -> Tensor:
        padding = [(0, max(_SMALLEST_SIDE - side, -side % _STRIDE)) for side in pixels.shape[:2]]
        padded = torch.from_numpy(np.pad(pixels, [*padding, (0, 0)], mode="symmetric")).to(self._device)
        return self._network.encoder(padded[None].permute(0, 3, 1, 2).to(self._dtype) / 255)

    def _decode(self, mixed: list[Tensor]) -> list[Pixels]:
        pictures: list[Pixels] = []
        while len(pictures) < len(mixed):
            batch = mixed[len(pictures) :][: self.batch_size]
            try:
                decoded = self._network.decoder(torch.cat(batch).contiguous(memory_format=torch.channels_last))
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
                self.batch_size = len(batch) // 2
                continue
            if not decoded.isfinite().all():
                raise InputError("The AdaIN weights gave pixels that are not numbers. Check style.weights.")
            pictures.extend((decoded.float().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy())
        return pictures
