"""Reading a file of predictions: ours, VLMEvalKit's, or the official result files of VQA, GQA and VizWiz."""

import json
import math
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from vqagen.core.errors import InputError
from vqagen.core.json_files import json_records, number_text
from vqagen.core.metrics.posing import LETTERS
from vqagen.core.metrics.replies import read_reply
from vqagen.dataset.manifest import BUILD_KEY
from vqagen.dataset.schema import VIEWS, integer_id
from vqagen.evaluation.keys import VIZWIZ_ID_KEY, KeyChoice, Layout, is_like_a_prediction, layout_of, two_keys
from vqagen.evaluation.kit_results import from_kit, is_from_kit, is_sheet, sheet_records

EXPORTED_ID = r"[1-4][0-9]{15}"
_CHUNK = 500_000
_NO_CHOICE = KeyChoice()


class Replies(NamedTuple):
    """What a file's lines say, with most repeats left out. Arrow holds them, since there may be tens of millions."""

    texts: pa.Array
    errors: pa.Array
    """Why there is no answer, or null."""
    cut: np.ndarray

    def text(self, position: int) -> str:
        return self.texts[int(position)].as_py()

    @property
    def failed(self) -> np.ndarray:
        return self.errors.is_valid().to_numpy(zero_copy_only=False)


class Given(NamedTuple):
    """The predictions for one view."""

    ids: pa.ChunkedArray
    replies: np.ndarray
    """Positions in the file's `Replies`."""
    rotations: np.ndarray

    def where(self, kept: np.ndarray) -> "Given":
        return Given(self.ids.filter(kept), self.replies[kept], self.rotations[kept])


@dataclass
class Predictions:
    path: Path
    name: str
    views: dict[str, Given]
    replies: Replies
    splits: set[str]
    """Those that its lines name."""
    names_views: bool
    unexplained_keys: list[str]
    """Beside `answer`, these hold other text, which could be the real prediction."""
    builds: set[str]
    """The signatures of those that its lines say they were exported from."""


class _Fraction(str):
    """A JSON number with a point, as it was written."""


def _strings(texts: Any) -> pa.Array:
    try:
        return pa.array(texts, pa.large_string())
    except UnicodeEncodeError:  # JSON can carry half of a surrogate pair.
        return pa.array([text and text.encode(errors="replace").decode() for text in texts], pa.large_string())


