"""Between pixels and the kinds of image that a training pipeline passes: PIL images, arrays and tensors."""

import sys
from typing import Any

import numpy as np
from PIL import Image

from vqagen.core.codec import MAX_SIDE, BadPhoto, Pixels, to_rgb
from vqagen.core.errors import InputError

# Resizing may overshoot 0 and 1 a little.
_OVERSHOOT = 0.25


def _is_tensor(image: Any) -> bool:
    return "torch" in sys.modules and isinstance(image, sys.modules["torch"].Tensor)


def as_pixels(image: Any) -> Pixels:
    """Arrays have their channels last, and tensors first. A grey image becomes RGB."""
    if isinstance(image, Image.Image):
        try:
            array = np.asarray(to_rgb(image))
        except BadPhoto as problem:
            raise InputError(f"Cannot shift this image: {problem}.") from problem
    elif _is_tensor(image):
        plain = image.detach().cpu()
        array = (plain.float() if plain.is_floating_point() else plain).numpy()
        array = np.moveaxis(array, 0, -1) if array.ndim == 3 else array
    elif isinstance(image, np.ndarray):
        array = image
    else:
        raise InputError(f"Give a PIL image, an array or a tensor, not {type(image).__name__}.")
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or array.shape[2] not in (1, 3) or not all(1 <= side <= MAX_SIDE for side in array.shape[:2]):
        layout = "(channels, height, width)" if _is_tensor(image) else "(height, width, channels)"
        raise InputError(
            f"Give one image as {layout}, with 1 or 3 channels and sides of 1 to {MAX_SIDE}, "
            f"not one of shape {tuple(getattr(image, 'shape', array.shape))}."
        )
    return np.ascontiguousarray(np.broadcast_to(_as_bytes(array), (*array.shape[:2], 3)))


def _as_bytes(array: np.ndarray) -> Pixels:
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind != "f" or not (array.min() >= -_OVERSHOOT and array.max() <= 1 + _OVERSHOOT):
        raise InputError(
            f"Give uint8 pixels, or floats from 0 to 1, not {array.dtype} from {array.min():g} to {array.max():g}. "
            "Shift an image before normalising it."
        )
    return (array.clip(0, 1) * 255).round().astype(np.uint8)


def like(image: Any, pixels: Pixels) -> Any:
    """The pixels, as the kind of image that `image` is."""
    if isinstance(image, Image.Image):
        return Image.fromarray(pixels)
    if isinstance(image, np.ndarray):
        return pixels.copy() if image.dtype == np.uint8 else (pixels / 255).astype(image.dtype)
    tensor = sys.modules["torch"].from_numpy(np.moveaxis(pixels, -1, 0).copy())
    scaled = tensor / 255 if image.is_floating_point() else tensor
    # torchvision's later transforms know an image by its class.
    return scaled.to(image.device, image.dtype).as_subclass(type(image))
