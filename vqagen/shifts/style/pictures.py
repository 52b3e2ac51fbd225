"""The pictures whose styles are transferred."""

from pathlib import Path

from vqagen.core.codec import BadPhoto, Pixels, decode
from vqagen.core.errors import InputError
from vqagen.core.paths import shipped
from vqagen.core.settings import Recipe

BUILT_IN_STYLES = ("dramatic", "art", "watercolor", "cartoon")


def style_pictures(recipe: Recipe) -> dict[str, Path]:
    built_in = {name: shipped("styles", f"{name}.png") for name in BUILT_IN_STYLES}
    return built_in | {name: Path(path) for name, path in recipe.style.images.items()}


def read_style_picture(path: Path) -> Pixels:
    try:
        return decode(path.read_bytes()).pixels
    except (OSError, BadPhoto) as error:
        raise InputError(f"Cannot use {path} as a style: {error}.") from error
