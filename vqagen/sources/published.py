"""Datasets that are published as files with known names, beside folders of photos."""

import logging
import posixpath
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import content_digest
from vqagen.core.records import Location, Skipped
from vqagen.sources.base import BadRecord, Record, Source, SourceRequest
from vqagen.sources.documents import read_document, read_json
from vqagen.sources.file_tree import FileTree
from vqagen.sources.files import file_at

T = TypeVar("T")
log = logging.getLogger("vqagen")


class PublishedSource(Source):
    known_splits: ClassVar[tuple[str, ...]]
    unlabelled_splits: ClassVar[tuple[str, ...]] = ("test",)
    optional_files: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def file_names(self, split: str) -> dict[str, list[str]]:
        """For each kind of file, the names that it goes by. A name in .zip is an archive that holds the first."""

    def photo_prefix(self, split: str) -> str:
        return ""

    def photo_archives(self, split: str) -> list[str]:
        """Unpacked, each gives a folder of its name."""
        return ["images.zip"]

    def __init__(self, request: SourceRequest) -> None:
        super().__init__(request)
        for split in request.splits:
            if split not in self.known_splits:
                raise unknown(f"{self.name} split", split, self.known_splits)
        labelled = [split for split in self.known_splits if split not in self.unlabelled_splits]
        self.splits = [split for split in self.known_splits if split in (request.splits or labelled)]
        self.open()

    def open(self) -> None:
        if self.request.data is None:
            raise InputError(f"{self.name} is not downloaded for you. Give --data the folder that holds it.")
        self.locate(self.request.data, required=bool(self.request.splits))

    def locate(self, data: str, required: bool) -> None:
        settings, named = self.request.settings, self._named_files(data)
        tree = FileTree(posixpath.dirname(named["questions"].url) if "questions" in named else data)
        albums = [FileTree(settings.images), tree] if settings.images else [tree]
        self.files: dict[str, dict[str, Location]] = {}
        self._photos: dict[str, dict[str, Location]] = {}
        lacking = {}
        for split in self.splits:
            wanted = self.file_names(split)
            if not settings.labelled:
                wanted.pop("annotations", None)
            found = {kind: file for kind, names in wanted.items() if (file := named.get(kind) or tree.find_any(names))}
            self.files[split], self._photos[split] = found, {}
            for album in reversed(albums if found and self.request.needs_photos else []):
                self._photos[split] |= album.photos(self.photo_prefix(split), self.photo_archives(split))
            absent = [kind for kind in wanted if kind not in found and kind not in self.optional_files]
            if not found:
                absent = absent or list(wanted)
            missing = [" or ".join(wanted[kind]) for kind in absent]
            if absent == ["annotations"]:
                missing[0] += " (to go without labels, add --set source.labelled=false)"
            if found and self.request.needs_photos and not self._photos[split]:
                places = " or ".join([f"{self.photo_prefix(split)}*", *self.photo_archives(split)])
                missing.append(f"the photos ({places}; if they are elsewhere, add --set source.images=FOLDER)")
            if missing:
                lacking[split] = f"{split} lacks {'; '.join(missing)}"
        self.splits = [split for split in self.splits if split not in lacking]
        if lacking and (required or not self.splits):
            raise InputError(f"In {data}, {'. '.join(lacking.values())}. Check --data and --split.")
        for split, problem in lacking.items():
            if self.files[split].keys() - set(self.optional_files):
                log.warning("Leaving out a split: %s.", problem)

    def _named_files(self, data: str) -> dict[str, Location]:
        """The files that the user named, which may be called anything."""
        named = {}
        if not data.endswith(".zip") and (questions := file_at(data)):
            named["questions"] = questions
            called = posixpath.basename(questions.url).removesuffix(".gz")
            splits = self.request.splits or self.known_splits
            if officially := [split for split in splits if called in self.file_names(split).get("questions", ())]:
                self.splits = officially
            elif len(self.splits) > 1:
                raise InputError(f"{called} is not a name that {self.name} uses. Say which split it is, with --split.")
        if path := self.request.settings.annotations:
            if (annotations := file_at(path)) is None or len(self.splits) > 1:
                raise InputError(f"source.annotations ({path}) must be a file, and needs a --split of one.")
            named["annotations"] = annotations
        return named

    def digests(self) -> dict[str, str]:
        return {
            f"{split} {kind}": content_digest(read_document(location))
            for split in self.splits
            for kind, location in self.files[split].items()
        }

    def photo_files(self, split: str) -> dict[str, Location]:
        return self._photos[split]

    def listed(self, split: str, kind: str, key: str | None = None, hook: Callable[[Any], Any] | None = None) -> list:
        """The records of a file: a bare list, or the list under `key`."""
        document = read_json(self.files[split][kind], hook)
        records = document.get(key) if isinstance(document, dict) else document
        if not isinstance(records, list):
            what = f'no "{key}" list' if key else "no list of records"
            raise InputError(f"{self.files[split][kind]} has {what}, so it is not a {self.name} {kind} file.")
        return records

    def keyed(self, split: str, kind: str, hook: Callable[[Any], Any] | None = None) -> dict[str, Any]:
        document = read_json(self.files[split][kind], hook)
        if not isinstance(document, dict):
            raise InputError(f"{self.files[split][kind]} is not keyed by question id, so it is not a {self.name} file.")
        return document


def each(
    split: str, items: Iterable[T], convert: Callable[[int, T], Iterable[Record | Skipped]]
) -> Iterator[Record | Skipped]:
    """Convert each item of a file, given its position from 0. One of the wrong shape is skipped whole."""
    for position, item in enumerate(items):
        try:
            yield from list(convert(position, item))
        except (BadRecord, LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            yield Skipped(split, None, None, f"record {position + 1} is unusable: {problem}")


def coco_file(coco_split: str, image_id: Any) -> str:
    return f"COCO_{coco_split}_{int(image_id):012d}.jpg"
