"""Filling a new or empty folder, so that an export that is killed can simply be run again."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from vqagen.core.errors import InputError
from vqagen.core.storage import FOUND_IN_EMPTY_FOLDERS

_SCRATCH, _LOCK, _MOVED = ".vqagen-partial", "lock", "moved.json"


@contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yields a folder to fill. Its files reach `target` only if the block succeeds."""
    if target.is_file():
        raise InputError(f"{target} is a file. Give --out a new or empty folder.")
    # A folder that is already there may be a mount point, or the only place where the user can write.
    scratch = target / _SCRATCH if target.exists() else target.with_name(f".{target.name}{_SCRATCH}")
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(scratch / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another export is writing to {target}.") from None
    with lock:
        try:
            folder = scratch / "export"
            _take_back(scratch, target)
            if target.exists() and {entry.name for entry in target.iterdir()} - FOUND_IN_EMPTY_FOLDERS - {_SCRATCH}:
                raise InputError(f"{target} is not empty. Give --out a new or empty folder.")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            yield folder
            _publish(folder, target)
        finally:
            _take_back(scratch, target)
            shutil.rmtree(scratch, ignore_errors=True)


def _publish(folder: Path, target: Path) -> None:
    if not target.exists():
        folder.rename(target)
        return
    names, listing = [entry.name for entry in folder.iterdir()], folder.with_name(_MOVED)
    listing.write_text(json.dumps(names))
    for name in names:
        (folder / name).rename(target / name)
    listing.unlink()


def _take_back(scratch: Path, target: Path) -> None:
    """Undoes a `_publish` that was stopped halfway."""
    listing = scratch / _MOVED
    if listing.exists():
        for name in json.loads(listing.read_text() or "[]"):
            if (target / name).exists() and not (scratch / "export" / name).exists():
                (target / name).rename(scratch / "export" / name)
        listing.unlink()
