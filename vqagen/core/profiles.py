"""Embedded colour profiles. Shifted images carry none, so a photo's colours are brought into sRGB first."""

import io
from functools import lru_cache

from PIL import Image, ImageChops, ImageCms

# The many makers' copies of sRGB differ by rounding.
_SAME_COLOUR_LEVELS = 2


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is damaged, or is for another kind of image. Browsers ignore those too."""
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None


def in_srgb(image: Image.Image, profile: bytes) -> Image.Image | None:
    """The image as its profile says that it looks, without transparency. None if that changes nothing."""
    modes = {"CMYK": "CMYK", "L": "L", "LA": "L"}
    opaque = image.convert(modes.get(image.mode, "RGB"))
    transform = _transform(profile, opaque.mode)
    if transform is None:
        return None
    converted = transform.apply(opaque)
    difference = ImageChops.difference(converted, opaque.convert("RGB"))
    largest = max(high for _, high in difference.getextrema())  # type: ignore[misc]
    return converted if largest > _SAME_COLOUR_LEVELS else None
