"""The list of what a dataset's builder has taken out of it, and the rows that each entry takes."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, get_args

from pydantic import BaseModel, ValidationError, model_validator

from vqagen.core.errors import InputError
from vqagen.core.records import NONE
from vqagen.core.storage import Folder, json_lines
from vqagen.dataset.folder import EXCLUSIONS, UNDONE
from vqagen.dataset.schema import MADE_FROM_KEY, Row

Kind = Literal["row", "image", "rewrite", "question", "photo"]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Rows are described, and not named, since a build with more shifts numbers them anew.
DESCRIBED_BY: dict[Kind, tuple[str, ...]] = {
    "row": ("question_id", "image_shift", "severity", "question_shift"),
    "image": ("question_id", "image_shift", "severity"),
    "rewrite": ("source_question", "question"),
    "question": ("question_id",),
    "photo": ("image_id", "split"),
}
SHIFT_OF: dict[Kind, str] = {"image": "image_shift", "rewrite": "question_shift"}


class Exclusion(BaseModel):
    id: str
    """As the user gave it."""
    kind: Kind
    reason: str
    where: dict[str, str | int | None]
    """The cells of the rows that it takes."""

    @model_validator(mode="after")
    def _fits_its_kind(self) -> "Exclusion":
        if self.where.keys() | {"split"} != {*DESCRIBED_BY[self.kind], "split"}:
            raise ValueError("it describes another kind")
        return self

    @property
    def key(self) -> str:
        return json.dumps(self.where, sort_keys=True)


def read_exclusions(folder: Folder) -> list[Exclusion]:
    if not folder.exists(EXCLUSIONS):
        return []
    try:
        return [Exclusion.model_validate_json(line) for line in folder.read(EXCLUSIONS).splitlines() if line]
    except ValidationError:
        raise InputError(
            f"{folder.url}/{EXCLUSIONS} is not as vqagen wrote it. Restore it, or move it out of the folder and "
            "give it to vqagen exclude."
        ) from None


def keep_undone(folder: Folder, exclusions: list[Exclusion]) -> None:
    """Someone wrote these reasons, and may want them back."""
    if exclusions:
        earlier = folder.read(UNDONE) if folder.exists(UNDONE) else b""
        folder.write(UNDONE, earlier + json_lines(each.model_dump() for each in exclusions))


def write_exclusions(folder: Folder, exclusions: Iterable[Exclusion]) -> None:
    folder.write(EXCLUSIONS, json_lines(each.model_dump() for each in exclusions))


class Matcher:
    def __init__(self, exclusions: Iterable[Exclusion]) -> None:
        self._by_columns: dict[tuple[str, ...], dict[tuple[Any, ...], Exclusion]] = defaultdict(dict)
        for each in exclusions:
            self._by_columns[tuple(each.where)].setdefault(tuple(each.where.values()), each)

    def taking(self, row: Row, split: str) -> Exclusion | None:
        return next(self._all_taking(row | {"split": split}), None)

    def _all_taking(self, row: Row) -> Iterator[Exclusion]:
        for columns, by_cells in self._by_columns.items():
            if found := by_cells.get(tuple(row[column] for column in columns)):
                yield found
        # A logic row's label rests on that of each question behind it.
        if row["relabelled_by"] == "question" and (questions := self._by_columns.get(("question_id",))):
            behind = json.loads(row["metadata"] or "{}").get(MADE_FROM_KEY, ())
            yield from (questions[each,] for each in behind if (each,) in questions)


def for_other_pairings(exclusions: list[Exclusion], rewrite_of: dict[tuple[Any, Any], Row]) -> list[Exclusion]:
    """Under more shifts, a row's image and rewrite meet others. Either may have been at fault, so both stay out.

    `rewrite_of` has a row for each question and question shift.
    """
    widened = []
    for each in exclusions:
        if each.kind != "row":
            widened.append(each)
            continue
        row = rewrite_of.get((each.where["question_id"], each.where["question_shift"]), {}) | each.where
        sides: list[Kind] = [
            kind for kind, side in SHIFT_OF.items() if row[side] != NONE and set(DESCRIBED_BY[kind]) <= row.keys()
        ]
        for kind in sides or ["question"]:
            where = {column: row[column] for column in DESCRIBED_BY[kind]}
            widened.append(Exclusion(id=each.id, kind=kind, reason=each.reason, where=where))
    return widened
