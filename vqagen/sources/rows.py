"""Users' own data: rows with an image, a question and perhaps answers, wherever they come from."""

import ast
import json
import logging
import math
import posixpath
import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import digest
from vqagen.core.json_files import number_text
from vqagen.core.records import Location, Skipped
from vqagen.core.settings import SourceSettings
from vqagen.sources.base import BadRecord, Record, Source, SourceRequest, make_question
from vqagen.sources.photo_folder import PhotoFolder

SourceRow = Mapping[str, Any]
USUAL_COLUMNS = {
    "image": ("image", "image_path", "file_name"),
    "question": ("question",),
    "answer": ("answer", "multiple_choice_answer"),
    "answers": ("answers",),
    "question_id": ("question_id", "id"),
    "image_id": ("image_id",),
    "split": ("split",),
    "answer_type": ("answer_type",),
    "question_type": ("question_type",),
}
log = logging.getLogger("vqagen")


def column_key(name: Any) -> str:
    """Equal for headers that differ in case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def match_columns(names: Iterable[Any], settings: SourceSettings) -> dict[str, Any]:
    """The column that plays each role, where there is one."""
    by_key, chosen = {column_key(name): name for name in names}, settings.columns.model_dump(exclude_none=True)
    claimed, roles = set(map(column_key, chosen.values())), {}
    for role, usual in USUAL_COLUMNS.items():
        keys = [column_key(chosen[role])] if role in chosen else [k for k in map(column_key, usual) if k not in claimed]
        if found := [by_key[key] for key in keys if key in by_key]:
            roles[role] = found[0]
    return roles


def require_columns(names: Iterable[Any], settings: SourceSettings, where: str) -> None:
    names, chosen = list(names), settings.columns.model_dump(exclude_none=True)
    for role in {"image": "", "question": "", **chosen}:
        if role not in match_columns(names, settings):
            raise InputError(
                f"{where} has no column {chosen.get(role, role)!r}; it has {', '.join(map(repr, names[:20]))}. "
                f"Name the right one with --set source.columns.{role}=NAME."
            )


def cell_text(value: Any) -> str | None:
    """Text stays as it is written: None, NA and 007 are answers like any other."""
    if isinstance(value, float):
        value = None if math.isnan(value) else int(value) if value.is_integer() else value
    if isinstance(value, list | dict | bytes):
        raise BadRecord("a cell that should be text holds a list, an object or bytes")
    text = "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip() or None


def split_name(text: str) -> str:
    """`datasets` takes only letters, digits and _."""
    name = re.sub(r"[^a-z0-9]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
    if not name or name == "all":
        raise InputError(f"{text!r} cannot name a split. Use a name such as train, val or test.")
    return name


def _answer_list(cell: Any, separator: str | None, where: str) -> list[str] | None:
    if isinstance(cell, str) and cell.strip().startswith("["):
        try:
            cell = json.loads(cell, parse_float=number_text)
        except (ValueError, RecursionError):
            # NumPy prints a list without commas, which Python would join into one string.
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = ast.literal_eval(re.sub(r"""(['"])\s+(?=['"])""", r"\1, ", cell.strip()))
        if not isinstance(cell, list):
            raise BadRecord("its answers look like a list, and cannot be read as one")
    if isinstance(cell, str):
        if separator is None and "|" not in cell and re.search("[;,\n]", cell):
            raise InputError(
                f"In {where}, the answers {cell!r} could be one or several. Write a JSON list, or say what "
                "separates them: --set 'source.answer_separator=;'."
            )
        cell = cell.split(separator or "|")
    texts = (cell_text(item["answer"] if isinstance(item, dict) else item) for item in _as_list(cell))
    return [text for text in texts if text is not None] or None


