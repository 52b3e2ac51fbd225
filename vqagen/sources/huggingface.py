"""A Hugging Face dataset's rows. Workers read its images straight from `datasets`' Arrow files."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.hashing import content_digest
from vqagen.core.records import Location
from vqagen.sources.base import BadRecord
from vqagen.sources.columns import SourceRow, column_key
from vqagen.sources.files import EmbeddedImage, arrow_member, arrow_table
from vqagen.sources.hub_parts import HubParts, chosen_splits, config_names
from vqagen.sources.rows import RowSource

# GQA keeps its questions and its images in two configurations, whose names end so.
_QUESTIONS, _IMAGES = "_instructions", "_images"


class HuggingFace(RowSource):
    name = "hf"
    name_chooses_preset = True

    def photo_root(self, data: str) -> str:
        return str(Path(data).parent) if Path(data).is_file() else data

    def open(self) -> None:
        self.credit = f"Photos, questions and answers: the Hugging Face dataset {Path(self.data).name}, on its terms."
        self._first_copies: dict[tuple[str, str], tuple[str, Location]] = {}
        self._contents: dict[str, Any] = {}
        self._configs = [
            HubParts(self.data, config, self.request.splits, self.columns) for config in self._config_names()
        ]
        pending = [each for each in self._configs if each.pending_download]
        if not pending:
            self.download()
            return
        downloads = [each.pending_download for each in pending if each.pending_download]
        self.splits = pending[0].pending_splits
        self.pending_download = downloads[0]._replace(bytes=sum(each.bytes for each in downloads))

    def _config_names(self) -> list[str | None]:
        """That of the questions, and then that of their images, if those are kept apart."""
        config = self.request.settings.config
        if config is None and self.preset.config and self.preset.config in config_names(self.data):
            config = self.preset.config
        if config and config.endswith(_QUESTIONS) and not self.request.as_first_release:
            images = config.removesuffix(_QUESTIONS) + _IMAGES
            if images in config_names(self.data):
                return [config, images]
        return [config]

    def download(self) -> None:
        parts, *images = [each.fetch() for each in self._configs]
        self.pending_download = None
        self._images_by_id = _images_by_id(images[0], self.data) if images else None
        # A split column divides a dataset that has one part. Otherwise the parts are the splits.
        self._by_column = len(parts) == 1 and "split" in self.columns.roles(next(iter(parts.values())).features)
        if not self._by_column:
            parts = {split: parts[split] for split in chosen_splits(self.request.splits, list(parts), self.data)}
            self.request = self.request._replace(splits=list(parts) if self.request.splits else [])
        self._parts = parts
        super().open()

    def rows(self, data: str) -> Iterator[tuple[str, SourceRow | BadRecord]]:
        import datasets

        for split, part in self._parts.items():
            names = [*part.features, *([] if self._images_by_id is None else ["image"])]
            self.columns.require(names, data)
            layout = self.columns.layout(names)
            roles = layout.roles
            image_columns = [name for name in (roles["image"], *layout.more_images) if name in part.features]
            classes = {name: f.names for name, f in part.features.items() if isinstance(f, datasets.ClassLabel)}
            for number, row in enumerate(_arrow_rows(part, image_columns)):
                # A class label is stored as its index, which would pass for a count.
                row |= {
                    name: names[row[name]] if row[name] not in (None, -1) else None for name, names in classes.items()
                }
                if self._images_by_id is not None:
                    row["image"] = self._images_by_id.get(str(row.get(roles.get("image_id", ""))))
                if not self._by_column:
                    row = {name: cell for name, cell in row.items() if column_key(name) != "split"} | {"split": split}
                if isinstance(row.get(roles.get("answers", "")), dict):
                    row[roles["answers"]] = row[roles["answers"]].get("answer", row[roles["answers"]])
                yield f"{split} row {number + 1}", row

    def photo(self, cell: Any, split: str) -> tuple[str, Location | None]:
        if not isinstance(cell, EmbeddedImage):
            return super().photo(cell, split)
        self._contents.setdefault(split, hashlib.sha256()).update(cell.digest.encode())
        name = f"{split}_{len(self._records[split])}"
        return self._first_copies.setdefault((split, cell.digest), (name, cell.location))

    def digests(self) -> dict[str, str]:
        images = {
            f"{split} images": self._contents[split].hexdigest() for split in self.splits if split in self._contents
        }
        return super().digests() | images


def _images_by_id(parts: dict[str, Any], data: str) -> dict[str, Any]:
    if not all({"id", "image"} <= part.features.keys() for part in parts.values()):
        raise InputError(f"In {data}, the configuration of images needs the columns id and image.")
    return {str(row["id"]): row["image"] for part in parts.values() for row in _arrow_rows(part, ["image"])}


def _arrow_rows(part: Any, image_columns: list[str]) -> Iterator[dict[str, Any]]:
    for file in (each["filename"] for each in part.cache_files):
        rows = (row for batch in arrow_table(file).to_batches(64) for row in batch.to_pylist())
        for number, row in enumerate(rows):
            yield row | {name: _placed(row[name], file, arrow_member(name, number)) for name in image_columns}


def _placed(cell: Any, file: str, member: str) -> Any:
    """An embedded image is replaced by its place and digest, and a linked one by its path."""
    if isinstance(cell, list):
        return [_placed(each, file, member) for each in cell]
    content = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
    if isinstance(content, bytes):
        return EmbeddedImage(Location(file, member, len(content)), content_digest(content))
    return content
