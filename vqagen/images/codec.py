"""Between image files and upright 8-bit RGB arrays."""

import io
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from vqagen.errors import first_line

Pixels = NDArray[np.uint8]

MAX_SIDE = 8192
MAX_FILE_BYTES = 200_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")


class BadPhoto(Exception):
    """This photo cannot be used, however often it is tried."""


class Decoded(NamedTuple):
    pixels: Pixels
    is_plain: bool
    """Whether every reader would see these same pixels in the file."""


def decode(content: bytes) -> Decoded:
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
            if max(image.size) > MAX_SIDE:
                raise BadPhoto(f"{image.width}x{image.height} pixels is past the limit of {MAX_SIDE} a side")
            image.load()
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            plain = upright and image.format in ("JPEG", "PNG") and image.mode == "RGB"
            plain = plain and not image.has_transparency_data
            return Decoded(np.asarray(image if plain else _to_rgb(ImageOps.exif_transpose(image))), plain)
    except UnidentifiedImageError as error:
        raise BadPhoto("not an image file") from error
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise BadPhoto(first_line(error)) from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) // 257).astype(np.uint8))
    elif image.mode == "F":
        raise BadPhoto("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def encode(pixels: Pixels, image_format: str, jpeg_quality: int = 95) -> bytes:
    file = io.BytesIO()
    if image_format == "png":
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    else:
        # Chroma subsampling would remove most of the noise that a corruption has just added.
        Image.fromarray(pixels).save(file, "JPEG", quality=jpeg_quality, subsampling="4:4:4")
    return file.getvalue()


def extension(image_file: bytes) -> str:
    return "png" if image_file.startswith(b"\x89PNG") else "jpg"