def _as_text(value: Any) -> str | None:
    """None for a list or an object."""
    if type(value) is str:
        return value
    if isinstance(value, _Fraction | Decimal):
        return number_text(str(value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return None if isinstance(value, list | dict) else json.dumps(value)


def _is_yes_or_no(answer: str) -> bool:
    return answer.lower() in ("yes", "no", "true", "false")


def _could_be_another_answer(key: str, value: Any, answer: str) -> bool:
    if isinstance(value, dict):
        return any(map(is_like_a_prediction, value))
    if isinstance(value, bool):
        return _is_yes_or_no(answer)
    if isinstance(value, int):
        return answer.isdecimal() and str(value) != answer
    if type(value) is str and key != "metadata":
        # In what predict writes, `raw` is the reply that the answer was taken from.
        return bool(answer) and read_reply(value).text != answer
    return isinstance(value, list)


def _rotation(value: Any) -> int:
    text = _as_text(value) or "0"
    if not text.isdecimal() or int(text) >= len(LETTERS):
        raise ValueError(f"its rotation is {value!r}, not a whole number from 0 to {len(LETTERS) - 1}")
    return int(text)


class _Column:
    def __init__(self) -> None:
        self.chunks: list[pa.Array] = []
        self.ids: list[str] = []
        self.replies = array("i")
        self.rotations = array("b")

    def pack(self) -> None:
        self.chunks.append(_strings(self.ids))
        self.ids = []


class _Reader:
    def __init__(
        self, choice: KeyChoice, default_view: str, is_question_id: Callable[[str], bool], reads_rotations: bool
    ) -> None:
        self._reads_rotations = reads_rotations
        self._choice, self._default_view, self._is_question_id = choice, default_view, is_question_id
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._columns = {view: _Column() for view in VIEWS}
        self._recent: dict[tuple[str, str | None, bool], int] = {}
        self._packed: list[Replies] = []
        self._packed_count = 0
        self._splits: set[str] = set()
        self._builds: set[str] = set()
        self._unexplained: dict[str, None] = {}

    def add(self, record: Any) -> None:
        if not isinstance(record, dict):
            raise ValueError(
                'it is not a JSON object. A prediction is like {"id": "1", "view": "joint", "answer": "red"}'
            )
        layout = self._layouts.get(tuple(record)) or self._new_layout(tuple(record))
        row_id = self._id(record, layout)
        view = record.get("view") or self._exported_view(row_id) or self._default_view
        if view not in VIEWS:
            raise ValueError(f"its view is {view!r}, not one of {', '.join(VIEWS)}")
        if type(record.get("split")) is str:
            self._splits.add(record["split"])
        if type(record.get(BUILD_KEY)) is str:
            self._builds.add(record[BUILD_KEY])
        column = self._columns[view]
        column.rotations.append(_rotation(record["rotation"]) if "rotation" in record and self._reads_rotations else 0)
        column.ids.append(row_id)
        column.replies.append(
            self._recent.setdefault(self._reply(record, layout), self._packed_count + len(self._recent))
        )
        if len(column.ids) == _CHUNK:
            column.pack()
        if len(self._recent) == _CHUNK:
            self._pack_replies()

    def _new_layout(self, keys: tuple[str, ...]) -> Layout:
        layout = layout_of(keys, self._choice)
        first = next(iter(self._layouts.values()), layout)
        mine, usual = ({each.answer_key, *each.rival_answers} for each in (layout, first))
        if mine != usual:
            # A line that lacks one of two possible keys cannot show that they agree.
            raise two_keys("answer", *sorted(mine | usual)[:2])
        self._layouts[keys] = layout
        return layout

    def _id(self, record: dict[str, Any], layout: Layout) -> str:
        row_id = _as_text(record[layout.id_key])
        if not row_id:
            raise ValueError(f"its {layout.id_key} is neither text nor a number")
        for key in layout.rival_ids:
            if _as_text(record[key]) != row_id:
                raise two_keys("id", layout.id_key, key)
        for key in layout.other_numberings:
            if (other := _as_text(record[key])) and other != row_id and self._is_question_id(other):
                raise two_keys("id", layout.id_key, key)
        if layout.id_key == VIZWIZ_ID_KEY and (not self._choice.id or not self._is_question_id(row_id)):
            return PurePosixPath(row_id).stem
        if layout.id_key == "question_id" and (edit := re.fullmatch(r"\d{12}_(\d{12})", str(record.get("image_id")))):
            return f"{row_id}_{int(edit[1])}"
        return row_id

    def _exported_view(self, row_id: str) -> str | None:
        """The view that an id of the `vqa` export belongs to."""
        if len(row_id) != 16 or not re.fullmatch(EXPORTED_ID, row_id) or self._is_question_id(row_id):
            return None
        return next(view for view in VIEWS if 0 <= int(row_id) - integer_id(view, 0, 0) < 10**15)

    def _reply(self, record: dict[str, Any], layout: Layout) -> tuple[str, str | None, bool]:
        if layout.answer_key not in record:
            return "", f"its line has no {layout.answer_key}", False
        text = _as_text(record[layout.answer_key])
        if text is None:
            raise ValueError(f"its {layout.answer_key} is a list or an object, not text")
        for key in layout.rival_answers:
            if _as_text(record[key]) != text and (type(record[key]) is not bool or _is_yes_or_no(text)):
                raise two_keys("answer", layout.answer_key, key)
        for key in layout.unknown:
            if layout.answer_key == "answer" and _could_be_another_answer(key, record[key], text):
                self._unexplained[key] = None
        error = None if text else record.get("error")
        return text, str(error) if error else None, record.get("cut") is True

    def _pack_replies(self) -> None:
        texts, errors, cut = zip(*self._recent, strict=True)
        self._packed.append(Replies(_strings(texts), _strings(errors), np.array(cut)))
        self._packed_count += len(self._recent)
        self._recent = {}

    def finish(self, path: Path) -> Predictions:
        if not self._layouts:
            raise InputError(f"{path} has no predictions.")
        if self._choice.answer and not any(self._choice.answer in keys for keys in self._layouts):
            keys = ", ".join(map(repr, next(iter(self._layouts))))
            raise InputError(f"No line of {path} has {self._choice.answer!r}. Give --answer-key one of: {keys}.")
        if self._recent:
            self._pack_replies()
        texts, errors, cut = zip(*self._packed, strict=True)
        replies = Replies(pa.concat_arrays(texts), pa.concat_arrays(errors), np.concatenate(cut))
        views = {}
        for view, column in self._columns.items():
            if column.replies:
                column.pack()
                views[view] = Given(
                    pa.chunked_array(column.chunks),
                    np.frombuffer(column.replies, np.intc),
                    np.frombuffer(column.rotations, np.int8),
                )
        names_views = any("view" in keys for keys in self._layouts)
        return Predictions(
            path, path.stem, views, replies, self._splits, names_views, list(self._unexplained), self._builds
        )


def read_predictions(
    path: Path,
    choice: KeyChoice = _NO_CHOICE,
    default_view: str = "clean",
    is_question_id: Callable[[str], bool] = lambda _: False,
    reads_rotations: bool = True,
) -> Predictions:
    """Where no question has options, a key called `rotation` is the user's own."""
    reader = _Reader(choice, default_view, is_question_id, reads_rotations)
    for place, record in sheet_records(path) if is_sheet(path) else json_records(path, parse_float=_Fraction):
        try:
            reader.add(from_kit(record, choice) if is_from_kit(record) else record)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}.") from error
    return reader.finish(path)
