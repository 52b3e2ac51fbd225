"""Finding and reading a dataset's files, loose or inside zip archives."""

import gzip
import json
import posixpath
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from vqagen.errors import InputError, first_line
from vqagen.records import Location
from vqagen.storage import Folder, file_system

SEARCH_DEPTH = 4
MAX_JSON_BYTES = 2_000_000_000
DAMAGED_ARCHIVE = (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


@lru_cache(maxsize=8)
def _open_archive(url: str, version: str) -> zipfile.ZipFile:
    fs, path = file_system(url)
    return zipfile.ZipFile(fs.open(path, "rb", block_size=1 << 20))


def _archive(url: str) -> zipfile.ZipFile:
    fs, path = file_system(url)
    return _open_archive(url, fs.ukey(path))


def read_bytes(location: Location) -> bytes:
    if location.member:
        return _archive(location.url).read(location.member)
    fs, path = file_system(location.url)
    return fs.cat_file(path)


def read_document(location: Location) -> bytes:
    if location.size > MAX_JSON_BYTES:
        raise InputError(f"{location} is larger than the limit of {MAX_JSON_BYTES // 10**9} GB for a JSON file.")
    try:
        content = read_bytes(location)
        return gzip.decompress(content) if str(location).endswith(".gz") else content
    except (*DAMAGED_ARCHIVE, PermissionError) as error:
        raise InputError(f"Cannot read {location}: {first_line(error)}. Download it again.") from error


def read_json(location: Location, object_hook: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    content = read_document(location)
    try:
        return json.loads(content, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location} is not valid JSON: {error}. Repair it or download it again.") from error


class FileTree:
    """The files below a folder, or in one zip archive, found by name."""

    def __init__(self, url: str) -> None:
        self.folder = Folder(url)
        if not self.folder.exists() and not self.folder.fs.isfile(self.folder.root):
            raise InputError(f"There is no folder {url}. Give --data the folder that holds the dataset.")
        is_archive = self.folder.fs.isfile(self.folder.root)
        self._files: dict[str, list[Location]] = {}
        for location in _members(self.folder.url) if is_archive else self._walk():
            self._files.setdefault(posixpath.basename(location.member or location.url), []).append(location)

    def _walk(self) -> Iterator[Location]:
        fs, folders = self.folder.fs, [self.folder.root]
        prefix = self.folder.url.removesuffix(self.folder.root)
        for _ in range(SEARCH_DEPTH):
            entries = [entry for folder in folders for entry in _listing(self.folder, folder)]
            folders = []
            for entry in entries:
                if posixpath.basename(entry["name"]).startswith("."):
                    continue
                if entry["type"] == "directory" or (entry.get("islink") and fs.isdir(entry["name"])):
                    folders.append(entry["name"])
                else:
                    yield Location(prefix + entry["name"], None, entry["size"])

    def find(self, name: str, archive: str | None = None) -> Location | None:
        """The copy nearest the top, possibly gzipped; or else the one in `archive`."""
        copies = self._files.get(name) or self._files.get(f"{name}.gz")
        if not copies:
            return self._in_archive(archive).get(name)
        nearest = min(copies, key=_depth)
        for other in copies:
            if _depth(other) == _depth(nearest) and other.size != nearest.size:
                raise InputError(f"{nearest} and {other} differ. Give --data a folder that holds only one of them.")
        return nearest

    def photos(self, prefix: str, folder_name: str, archive: str) -> dict[str, Location]:
        """Files whose names start with `prefix`. Of several copies, the one in `folder_name` wins."""

        def rank(location: Location) -> tuple[bool, int, str]:
            return f"/{folder_name}/" not in f"/{location.member or location.url}", _depth(location), str(location)

        packed = {name: found for name, found in self._in_archive(archive).items() if name.startswith(prefix)}
        return packed | {name: min(found, key=rank) for name, found in self._files.items() if name.startswith(prefix)}

    def _in_archive(self, archive: str | None) -> dict[str, Location]:
        found = self.find(archive) if archive else None
        if found is None or found.member:
            return {}
        return {posixpath.basename(member.member or ""): member for member in _members(found.url)}


def _listing(folder: Folder, path: str) -> list[dict[str, Any]]:
    try:
        return folder.fs.ls(path, detail=True)
    except PermissionError as error:
        if path == folder.root:
            raise InputError(f"Cannot list {folder.url}: {first_line(error)}") from error
        return []


def _depth(location: Location) -> int:
    return str(location).count("/")


def _members(url: str) -> list[Location]:
    try:
        members = _archive(url).infolist()
    except DAMAGED_ARCHIVE as error:
        raise InputError(f"{url} is neither a folder nor a whole zip archive. Download it again.") from error
    return [Location(url, member.filename, member.file_size) for member in members if not member.is_dir()]
