"""Corruptions and styles, on one core."""

from collections import Counter
from functools import partial
from itertools import product

import imagecorruptions
import numpy as np

import vqagen
from benchmarks.measure import cpu_seconds, pictures, print_ratio
from vqagen.core.codec import Pixels
from vqagen.shifts.corruption.catalog import CORRUPTIONS
from vqagen.shifts.geometry.family import STRENGTHS

CLASSIFIER = "microsoft/resnet-50"


def corruptions(data: str) -> None:
    photos = pictures(data, 8)

    # As in a build, each result is let go of before the next is made.
    def ours(severity: int, chosen: list[Pixels]) -> None:
        for photo, name in product(chosen, CORRUPTIONS):
            vqagen.corrupt(photo, name, severity)

    def peer(severity: int, chosen: list[Pixels]) -> None:
        for photo, name in product(chosen, CORRUPTIONS):
            imagecorruptions.corrupt(photo, severity, name)

    for engine in (ours, peer):
        engine(1, [photos[0][:64, :64]])  # Both compile on first use.
    for severity in (1, 3, 5):
        ours(severity, photos)  # Fills the tables that a worker makes once.
        fast, slow = (cpu_seconds(partial(engine, severity, photos))[0] / len(photos) for engine in (ours, peer))
        print_ratio(f"15 corruptions of a photo, severity {severity}", fast, "imagecorruptions", slow)


def styles(data: str) -> None:
    import torch

    from vqagen.core.settings import Recipe
    from vqagen.shifts.style.adain import Stylizer, load_network
    from vqagen.shifts.style.color import SourceColors
    from vqagen.shifts.style.networks import adain, channel_statistics
    from vqagen.shifts.style.pictures import read_style_picture, style_pictures
    from vqagen.shifts.style.weights import find_weights

    photos, weights = pictures(data, 12), find_weights("compact")
    looks = {name: read_style_picture(path) for name, path in style_pictures(Recipe()).items()}
    stylizer = Stylizer(load_network(weights), looks, Recipe().style)

    @torch.no_grad()
    def anew(network: torch.nn.Module, photo: Pixels, look: Pixels) -> Pixels:
        content, style = (
            network.encoder(torch.from_numpy(np.moveaxis(picture, 2, 0).copy())[None] / 255)
            for picture in (photo, look)
        )
        decoded = network.decoder(adain(content, channel_statistics(content), channel_statistics(style)))
        styled = (decoded[0].clamp(0, 1) * 255).byte().permute(1, 2, 0).numpy()[: len(photo), : photo.shape[1]]
        return SourceColors(photo).applied_to(np.ascontiguousarray(styled))

    photos = [np.ascontiguousarray(photo[: len(photo) // 8 * 8, : photo.shape[1] // 8 * 8]) for photo in photos]
    plain = load_network(weights).eval()
    stylizer.stylize(photos[0], list(looks))
    ours = cpu_seconds(lambda: [stylizer.stylize(photo, list(looks)) for photo in photos])[0]
    peer = cpu_seconds(lambda: [anew(plain, photo, look) for photo in photos for look in looks.values()])[0]
    print_ratio("Four styles of a photo", ours / len(photos), "photo and style encoded anew", peer / len(photos))


def classifier_agreement(data: str) -> None:
    """How often an ImageNet classifier keeps its clean prediction, under each engine."""
    import torch
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    processor = AutoImageProcessor.from_pretrained(CLASSIFIER)
    model = AutoModelForImageClassification.from_pretrained(CLASSIFIER).to(memory_format=torch.channels_last)
    photos, agreed = pictures(data, 60), Counter[tuple[str, str]]()
    cases = [(name, engine) for name in CORRUPTIONS for engine in ("fast", "reference")]
    for seed, photo in enumerate(photos):
        shifted = [vqagen.corrupt(photo, name, 3, seed, engine=engine) for name, engine in cases]
        with torch.inference_mode():
            clean, *labels = model(**processor([photo.copy(), *shifted], return_tensors="pt")).logits.argmax(1)
        agreed.update(case for case, label in zip(cases, labels, strict=True) if label == clean)
    print(f"{CLASSIFIER} keeps its clean class, of {len(photos)} photos at severity 3 (fast, reference):")
    for name in CORRUPTIONS:
        print(f"  {name:<20}{agreed[name, 'fast']:>4}{agreed[name, 'reference']:>4}")
    for engine in ("fast", "reference"):
        print(f"  {engine}: {sum(agreed[name, engine] for name in CORRUPTIONS) / len(photos) / len(CORRUPTIONS):.1%}")


def geometry(data: str) -> None:
    photos = pictures(data, 16)

    def seconds(name: str, severity: int) -> float:
        shift = vqagen.ImageShift(name, severity)
        shift(photos[0])  # Compiles, and fills the tables that a worker makes once.
        return cpu_seconds(lambda: [shift(photo).shape for photo in photos * 3])[0] / (3 * len(photos))

    for severity in (1, 3, 5):
        peer, slowest = max((seconds(name, severity), name) for name in CORRUPTIONS)
        for name in STRENGTHS:
            print_ratio(f"{name} of a photo, severity {severity}", seconds(name, severity), slowest, peer)
