"""Finding a dataset's files by name, loose or inside zip archives."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError, first_line
from vqagen.core.records import Location
from vqagen.core.storage import Folder
from vqagen.sources.files import DAMAGED_ARCHIVE, open_archive

SEARCH_DEPTH = 10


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
                    if not (entry.get("islink") and self._loops(entry["name"])):
                        folders.append(entry["name"])
                else:
                    yield Location(prefix + entry["name"], None, entry["size"])

    def _loops(self, link: str) -> bool:
        """Whether a link leads back to a folder that the walk came through."""
        passed = (folder for folder in Path(link).parents if folder.is_relative_to(self.folder.root))
        return any(folder.samefile(link) for folder in passed)

    def find(self, name: str) -> Location | None:
        """The copy nearest the top, possibly gzipped. A name may start with its folder's."""
        base = posixpath.basename(name)
        copies = [file for file in self._files.get(base) or self._files.get(f"{base}.gz", []) if _is_in(file, name)]
        if not copies:
            return None
        nearest = min(copies, key=_depth)
        for other in copies:
            if _depth(other) == _depth(nearest) and other.size != nearest.size:
                raise InputError(f"{nearest} and {other} differ. Give --data a folder that holds only one of them.")
        return nearest

    def find_any(self, names: list[str]) -> Location | None:
        """The first that is present. A name in .zip stands for the first name, inside that archive."""
        for name in names:
            if not name.endswith(".zip"):
                found = self.find(name)
            else:
                found = next((file for file in self._packed(name) if f"/{file.member}".endswith(f"/{names[0]}")), None)
            if found:
                return found
        return None

    def named(self, name: str) -> list[Location]:
        return self._files.get(name, [])

    def matching(self, name: re.Pattern[str]) -> list[Location]:
        return sorted((file for each, files in self._files.items() if name.fullmatch(each) for file in files), key=str)

    def photos(self, prefix: str, archives: list[str]) -> dict[str, Location]:
        """Images whose names start with `prefix`. Of several copies, one in a folder named like an archive wins."""
        homes = [f"/{archive.removesuffix('.zip')}/" for archive in archives]

        def rank(location: Location) -> tuple[bool, int, str]:
            at_home = any(home in f"/{location.member or location.url}" for home in homes)
            return not at_home, _depth(location), str(location)

        def wanted(name: str) -> bool:
            return name.startswith(prefix) and name.endswith((".jpg", ".png"))

        packed = {posixpath.basename(file.member or ""): file for name in archives for file in self._packed(name)}
        loose = {name: min(found, key=rank) for name, found in self._files.items() if wanted(name)}
        return {name: found for name, found in packed.items() if wanted(name)} | loose

    def _packed(self, archive: str) -> list[Location]:
        found = self.find(archive)
        return _members(found.url) if found and not found.member else []


def _is_in(location: Location, name: str) -> bool:
    return posixpath.dirname(f"/{location.member or location.url}").endswith(posixpath.dirname(f"/{name}").rstrip("/"))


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
        members = open_archive(url).infolist()
    except DAMAGED_ARCHIVE as error:
        raise InputError(f"{url} is neither a folder nor a whole zip archive. Download it again.") from error
    return [Location(url, member.filename, member.file_size) for member in members if not member.is_dir()]