def _as_list(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else [cell]


class RowSource(Source):
    credit = "Photos, questions and answers: the builder's own data, under its own terms."

    @abstractmethod
    def rows(self, data: str) -> Iterable[tuple[str, SourceRow | BadRecord]]:
        """Each row, with its place in words: "line 3"."""

    def photo_root(self, data: str) -> str:
        return data

    def __init__(self, request: SourceRequest) -> None:
        super().__init__(request)
        if request.data is None:
            raise InputError(f"The {self.name} source needs --data.")
        self.data = request.data
        self.open()

    def open(self) -> None:
        settings = self.request.settings
        self._folder = PhotoFolder(settings.images or self.photo_root(self.data))
        self._records: dict[str, list[Record | Skipped]] = {}
        self._photos: dict[str, dict[str, Location]] = {}
        self._roles: dict[tuple[str, ...], dict[str, str]] = {}
        unreadable = []
        for place, row in self.rows(self.data):
            if isinstance(row, BadRecord):
                unreadable.append(f"{place}: {row}")
            else:
                self._add(place, row)
        if not self._records:
            raise InputError(
                f"{self.data} has no rows" + (f" that can be read; {unreadable[0]}." if unreadable else ".")
            )
        require_columns(dict.fromkeys(name for names in self._roles for name in names), settings, self.data)
        self._choose_splits()
        self._warn_of_float_counts()
        self._records[self.splits[0]] += [Skipped(self.splits[0], None, None, reason) for reason in unreadable]

    def _choose_splits(self) -> None:
        present = sorted(self._records, key=lambda split: (split != "train", split))
        asked = [split_name(split) for split in self.request.splits]
        for split in asked:
            if split not in present:
                raise unknown(f"split in {self.data}:", split, present)
        labelled = [s for s in present if any(isinstance(r, Record) and r.question.answer for r in self._records[s])]
        self.splits = [split for split in present if split in (asked or labelled or present)]

    def _warn_of_float_counts(self) -> None:
        records = (record for split in self.splits for record in self._records[split] if isinstance(record, Record))
        answers = [record.question.answer for record in records if record.question.answer]
        floats = [answer for answer in answers if re.fullmatch(r"-?\d+\.0", answer)]
        if floats:
            log.warning(
                "%d of %d answers are written like %r, and a model that says %r will be marked wrong. pandas writes "
                "counts so when a cell is empty. If they are counts, save the column with astype('Int64').",
                len(floats),
                len(answers),
                floats[0],
                number_text(floats[0]),
            )

    def _add(self, place: str, row: SourceRow) -> None:
        if (names := tuple(row)) not in self._roles:
            self._roles[names] = match_columns(names, self.request.settings)
        roles = self._roles[names]
        cells = {role: row[name] for role, name in roles.items()}
        split = split_name(str(cells.get("split") or "").strip() or "train")
        records = self._records.setdefault(split, [])
        others = {
            str(name).strip().lower(): value
            for name, value in row.items()
            if name not in roles.values() and isinstance(value, str | int | float) and cell_text(value) is not None
        }
        try:
            records.append(self._record(place, split, cells, others))
        except (BadRecord, KeyError) as problem:
            records.append(Skipped(split, None, None, f"{place}: {problem}"))

    def _record(self, place: str, split: str, cells: dict[str, Any], others: dict[str, Any]) -> Record:
        if isinstance(cells.get("answer"), list):
            cells["answers"] = cells.pop("answer")
        answers = _answer_list(cells.pop("answers", None), self.request.settings.answer_separator, place)
        file_name, location = self.photo(cells.pop("image", None), split)
        texts = {role: cell_text(cell) for role, cell in cells.items()}
        question = make_question(
            texts.get("question_id") or f"{split}_{len(self._records[split])}",
            texts.get("question") or "",
            answers,
            *(texts.get(role) for role in ("answer", "answer_type", "question_type")),
        )
        if location:
            self._photos.setdefault(split, {})[file_name] = location
        metadata = json.dumps(others, sort_keys=True) if others else None
        return Record(texts.get("image_id") or file_name, file_name, question._replace(metadata=metadata))

    def photo(self, cell: Any, split: str) -> tuple[str, Location | None]:
        """The name and place of a row's photo."""
        if isinstance(cell, dict | bytes):
            raise InputError(f"{self.data} has its images inside it. Read it with --source hf.")
        if not (path := cell_text(cell)):
            raise BadRecord("it has no image")
        path = unicodedata.normalize("NFC", path.replace("\\", "/"))
        name, location = posixpath.normpath(path), self._folder.find(path)
        # Through a link, a/../1.png need not be 1.png, and two photos must not share a name.
        is_ambiguous = path.count("../") > name.count("../") and self._folder.passes_a_link(path)
        return (path if is_ambiguous else name), location

    def digests(self) -> dict[str, str]:
        """Of the rows as they are understood, so that saving the file in another form changes nothing."""
        usable = {split: [r for r in self._records[split] if isinstance(r, Record)] for split in self.splits}
        return {f"{split} rows": digest(list(map(_digested, records))) for split, records in usable.items()}

    def photo_files(self, split: str) -> dict[str, Location]:
        return self._photos.get(split, {})

    def records(self, split: str) -> Iterable[Record | Skipped]:
        return self._records[split]


def _digested(record: Record) -> list[Any]:
    """The first release's questions had no choices or context, and its builds must find the same digest."""
    *first_fields, choices, context = record.question
    later_fields = [] if choices is None and context is None else [choices, context]
    return [record.image_id, record.file_name, [*first_fields, *later_fields]]
