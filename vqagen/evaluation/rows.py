"""The rows of a view, as arrays small enough for tens of millions. No image is read."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.metrics.posing import rotation_count
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.folder import split_of
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import integer_id

MISSING = -1
_QUESTION_COLUMNS = [
    "id",
    "image_id",
    "question",
    "choices",
    "answer",
    "answers",
    "answer_type",
    "question_type",
    "metadata",
]
_SHIFT_COLUMNS = ("image_shift", "image_family", "question_shift", "question_family", "severity")


def rotation_counts(choices: pa.ChunkedArray) -> np.ndarray:
    if choices.null_count == len(choices):
        return np.ones(len(choices), np.int8)
    return np.fromiter(map(rotation_count, choices.to_pylist()), np.int8, len(choices))


class Category(NamedTuple):
    codes: np.ndarray
    names: list[Any]

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Category":
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        codes = encoded.indices.to_numpy().astype(np.min_scalar_type(-len(encoded.dictionary) - 1))
        return cls(codes, encoded.dictionary.to_pylist())

    def equals(self, name: Any) -> np.ndarray:
        return self.codes == (self.names.index(name) if name in self.names else MISSING)

    def take(self, positions: np.ndarray) -> "Category":
        return Category(self.codes[positions], self.names)


class NewLabel(NamedTuple):
    answer: str
    answers: tuple[str, ...]
    choices: tuple[str, ...]


class ExamRows(NamedTuple):
    ids: pa.ChunkedArray
    question: np.ndarray
    """Positions in a table of questions."""
    new_label: np.ndarray
    """Positions in the reader's `new_labels`, or MISSING for a row that has its question's label."""
    risky: np.ndarray
    by: dict[str, Category]

    @classmethod
    def joined(cls, pieces: list["ExamRows"]) -> "ExamRows":
        """The pieces are from one `RowReader`, so their codes agree."""
        by = {
            column: Category(np.concatenate([piece.by[column].codes for piece in pieces]), category.names)
            for column, category in pieces[0].by.items()
        }
        return cls(
            ids=pa.chunked_array([chunk for piece in pieces for chunk in piece.ids.chunks], pa.large_string()),
            question=np.concatenate([piece.question for piece in pieces]),
            new_label=np.concatenate([piece.new_label for piece in pieces]),
            risky=np.concatenate([piece.risky for piece in pieces]),
            by=by,
        )

    @property
    def keeps_label(self) -> np.ndarray:
        return self.new_label == MISSING

    def where(self, kept: np.ndarray) -> "ExamRows":
        if kept.all():
            return self
        by = {column: category.take(kept) for column, category in self.by.items()}
        return ExamRows(self.ids.filter(kept), self.question[kept], self.new_label[kept], self.risky[kept], by)


class SplitRows(NamedTuple):
    rows: ExamRows
    exported_ids: np.ndarray
    is_wanted: np.ndarray
    """Whether the user's filter keeps the row."""


class RowReader:
    def __init__(self, corpus: Corpus, wanted: RowFilter) -> None:
        self._corpus, self._wanted = corpus, wanted
        self._names: dict[str, list[Any]] = defaultdict(list)
        self._part_numbers = {part: number for number, part in enumerate(corpus.planned_parts)}
        self._new_labels: dict[NewLabel, int] = {}
        self._spans: dict[str, slice] = {}
        tables, start = [], 0
        for part in corpus.parts:
            table = corpus.rows(part, "clean", _QUESTION_COLUMNS).select(_QUESTION_COLUMNS)
            tables.append(table.append_column("split", pa.repeat(split_of(part), len(table))))
            self._spans[part] = slice(start, start + len(table))
            start += len(table)
        self.questions = pa.concat_tables(tables)

    @property
    def new_labels(self) -> list[NewLabel]:
        """The distinct labels that shifts have given to the rows read so far."""
        return list(self._new_labels)

    def read(self, split: str, view: str) -> SplitRows:
        pieces = [self._read_part(part, view) for part in self._corpus.parts if split_of(part) == split]
        return SplitRows(
            rows=ExamRows.joined([piece.rows for piece in pieces]),
            exported_ids=np.concatenate([piece.exported_ids for piece in pieces]),
            is_wanted=np.concatenate([piece.is_wanted for piece in pieces]),
        )

    def _read_part(self, part: str, view: str) -> SplitRows:
        table, span = self._corpus.rows(part, view, ["id"]), self._spans[part]
        places = table["row"].to_numpy()
        rows = ExamRows(
            ids=table["id"].cast(pa.large_string()),
            question=span.start + pc.index_in(table["question_id"], self.questions["id"][span]).to_numpy(),
            new_label=self._number_new_labels(part, view, table),
            risky=pc.is_valid(table["answer_risk"]).to_numpy(),
            by={column: self._coded(column, table[column]) for column in _SHIFT_COLUMNS},
        )
        is_wanted = np.isin(places, self._wanted.for_view(view).apply(table)["row"].to_numpy())
        return SplitRows(
            rows, integer_id(view, self._part_numbers[part], self._corpus.places(part, view, table)), is_wanted
        )

    def _number_new_labels(self, part: str, view: str, table: pa.Table) -> np.ndarray:
        relabelled = np.flatnonzero(pc.is_valid(table["relabelled_by"]).to_numpy())
        if not len(relabelled):
            return np.full(len(table), MISSING, np.int8)  # The usual case, in a quarter of the memory.
        numbers = np.full(len(table), MISSING, np.int32)
        labels = self._corpus.rows(part, view, NewLabel._fields).select(NewLabel._fields).take(relabelled)
        for at, row in zip(relabelled, labels.to_pylist(), strict=True):
            label = NewLabel(row["answer"], tuple(row["answers"]), tuple(row["choices"] or ()))
            numbers[at] = self._new_labels.setdefault(label, len(self._new_labels))
        return numbers

    def _coded(self, column: str, cells: pa.ChunkedArray) -> Category:
        own, names = Category.of(cells), self._names[column]
        names += [name for name in own.names if name not in names]
        return Category(np.array([names.index(name) for name in own.names], np.int16)[own.codes], names)
