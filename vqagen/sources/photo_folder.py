"""The photos that a table names by path."""

import os
import posixpath
import unicodedata
from contextlib import suppress

from vqagen.core.records import Location
from vqagen.core.storage import Folder
from vqagen.sources.base import BadRecord


class PhotoFolder:
    """Finds photos by path, with one listing for each folder."""

    def __init__(self, url: str) -> None:
        self._root = Folder(url)
        self._listings: dict[str, dict[str, Location]] = {}
        self._passes_a_link: dict[str, bool] = {}

    def find(self, path: str) -> Location | None:
        prefix = self._root.url.removesuffix(self._root.root)
        if "://" in (path := path.removeprefix(prefix)):
            raise BadRecord("its image is a URL; download the photos first")
        full = posixpath.join(self._root.root, path)
        folder, name = posixpath.split(posixpath.normpath(full))
        if self.passes_a_link(full):
            folder = os.path.realpath(posixpath.dirname(full))
        if folder not in self._listings:
            self._listings[folder] = {}
            # macOS decomposes accents in names, and other systems do not.
            for spelling in dict.fromkeys([folder, unicodedata.normalize("NFD", folder)]):
                with suppress(FileNotFoundError, NotADirectoryError, PermissionError, ValueError):
                    for entry in self._root.fs.ls(spelling, detail=True):
                        if entry["type"] != "directory":
                            key = unicodedata.normalize("NFC", posixpath.basename(entry["name"]))
                            self._listings[folder][key] = Location(prefix + entry["name"], None, entry["size"])
        return self._listings[folder].get(name)

    def passes_a_link(self, path: str) -> bool:
        """Whether tidying the path would change where it leads: ".." after a link is the parent of its target."""
        folder = posixpath.dirname(self._root.path(path))
        if not self._root.is_local or ".." not in folder or "\0" in folder:
            return False
        if folder not in self._passes_a_link:
            self._passes_a_link[folder] = os.path.realpath(folder) != os.path.realpath(posixpath.normpath(folder))
        return self._passes_a_link[folder]
