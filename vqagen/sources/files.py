"""The bytes at a `Location`: a loose file, or a member of a zip archive, or a cell of an Arrow file or a TSV."""

import base64
import binascii
import gzip
import os
import zipfile
import zlib
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from vqagen.core.records import Location
from vqagen.core.storage import Folder, file_system

DAMAGED_ARCHIVE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, binascii.Error)
_BASE64 = "base64 at bytes "


class EmbeddedImage(NamedTuple):
    """Stands in a row for an image that is inside the table's own file."""

    location: Location
    digest: str


@lru_cache(maxsize=8)
def _cached_archive(url: str, version: str) -> zipfile.ZipFile:
    fs, path = file_system(url)
    return zipfile.ZipFile(fs.open(path, "rb", block_size=1 << 20))


def open_archive(url: str) -> zipfile.ZipFile:
    fs, path = file_system(url)
    return _cached_archive(url, fs.ukey(path))


def arrow_table(path: str) -> pa.Table:
    """Mapped, not read, so any row is quick to reach."""
    return pa.ipc.open_stream(pa.memory_map(path)).read_all()


@lru_cache(maxsize=2)
def _open_arrow(path: str, version: int) -> pa.Table:
    return arrow_table(path)


def arrow_member(column: str, row: int) -> str:
    return f"{column}/{row}"


def base64_member(start: int, end: int) -> str:
    return f"{_BASE64}{start}-{end}"


def file_at(url: str) -> Location | None:
    place = Folder(url)
    return Location(place.url, None, place.fs.size(place.root)) if place.fs.isfile(place.root) else None


def read_bytes(location: Location) -> bytes:
    if location.member and location.url.endswith(".arrow"):
        column, _, row = location.member.rpartition("/")
        cell = _open_arrow(location.url, os.stat(location.url).st_mtime_ns)[column][int(row)].as_py()
        if isinstance(cell, list):  # A row with several images is never read.
            cell = next(filter(None, cell))
        return cell["bytes"] if isinstance(cell, dict) else cell
    fs, path = file_system(location.url)
    if location.member and location.member.startswith(_BASE64):
        start, end = map(int, location.member.removeprefix(_BASE64).split("-"))
        return base64.b64decode(fs.cat_file(path, start=start, end=end))
    if location.member:
        return open_archive(location.url).read(location.member)
    return fs.cat_file(path)
