"""A Hugging Face dataset, by name or folder. Workers read its images straight from `datasets`' Arrow files."""

import glob
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fsspec.core import url_to_fs

from vqagen.core.errors import InputError, first_line, unknown
from vqagen.core.hashing import content_digest
from vqagen.core.records import Location
from vqagen.sources.base import BadRecord, Download
from vqagen.sources.files import arrow_member, arrow_table
from vqagen.sources.rows import RowSource, SourceRow, cell_text, column_key, match_columns, require_columns, split_name

_ROWS_LOOKED_AT = 100
log = logging.getLogger("vqagen")


class HuggingFace(RowSource):
    name = "hf"

    def photo_root(self, data: str) -> str:
        return str(Path(data).parent) if Path(data).is_file() else data

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"Cannot load {self.data} as a Hugging Face dataset ({first_line(error.__cause__ or error)}). "
                "Give --data its name or folder; if it has several configurations, add --set source.config=NAME."
            ) from error

    def _chosen(self, available: list[str]) -> list[str]:
        names = {split_name(split): split for split in available}
        names.setdefault("val", names.get("validation", ""))
        for split in self.request.splits:
            if not names.get(split_name(split)):
                raise unknown(f"split in {self.data}:", split, available)
        return [names[split_name(split)] for split in self.request.splits] or available

    def open(self) -> None:
        import datasets

        self.credit = f"Photos, questions and answers: the Hugging Face dataset {Path(self.data).name}, on its terms."
        self._first_copies: dict[tuple[str, str], tuple[str, Location]] = {}
        self._contents: dict[str, Any] = {}
        path = Path(self.data)
        with self._explained():
            if (path / "dataset_dict.json").exists() or (path / "state.json").exists():
                saved = datasets.load_from_disk(self.data)
                parts = saved if isinstance(saved, dict) else {str(saved.split or "train"): saved}
                self._read(parts)
                return
            if path.is_file():
                kind = path.suffix[1:].replace("jsonl", "json")
                self._builder = datasets.load_dataset_builder(kind, data_files=glob.escape(self.data))
            else:
                self._choose_files(is_local=path.exists())
        if not self.pending_download:
            self.download()

    def _choose_files(self, is_local: bool) -> None:
        import datasets

        whole = datasets.load_dataset_builder(self.data, self.request.settings.config)
        files = {str(split): list(names) for split, names in whole.config.data_files.items()}

        def take(splits: list[str]) -> bool:
            """Returns whether they are on this machine."""
            # Naming the files spares the other splits, and makes the cache notice when a local one has changed.
            wanted = {split: files[split] for split in splits}
            self._builder = datasets.load_dataset_builder(self.data, self.request.settings.config, data_files=wanted)
            return is_local or Path(self._builder.cache_dir).exists()

        chosen = list(files) if len(files) == 1 else self._chosen(list(files))
        if take(chosen):
            return
        if len(chosen) > 1 and not self.request.splits:
            chosen = self._labelled_splits(whole, chosen)
            if take(chosen):
                return
        self.splits = list(map(split_name, chosen))
        self.pending_download = self._declared_download(whole, chosen)

    def _labelled_splits(self, builder: Any, splits: list[str]) -> list[str]:
        """Judged by their first rows, which are streamed. If none has answers, all are taken."""
        labelled = [split for split in splits if self._starts_with_answers(builder.as_streaming_dataset(split))]
        for split in splits:
            if labelled and split not in labelled:
                log.warning("Leaving out %s, whose first rows have no answers. To have it, name it in --split.", split)
        return labelled or splits

    def _starts_with_answers(self, stream: Any) -> bool:
        import datasets

        features = stream.features or {}
        for row in stream.with_format("arrow").take(_ROWS_LOOKED_AT):
            roles = match_columns(row.column_names, self.request.settings)
            for name in (roles[role] for role in ("answer", "answers") if role in roles):
                cell = row[name][0].as_py()
                is_unset_class = isinstance(features.get(name), datasets.ClassLabel) and cell == -1
                if not is_unset_class and _holds_a_value(cell):
                    return True
        return False

    def _declared_download(self, builder: Any, splits: list[str]) -> Download:
        """From the dataset's card, which only a builder of all its files has read."""
        declared, size, counts = builder.info.splits or {}, 0, {}
        for split in splits:
            if split in declared and declared[split].num_examples:
                size += declared[split].num_bytes
                counts[split_name(split)] = declared[split].num_examples, declared[split].num_examples
            else:
                log.warning(
                    "The card of %s does not count the rows of %s, so estimates leave them out.", self.data, split
                )
                for url in builder.config.data_files[split]:
                    fs, path = url_to_fs(url)
                    size += fs.size(path)
        return Download(size, self._builder.cache_dir, counts)

    def download(self) -> None:
        with self._explained():
            self._builder.download_and_prepare(verification_mode="no_checks")
            parts = {split: self._builder.as_dataset(split) for split in map(str, self._builder.config.data_files)}
        self.pending_download = None
        self._read(parts)

    def _read(self, parts: dict[str, Any]) -> None:
        settings = self.request.settings
        # A split column divides a dataset that has one part. Otherwise the parts are the splits.
        self._by_column = len(parts) == 1 and "split" in match_columns(next(iter(parts.values())).features, settings)
        self._parts = parts if self._by_column else {split: parts[split] for split in self._chosen(list(parts))}
        if self.request.splits and not self._by_column:
            self.request = self.request._replace(splits=list(self._parts))
        super().open()

    def rows(self, data: str) -> Iterator[tuple[str, SourceRow | BadRecord]]:
        import datasets

        for split, part in self._parts.items():
            require_columns(part.features, self.request.settings, data)
            roles = match_columns(part.features, self.request.settings)
            classes = {name: f.names for name, f in part.features.items() if isinstance(f, datasets.ClassLabel)}
            for number, row in enumerate(_arrow_rows([file["filename"] for file in part.cache_files], roles["image"])):
                # A class label is stored as its index, which would pass for a count.
                row |= {
                    name: names[row[name]] if row[name] not in (None, -1) else None for name, names in classes.items()
                }
                if not self._by_column:
                    row = {name: cell for name, cell in row.items() if column_key(name) != "split"} | {"split": split}
                if isinstance(row.get(roles.get("answers", "")), dict):
                    row[roles["answers"]] = row[roles["answers"]].get("answer", row[roles["answers"]])
                yield f"{split} row {number + 1}", row

    def photo(self, cell: Any, split: str) -> tuple[str, Location | None]:
        if not isinstance(cell, tuple):
            return super().photo(cell, split)
        location, digest = cell
        self._contents.setdefault(split, hashlib.sha256()).update(digest.encode())
        return self._first_copies.setdefault((split, digest), (f"{split}_{len(self._records[split])}", location))

    def digests(self) -> dict[str, str]:
        images = {
            f"{split} images": self._contents[split].hexdigest() for split in self.splits if split in self._contents
        }
        return super().digests() | images


def _holds_a_value(cell: Any) -> bool:
    if isinstance(cell, dict):
        return _holds_a_value(cell.get("answer"))
    return any(map(_holds_a_value, cell)) if isinstance(cell, list) else cell_text(cell) is not None


def _arrow_rows(files: list[str], image_column: str) -> Iterator[dict[str, Any]]:
    """In each row, an embedded image is replaced by its place and digest, and a linked one by its path."""
    for file in files:
        rows = (row for batch in arrow_table(file).to_batches(64) for row in batch.to_pylist())
        for number, row in enumerate(rows):
            cell = row[image_column]
            content = (cell.get("bytes") or cell.get("path")) if isinstance(cell, dict) else cell
            if isinstance(content, bytes):
                location = Location(file, arrow_member(image_column, number), len(content))
                content = location, content_digest(content)
            yield row | {image_column: content}
