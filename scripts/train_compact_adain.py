"""Train the compact AdaIN from random weights. styles/README.md gives the method and the command."""

import argparse
import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from painting_filters import FILTERS
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from vqagen.shifts.style.networks import AdaINNetwork, Statistics, adain, channel_statistics, compact_network

STYLES = Path(__file__).parents[1] / "styles"
CROP, STRIDE, LONG_SIDE = 96, 4, 640
# Weights of (pixels, features, texture). Strokes fall at random, so `art` is matched mostly by texture.
GUIDED_WEIGHTS = {
    "dramatic": (12.0, 1.0, 0.3),
    "art": (2.0, 0.3, 4.0),
    "watercolor": (10.0, 1.5, 2.5),
    "cartoon": (12.0, 1.0, 0.6),
}


class LossNetwork:
    """relu1_1 to relu4_1 of the slim VGG-19 of Wang et al. (CVPR 2020)."""

    def __init__(self, path: Path) -> None:
        self.weights = load_file(path)

    def __call__(self, x: Tensor) -> list[Tensor]:
        x = functional.conv2d(x, self.weights["conv0.weight"], self.weights["conv0.bias"])
        taps = []
        for name in ("11", "12", "21", "22", "31", "32", "33", "34", "41"):
            if name in ("21", "31", "41"):
                x = functional.max_pool2d(x, 2)
            x = functional.pad(x, (1, 1, 1, 1), mode="reflect")
            x = functional.conv2d(x, self.weights[f"conv{name}.weight"], self.weights[f"conv{name}.bias"]).relu()
            if name.endswith("1"):
                taps.append(x)
        return taps


def read(path: Path) -> Tensor:
    image = Image.open(path).convert("RGB")
    image.thumbnail((LONG_SIDE, LONG_SIDE))
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None]


def unit(pixels: Tensor) -> Tensor:
    return (pixels.float() / 255).contiguous(memory_format=torch.channels_last)


