"""Getting the splits of one configuration of a Hugging Face dataset, by name or folder, and no more of it."""

import glob
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fsspec.core import url_to_fs

from vqagen.core.errors import InputError, first_line, unknown
from vqagen.sources.base import Download
from vqagen.sources.cells import cell_text
from vqagen.sources.columns import Columns
from vqagen.sources.rows import split_name

_ROWS_LOOKED_AT = 100
_NO_ANSWER = (None, "nan", "?")
log = logging.getLogger("vqagen")


@contextmanager
def _explained(data: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load {data} as a Hugging Face dataset ({first_line(error.__cause__ or error)}). "
            "Give --data its name or folder; if it has several configurations, add --set source.config=NAME."
        ) from error


def _is_saved(data: str) -> bool:
    return (Path(data) / "dataset_dict.json").exists() or (Path(data) / "state.json").exists()


def config_names(data: str) -> list[str]:
    import datasets

    if _is_saved(data) or Path(data).is_file():
        return []
    with _explained(data):
        return datasets.get_dataset_config_names(data)


def chosen_splits(asked: list[str], available: list[str], data: str) -> list[str]:
    names = {split_name(split): split for split in available}
    names.setdefault("val", names.get("validation", ""))
    for split in asked:
        if not names.get(split_name(split)):
            raise unknown(f"split in {data}:", split, available)
    return [names[split_name(split)] for split in asked] or available


class HubParts:
    def __init__(self, data: str, config: str | None, splits: list[str], columns: Columns) -> None:
        import datasets

        self._data, self._config, self._asked, self._columns = data, config, splits, columns
        self._saved: Any = None
        self.pending_download: Download | None = None
        self.pending_splits: list[str] = []
        path = Path(data)
        with _explained(data):
            if _is_saved(data):
                self._saved = datasets.load_from_disk(data)
            elif path.is_file():
                kind = path.suffix[1:].replace("jsonl", "json")
                self._builder = datasets.load_dataset_builder(kind, data_files=glob.escape(data))
            else:
                self._choose_files(is_local=path.exists())

    def fetch(self) -> dict[str, Any]:
        """By split. It downloads what is pending."""
        if self._saved is not None:
            return self._saved if isinstance(self._saved, dict) else {str(self._saved.split or "train"): self._saved}
        with _explained(self._data):
            self._builder.download_and_prepare(verification_mode="no_checks")
            return {split: self._builder.as_dataset(split) for split in map(str, self._builder.config.data_files)}

    def _choose_files(self, is_local: bool) -> None:
        import datasets

        whole = datasets.load_dataset_builder(self._data, self._config)
        files = {str(split): list(names) for split, names in whole.config.data_files.items()}

        def take(splits: list[str]) -> bool:
            """Returns whether they are on this machine."""
            # Naming the files spares the other splits, and makes the cache notice when a local one has changed.
            wanted = {split: files[split] for split in splits}
            self._builder = datasets.load_dataset_builder(self._data, self._config, data_files=wanted)
            return is_local or Path(self._builder.cache_dir).exists()

        chosen = list(files) if len(files) == 1 else chosen_splits(self._asked, list(files), self._data)
        if take(chosen):
            return
        if len(chosen) > 1 and not self._asked:
            chosen = self._labelled_splits(whole, chosen)
            if take(chosen):
                return
        self.pending_splits = list(map(split_name, chosen))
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
            roles = self._columns.roles(row.column_names)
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
                    "The card of %s does not count the rows of %s, so estimates leave them out.", self._data, split
                )
                for url in builder.config.data_files[split]:
                    fs, path = url_to_fs(url)
                    size += fs.size(path)
        return Download(size, self._builder.cache_dir, counts)


def _holds_a_value(cell: Any) -> bool:
    if isinstance(cell, dict):
        return _holds_a_value(cell.get("answer"))
    return any(map(_holds_a_value, cell)) if isinstance(cell, list) else cell_text(cell) not in _NO_ANSWER
