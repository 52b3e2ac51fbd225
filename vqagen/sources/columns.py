"""Which column of a table plays which role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import count, takewhile
from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.core.metrics.posing import LETTERS
from vqagen.core.settings import ColumnSettings
from vqagen.core.text import name_words

SourceRow = Mapping[str, Any]
SWITCHED_OFF = "none"
_FIRST_COLUMNS = {
    "image": ["image", "image_path", "file_name"],
    "question": ["question"],
    "answer": ["answer", "multiple_choice_answer"],
    "answers": ["answers"],
    "question_id": ["question_id", "id"],
    "image_id": ["image_id"],
    "split": ["split"],
    "answer_type": ["answer_type"],
    "question_type": ["question_type"],
}
_LATER_COLUMNS = {
    "image": ["images", "image_1"],
    "answer": ["correct_choice_idx"],
    "choices": ["choices", "options"],
    "context": ["hint", "context"],
}
_LIKE_A_LABEL = re.compile(r"answers?|labels?|gt|gold|truth|groundtruth|correct|solution|target|ans")


def column_key(name: Any) -> str:
    """Equal for headers that differ in case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def looks_like_labels(name: Any) -> bool:
    words = name_words(str(name)) or [""]
    opens_like_one = words[0] in ("answer", "correct", "gt") and words[-1] not in ("type", "format")
    return opens_like_one or bool(_LIKE_A_LABEL.fullmatch(words[-1]))


class Layout(NamedTuple):
    """The columns of the rows that have one set of names."""

    roles: dict[str, Any]
    options: list[Any]
    """The columns A, B and so on."""
    more_images: list[Any]
    """Such as image_2."""

    def uses(self, name: Any) -> bool:
        return name in self.roles.values() or name in self.options or name in self.more_images


class Columns:
    def __init__(self, settings: ColumnSettings, preferred: Mapping[str, list[str]], as_first_release: bool) -> None:
        self._chosen: dict[str, str] = settings.model_dump(exclude_none=True)
        self._as_first_release = as_first_release
        tried = [_FIRST_COLUMNS] if as_first_release else [preferred, _FIRST_COLUMNS, _LATER_COLUMNS]
        self._usual: dict[str, list[str]] = {}
        for table in tried:
            for role, names in table.items():
                self._usual.setdefault(role, []).extend(names)
        for role in ("choices", "context"):
            if self._chosen.get(role) == SWITCHED_OFF:
                del self._chosen[role]
                self._usual.pop(role, None)
        if not self.reads_options:
            # Without its options, an index is no answer.
            self._usual["answer"] = [name for name in self._usual["answer"] if name not in _LATER_COLUMNS["answer"]]

    @property
    def reads_options(self) -> bool:
        return "choices" in self._usual

    def roles(self, names: Iterable[Any]) -> dict[str, Any]:
        """The column that plays each role, where there is one."""
        by_key = {column_key(name): name for name in names}
        claimed, roles = set(map(column_key, self._chosen.values())), {}
        for role, usual in self._usual.items():
            keys = [key for key in map(column_key, usual) if key not in claimed]
            if role in self._chosen:
                keys = [column_key(self._chosen[role])]
            if found := [by_key[key] for key in keys if key in by_key]:
                roles[role] = found[0]
        return roles

    def layout(self, names: Iterable[Any]) -> Layout:
        names = list(names)
        roles = self.roles(names)
        if self._as_first_release:
            return Layout(roles, [], [])
        spare = {column_key(name): name for name in names if name not in roles.values()}
        stem = column_key(roles.get("image", "image")).rstrip("0123456789")
        # They are numbered without gaps. A column such as image_64 is the same image at another size.
        numbered = (spare.get(f"{stem}{number}") for number in count(2))
        more_images = [name for name in (spare.get(f"{stem}1"), *takewhile(bool, numbered)) if name]
        return Layout(
            roles, _lettered(spare) if self.reads_options and "choices" not in self._chosen else [], more_images
        )

    def require(self, names: Iterable[Any], where: str) -> None:
        names = list(names)
        roles = self.roles(names)
        for role in {"image": "", "question": "", **self._chosen}:
            if role not in roles:
                listed = ", ".join(map(repr, names[:20]))
                raise InputError(
                    f"{where} has no column {self._chosen.get(role, role)!r}; it has {listed}. "
                    f"Name the right one with --set source.columns.{role}=NAME."
                )


def _lettered(columns: dict[str, Any]) -> list[Any]:
    """A, B and on; or option_a or option_1 and on. None stands for one that is absent, before the last."""
    letters, numbers = list(LETTERS.lower()), [str(number) for number in range(1, len(LETTERS) + 1)]
    stems = [("", letters), ("option", letters), ("choice", letters), ("option", numbers), ("choice", numbers)]
    for prefix, endings in stems:
        if endings is numbers and f"{prefix}0" in columns:
            endings = ["0", *numbers[:-1]]
        found = [columns.get(prefix + ending) for ending in endings]
        if found[0] is not None and found[1] is not None:
            # One absent letter is a gap in the options. After two, a column such as x is something else.
            end = next((at for at in range(len(found)) if found[at : at + 2] == [None, None]), len(found))
            return found[:end]
    return []