def corner(picture: Tensor, rng: np.random.Generator) -> tuple[int, int]:
    top, left = (int(rng.integers((side - CROP) // STRIDE + 1)) * STRIDE for side in picture.shape[2:])
    return top, left


def crop(picture: Tensor, top: int, left: int, stride: int = 1) -> Tensor:
    return picture[..., top // stride : (top + CROP) // stride, left // stride : (left + CROP) // stride]


def relative_error(value: Tensor, target: Tensor, scale: Tensor) -> Tensor:
    return (value - target).square().flatten(1).mean(1) / scale


def texture(features: Tensor) -> Tensor:
    return torch.cat(channel_statistics(features), dim=1)


def gram_error(value: Tensor, target: Tensor, scale: Tensor) -> Tensor:
    def gram(features: Tensor) -> Tensor:
        flat = features.flatten(2)
        return flat @ flat.transpose(1, 2) / flat.shape[2]

    return (relative_error(gram(value), gram(target), scale**2) + 1e-6).sqrt()


def optimise(parameters: Iterable[nn.Parameter], loss_of_step: Callable[[], Tensor], steps: int) -> Iterator[int]:
    """Yields the step number whenever a checkpoint is due."""
    parameters = list(parameters)
    optimiser = torch.optim.Adam(parameters, betas=(0.9, 0.99))
    started, recent = time.monotonic(), []
    for step in range(1, steps + 1):
        optimiser.param_groups[0]["lr"] = 1.5e-3 * min(1, step / 60) * math.cos(step / steps * 1.5) ** 2
        loss = loss_of_step()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        recent.append(loss.item())
        if step % 200 == 0 or step == steps:
            minutes = (time.monotonic() - started) / 60
            print(f"step {step}/{steps}  loss {np.mean(recent[-200:]):.4f}  {minutes:.1f} min", flush=True)
            yield step


def train_encoder(network: AdaINNetwork, vgg: LossNetwork, pictures: list[Tensor], steps: int) -> Iterator[int]:
    """Features must rebuild the picture, and predict relu3_1 so that their statistics describe texture.

    Eight channels must also be steady on each built-in style image and tell it from the others. Without that,
    the four have such similar statistics that the decoder gives them all one texture.
    """
    rng, head = np.random.default_rng(0), nn.Conv2d(64, 64, 1)
    styles = [read(STYLES / f"{name}.png") for name in FILTERS]
    signatures = 2 * torch.eye(len(styles)).repeat(1, 2)[..., None, None]

    def crops(chosen: list[Tensor]) -> Tensor:
        return unit(torch.cat([crop(picture, *corner(picture, rng)) for picture in chosen]))

    def loss_of_step() -> Tensor:
        batch = crops([pictures[index] for index in rng.integers(len(pictures), size=3)])
        features, target = network.encoder(batch), vgg(batch)[2]
        rebuilt = functional.l1_loss(network.decoder(features), batch)
        signature = network.encoder(crops(styles)[..., :64, :64])[:, :8]
        steady = (signature - signatures).square().mean() + 0.1 * features[:, :8].square().mean()
        return 30 * rebuilt + 0.5 * functional.mse_loss(head(features), target) / target.var() + 3 * steady

    yield from optimise([*network.parameters(), *head.parameters()], loss_of_step, steps)


def train_decoder(
    network: AdaINNetwork, vgg: LossNetwork, photos: list[Tensor], paintings: list[Tensor], steps: int
) -> Iterator[int]:
    """Each step: one crop for each built-in style, guided by its filter, one in a painting's style, and one
    left as it is, which gives `alpha` its meaning."""
    rng = np.random.default_rng(1)

    def statistics(picture: Tensor) -> Statistics:
        return channel_statistics(network.encoder(unit(picture)))

    def guide(photo: Tensor, name: str) -> Tensor:
        rendered = FILTERS[name](np.ascontiguousarray(unit(photo)[0].permute(1, 2, 0).numpy()), rng)
        return (torch.from_numpy(rendered).permute(2, 0, 1)[None] * 255).round().byte()

    with torch.no_grad():
        # Whole photos are encoded, so that crops are normalised as they will be in use.
        encoded = [network.encoder(unit(photo)).half() for photo in photos]
        content = [channel_statistics(features) for features in encoded]
        built_in = {name: statistics(read(STYLES / f"{name}.png")) for name in FILTERS}
        painted = [statistics(painting) for painting in paintings]
        painted_texture = [[texture(tap) for tap in vgg(unit(painting))] for painting in paintings]
        scales = [
            torch.stack(layer).mean()
            for layer in zip(*([tap.square().mean() for tap in vgg(unit(p))] for p in photos[:20]), strict=True)
        ]
    guides = {
        name: {at: guide(photos[at], name) for at in range(n % 2, len(photos), 2)} for n, name in enumerate(FILTERS)
    }
    pixel_weight, feature_weight, texture_weight = torch.tensor([GUIDED_WEIGHTS[name] for name in FILTERS]).T
    guided = len(FILTERS)

    def loss_of_step() -> Tensor:
        painting = rng.integers(len(paintings))
        inputs, targets = [], []
        for name, style in [*built_in.items(), (None, painted[painting]), (None, None)]:
            index = rng.choice(list(guides[name])) if name else rng.integers(len(photos))
            top, left = corner(photos[index], rng)
            inputs.append(
                adain(crop(encoded[index], top, left, STRIDE).float(), content[index], style or content[index])
            )
            targets.append(crop((guides[name] if name else photos)[index], top, left))
        output = network.decoder(torch.cat(inputs).contiguous(memory_format=torch.channels_last))
        target = unit(torch.cat(targets))
        # AdaIN discards a photo's overall tone, so the guide's is not demanded in full.
        tone = (output - target)[:guided].mean(dim=(2, 3), keepdim=True).detach()
        target[:guided] += 0.7 * tone
        taps = vgg(output)
        with torch.no_grad():
            target_taps = vgg(target)

        loss = (pixel_weight * (output - target)[:guided].abs().flatten(1).mean(1)).sum()
        loss += 8 * (output - target)[-1].abs().mean()
        for layer, (tap, wanted, scale) in enumerate(zip(taps, target_taps, scales, strict=True)):
            difference = relative_error(tap, wanted, scale)
            loss += (feature_weight * difference[:guided]).sum()
            loss += (texture_weight * gram_error(tap[:guided], wanted[:guided], scale)).sum()
            loss += 2 * relative_error(texture(tap[guided:-1]), painted_texture[painting][layer], scale).sum()
            if layer >= 2:
                loss += 0.5 * difference[guided:].sum()
        return loss / len(output)

    yield from optimise(network.decoder.parameters(), loss_of_step, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, nargs="+", required=True, help="folders of JPEG photos")
    parser.add_argument("--paintings", type=Path, required=True, help="folder of JPEG paintings")
    parser.add_argument("--loss-network", type=Path, required=True, help="slim VGG-19, as safetensors")
    parser.add_argument("--encoder-steps", type=int, default=2400)
    parser.add_argument("--decoder-steps", type=int, default=10_000)
    parser.add_argument("--out", type=Path, default=STYLES / "compact_adain.safetensors")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    photos = [read(path) for folder in arguments.photos for path in sorted(folder.glob("*.jpg"))]
    paintings = [read(path) for path in sorted(arguments.paintings.glob("*.jpg"))]
    print(f"{len(photos)} photos, {len(paintings)} paintings", flush=True)
    network = compact_network()
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
    network.to(memory_format=torch.channels_last)
    vgg = LossNetwork(arguments.loss_network)
    for _ in chain(
        train_encoder(network, vgg, photos + paintings, arguments.encoder_steps),
        train_decoder(network, vgg, photos, paintings, arguments.decoder_steps),
    ):
        save_file({key: value.contiguous() for key, value in network.state_dict().items()}, arguments.out)


if __name__ == "__main__":
    main()
