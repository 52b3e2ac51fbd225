"""The folder that `vqagen plot` writes. It may be a paper's own, with other figures in it."""

import re
from pathlib import Path

from vqagen.core.errors import InputError
from vqagen.figures import MAKER, Picture

_OUR_NAMES = re.compile(r"(drops|severity|models|matrix(-\d+)?)\.(pdf|png)")


def _with_our_names(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _OUR_NAMES.fullmatch(path.name))


def check_folder(folder: Path) -> None:
    if folder.is_file() or (folder.suffix in (".pdf", ".png") and not folder.is_dir()):
        raise InputError(f"--out takes a folder, since there are several figures, and {folder} names a file.")
    for path in _with_our_names(folder):
        if MAKER.encode() not in path.read_bytes():
            raise InputError(f"{path} is not a figure that vqagen drew. Move it, or choose another --out.")


def write_folder(folder: Path, pictures: list[Picture]) -> list[str]:
    """Returns the names of the figures that an earlier run left there."""
    folder.mkdir(parents=True, exist_ok=True)
    for picture in pictures:
        for suffix, content in picture.files.items():
            (folder / f"{picture.name}.{suffix}").write_bytes(content)
    return sorted({path.stem for path in _with_our_names(folder)} - {picture.name for picture in pictures})
