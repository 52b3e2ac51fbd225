"""Self-contained HTML pages: the report, and the relevance survey. They load nothing from anywhere."""

import base64
import io
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError


def embedded(image_file: bytes, side: int, most_bytes: int) -> str:
    """A data URL. Noise compresses badly, so the quality falls until the picture fits."""
    image = open_image(image_file)
    image.thumbnail((side, side))
    for quality in (85, 70, 55, 40, 25, 10):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() <= most_bytes:
            break
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def check_target(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out a file, such as {path / 'report.html'}.")
    if path.exists() and b'name="generator" content="vqagen"' not in path.read_bytes()[:1000] and path.stat().st_size:
        raise InputError(f"{path} is not a page that vqagen wrote. Choose another --out.")


def is_survey(path: Path) -> bool:
    return path.is_file() and b'<form id="survey"' in path.read_bytes()


def _breakable(name: str) -> Markup:
    """A long name may break after its separators, and nowhere else."""
    return Markup("<wbr>").join(re.split(r"(?<=[_+/])", name))


def page_text(template: str, **values: Any) -> str:
    options = {"autoescape": True, "undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    environment = Environment(loader=PackageLoader("vqagen.pages", "templates"), **options)  # type: ignore[arg-type]
    environment.filters.update(number="{:,}".format, breakable=_breakable)
    return environment.get_template(f"{template}.html.jinja").render(values)


def write_page(template: str, path: Path, **values: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page_text(template, **values), encoding="utf-8")
