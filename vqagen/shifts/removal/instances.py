"""Reading files of instances in COCO's format, and finding each photo's outlines in them."""

import json
import math
import posixpath
import re
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.core.records import Location
from vqagen.core.storage import Folder
from vqagen.sources.documents import read_json
from vqagen.sources.file_tree import FileTree
from vqagen.sources.files import file_at

_INSTANCES_FILE = re.compile(r"instances.*\.json(?:\.gz)?")
# COCO's 2017 release has the photos of 2014, under shorter names.
_COCO_2014_PREFIX = re.compile(r"COCO_[a-z]+201[45]_(?=\d{12}\.)")


class Outline(NamedTuple):
    category: str
    is_crowd: bool
    shape: str | None
    """Its polygons or run lengths, kept as JSON, in a fifth of the memory. None if it has no usable ones."""


class Outlined(NamedTuple):
    file_name: str
    height: int
    width: int
    outlines: list[Outline]


def instances_files(place: str) -> list[Location]:
    if not place.endswith(".zip") and (file := file_at(place)):
        return [file]
    if not Folder(place).exists():
        raise InputError(f"source.instances is {place}, and there is no such file or folder.")
    if not (files := FileTree(place).matching(_INSTANCES_FILE)):
        raise InputError(f"{place} has no file called instances*.json. Give source.instances the file itself.")
    return files


class Instances:
    def __init__(self, files: list[Location]) -> None:
        self._by_name: dict[str, list[Outlined]] = defaultdict(list)
        for file in files:
            for photo in _read(file):
                alike = self._by_name[_path(photo.file_name)[-1]]
                if not any(
                    other[1:] == photo[1:] and _path(other.file_name) == _path(photo.file_name) for other in alike
                ):
                    alike.append(photo)

    def of_photos(self, file_names: list[str]) -> list[Outlined | str]:
        """Each one's outlines, or why it has none. Ids are not compared, since any two datasets share some."""
        found = [self._named(name) for name in file_names]
        claims = Counter(id(each) for candidates in found for each in candidates)
        return [
            "no_outlines"
            if not each
            else each[0]
            if len(each) == claims[id(each[0])] == 1
            else "file_name_is_ambiguous"
            for each in found
        ]

    def _named(self, file_name: str) -> list[Outlined]:
        """One path may leave out folders that the other has, but they may not differ."""
        path = _path(file_name)
        return [
            photo
            for photo in self._by_name.get(path[-1], ())
            if all(one == other for one, other in zip(path[::-1], _path(photo.file_name)[::-1], strict=False))
        ]


def _path(file_name: str) -> list[str]:
    return _COCO_2014_PREFIX.sub("", posixpath.normpath(file_name.replace("\\", "/"))).split("/")


def _compact(fields: dict[str, Any]) -> dict[str, Any]:
    if "category_id" not in fields:
        return fields
    shape = fields.get("segmentation")
    kept = {key: fields[key] for key in ("image_id", "category_id", "iscrowd") if key in fields}
    return kept | {"shape": json.dumps(shape, separators=(",", ":")) if shape else None}


def _read(file: Location) -> list[Outlined]:
    document = read_json(file, _compact)
    try:
        categories = {_id(each["id"]): each["name"].strip().lower() for each in document["categories"]}
        photos = {
            _id(each["id"]): Outlined(each["file_name"].strip(), int(each["height"]), int(each["width"]), [])
            for each in document["images"]
        }
        if len(photos) < len(document["images"]):
            raise ValueError("two images share an id")
        for each in document["annotations"]:
            # A file that was cut down to a few images often keeps the others' annotations.
            if photo := photos.get(_id(each["image_id"])):
                is_crowd = bool(int(each.get("iscrowd") or 0))
                photo.outlines.append(Outline(categories[_id(each["category_id"])], is_crowd, each["shape"]))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{file} is not in COCO's format for instances: {cause}.") from error
    if not any(outline.shape for photo in photos.values() for outline in photo.outlines):
        raise InputError(f"{file} has no segmentation. Removal needs outlines; boxes are not enough.")
    return list(photos.values())


def _id(value: Any) -> str:
    """Equal for 7, 7.0 and "7"."""
    return str(math.trunc(value) if isinstance(value, float) and value.is_integer() else value)
