"""Between image files and upright 8-bit RGB arrays."""

import io
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from vqagen.core.errors import first_line
from vqagen.core.profiles import in_srgb

Pixels = NDArray[np.uint8]

MAX_SIDE = 8192
MAX_FILE_BYTES = 200_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF")
_OTHER_FORMATS = {
    "HEIC": (b"ftyphei", b"ftyphev", b"ftypmif1"),
    "JPEG XL": (b"\x0cJXL ", b"\xff\x0a"),
    "JPEG 2000": (b"\x0cjP  ", b"\xff\x4f\xff\x51"),
    "Canon raw": (b"ftypcrx",),
    "Photoshop": (b"8BPS",),
    "PDF": (b"%PDF",),
    "SVG": (b"<svg",),
}
_TURN_FOR_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow refuses a PNG with a profile or note past this size, and editors write larger ones.
_USUAL_METADATA_BYTES = 1024 * 1024
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


class BadPhoto(Exception):
    """This photo cannot be used, however often it is tried."""


class Decoded(NamedTuple):
    pixels: Pixels
    is_plain: bool
    """Whether every reader would see these same pixels in the file."""
    was_turned_in_place: bool = False
    """Whether its EXIF tag has turned or mirrored it, without that showing in its size."""


def is_rgb(pixels: object) -> bool:
    return isinstance(pixels, np.ndarray) and pixels.dtype == np.uint8 and pixels.ndim == 3 and pixels.shape[2] == 3


def decode(content: bytes) -> Decoded:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _decoded(Image.open(io.BytesIO(content), formats=_FORMATS))
    except UnidentifiedImageError as error:
        raise BadPhoto(_why_unknown(content)) from error
    except Exception as error:  # Pillow's readers raise errors of almost any type on damaged bytes.
        raise BadPhoto(first_line(error)) from error


def _why_unknown(content: bytes) -> str:
    for name, signatures in _OTHER_FORMATS.items():
        if any(content.startswith(signature, at) for signature in signatures for at in (0, 3, 4)):
            return f"it is a {name} file, which vqagen does not read; convert it to JPEG or PNG"
    return "not an image file"


def _decoded(image: Image.Image) -> Decoded:
    if max(image.size) > MAX_SIDE:
        raise BadPhoto(f"{image.width}x{image.height} pixels is past the limit of {MAX_SIDE} a side")
    image.load()
    orientation, rgb = _orientation(image), to_rgb(image)
    is_plain = rgb is image and orientation == 1 and image.format in ("JPEG", "PNG") and not _has_huge_metadata(image)
    if orientation not in _TURN_FOR_ORIENTATION:
        return Decoded(np.asarray(rgb), is_plain)
    upright = rgb.transpose(_TURN_FOR_ORIENTATION[orientation])
    return Decoded(np.asarray(upright), is_plain, was_turned_in_place=upright.size == rgb.size)


def _orientation(image: Image.Image) -> int:
    """0 if the EXIF cannot be read. Its other tags are never looked at, since cameras get many of them wrong."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:
        return 0


def _has_huge_metadata(image: Image.Image) -> bool:
    notes = [value for value in image.info.values() if isinstance(value, str | bytes)]
    return any(len(note) >= _USUAL_METADATA_BYTES for note in notes)


def to_rgb(image: Image.Image) -> Image.Image:
    """The same object, if it needs no change."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) // 257).astype(np.uint8))
    elif image.mode == "F":
        raise BadPhoto("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    converted = in_srgb(image, profile) if profile and isinstance(profile, bytes) else None
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        if converted:
            layer = Image.merge("RGBA", [*converted.split(), layer.getchannel("A")])
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), layer).convert("RGB")
    return converted or (image if image.mode == "RGB" else image.convert("RGB"))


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


def open_image(content: bytes) -> Image.Image:
    return Image.open(io.BytesIO(content)).convert("RGB")
