"""A folder on any fsspec file system, whose files appear whole or not at all."""

import json
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from vqagen.core.errors import InputError, first_line

SCRATCH = ".work/partial"
FOUND_IN_EMPTY_FOLDERS = frozenset({"lost+found", ".DS_Store", ".gitkeep"})


def file_system(url: str) -> tuple[AbstractFileSystem, str]:
    try:
        # Other processes write here too, so a cached listing would be stale.
        return url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {url}: {first_line(error)}") from error


def json_lines(records: Iterable[Any]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


class Folder:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        self.fs, self.root = file_system(os.fspath(url))
        self.is_local = isinstance(self.fs, LocalFileSystem)
        self.url: str = self.root if self.is_local else self.fs.unstrip_protocol(self.root)

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def exists(self, name: str = "") -> bool:
        return self.fs.exists(self.path(name))

    def sizes(self, subfolder: str = "") -> dict[str, int]:
        """The entries directly in a subfolder, which need not exist."""
        try:
            entries = self.fs.ls(self.path(subfolder), detail=True)
        except FileNotFoundError:
            return {}
        return {posixpath.basename(entry["name"].rstrip("/")): entry["size"] for entry in entries}

    def open(self, name: str) -> IO[bytes]:
        return self.fs.open(self.path(name), "rb")

    def read(self, name: str) -> bytes:
        return self.fs.cat_file(self.path(name))

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write(self, name: str, content: bytes) -> None:
        with self.staged(name) as path:
            path.write_bytes(content)

    def write_json(self, name: str, value: Any, indent: int | None = None) -> None:
        self.write(name, json.dumps(value, indent=indent).encode() + b"\n")

    @contextmanager
    def staged(self, name: str) -> Iterator[Path]:
        """Yield a local path to fill. It becomes `name` if the block succeeds and has created it.

        On a disk that is a rename. An object store has none, but shows an upload only once it is whole.
        """
        scratch = Path(self.path(SCRATCH) if self.is_local else tempfile.gettempdir())
        scratch.mkdir(parents=True, exist_ok=True)
        partial = scratch / f"vqagen-{uuid.uuid4().hex}"
        try:
            yield partial
            if not partial.exists():
                return
            if self.is_local:
                with partial.open("r+b") as file:
                    os.fsync(file.fileno())
                Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)
                partial.replace(self.path(name))
            else:
                self.fs.put_file(str(partial), self.path(name))
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path(name))

    def remove_tree(self, subfolder: str) -> None:
        for name in self.fs.find(self.path(subfolder)):
            with suppress(FileNotFoundError):
                self.fs.rm_file(name)
        if self.is_local:
            for directory, _, _ in os.walk(self.path(subfolder), topdown=False):
                with suppress(OSError):
                    os.rmdir(directory)
