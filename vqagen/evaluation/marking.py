"""Joining predictions to their rows, and marking each. No image is read."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.accuracy import AnswerKey, Mode, answer_key, normalized
from vqagen.corpus import Built, Corpus, of_questions
from vqagen.errors import InputError
from vqagen.evaluation.predictions import Predictions
from vqagen.shards.dataset import split_of
from vqagen.shards.schema import VIEWS, integer_id

MISSING = -1
_LABELS = ["image_id", "question", "answer", "answers", "answer_type", "question_type", "metadata"]
_CATEGORIES = ("image_shift", "image_family", "question_shift", "question_family", "severity")
_EXAMPLES = 5


class Category(NamedTuple):
    codes: np.ndarray
    names: list[Any]

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Category":
        encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
        return cls(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())

    def equals(self, name: Any) -> np.ndarray:
        return self.codes == (self.names.index(name) if name in self.names else MISSING)

    def take(self, positions: np.ndarray) -> "Category":
        return Category(self.codes[positions], self.names)


class Rows(NamedTuple):
    """The labelled rows of one view."""

    ids: pa.ChunkedArray
    integer_ids: np.ndarray
    question: np.ndarray
    """Positions in `Exam.questions`."""
    risky: np.ndarray
    by: dict[str, Category]


class Marks(NamedTuple):
    answer: np.ndarray
    """Positions in the predictions' texts, or MISSING."""
    score: np.ndarray


def _view_rows(corpus: Corpus, parts: list[str], view: str, questions: Collection[str] | None) -> pa.Table:
    order = list(corpus.manifest["planned_shards"]) if isinstance(corpus, Built) else corpus.parts
    numbers, tables = {part: number for number, part in enumerate(order)}, []
    columns = ["id", *(_LABELS if view == "clean" else [])]
    for part in parts:
        table = of_questions(corpus.rows(part, view, columns), questions)
        cells = {name: table[name] for name in [*columns, "question_id", *_CATEGORIES]}
        cells["risky"] = pc.is_valid(table["answer_risk"])
        cells["integer_id"] = integer_id(view, numbers[part], table["row"].to_numpy())
        tables.append(pa.table(cells))
    return pa.concat_tables(tables)


def _positions(predictions: Predictions, view: str, ids: pa.ChunkedArray, integers: np.ndarray) -> np.ndarray:
    """For each of the view's predictions, the row that it is for, or MISSING."""
    given = predictions.ids.filter(predictions.views == VIEWS.index(view))
    found = pc.index_in(given, ids)
    if found.null_count:
        found = pc.coalesce(found, pc.index_in(given, pa.array(integers).cast(pa.string())))
    return found.fill_null(MISSING).to_numpy()


class Exam:
    """The rows that predictions are judged on: all those of each split that any prediction is for."""

    def __init__(self, corpus: Corpus, files: list[Predictions], only_answered: bool = False) -> None:
        self.corpus = corpus
        asked = {VIEWS[view] for predictions in files for view in np.unique(predictions.views)}
        self.views = [view for view in corpus.views if view in asked]
        sampled, tables = self._declared_sample(files), {}
        for split in corpus.splits:
            parts = [part for part in corpus.parts if split_of(part) == split]
            found = {view: _view_rows(corpus, parts, view, sampled) for view in {"clean", *self.views}}
            answered = {view: self._answered(files, view, found[view]) for view in self.views}
            if any(flags.any() for flags in answered.values()):
                if only_answered:
                    lacking = pa.chunked_array(
                        [found[v]["question_id"].filter(~answered[v]).combine_chunks() for v in self.views]
                    )
                    found = {v: t.filter(pc.invert(pc.is_in(t["question_id"], lacking))) for v, t in found.items()}
                tables[split] = found
        self.splits = list(tables)
        if not tables:
            example = f"{files[0].ids[0].as_py()!r}, in the {VIEWS[files[0].views[0]]} view"
            raise InputError(f"No prediction is for a row of {corpus.name}. The first is for {example}.")
        self._all = {view: pa.concat_tables(t[view] for t in tables.values()) for view in {"clean", *self.views}}
        self.questions = self._all["clean"].filter(pc.is_valid(self._all["clean"]["answers"]))
        self.unlabelled = len(self._all["clean"]) - len(self.questions)
        if not len(self.questions):
            cause = (
                "has a prediction for each of its rows" if only_answered and not self.unlabelled else "has an answer"
            )
            raise InputError(f"No question of {', '.join(self.splits)} {cause}, so there is nothing to score.")
        self.photo = Category.of(self.questions["image_id"]).codes
        self.rows = {view: self._labelled(self._all[view]) for view in self.views}
        self._unscored = {
            view: table.filter(pc.invert(pc.is_in(table["question_id"], self.questions["id"])))["id"]
            for view, table in self._all.items()
        }
        del self._all

    def _declared_sample(self, files: list[Predictions]) -> frozenset[str] | None:
        for predictions in files:
            signatures = {predictions.notes.get("dataset"), self.corpus.signature} - {None}
            if len(signatures) > 1 and (predictions.views != VIEWS.index("clean")).any():
                raise InputError(f"{predictions.name} was predicted on another build, whose ids name other rows.")
        samples = {
            json.dumps([p.notes["sample"], p.notes["seed"], p.notes["splits"]]) for p in files if p.notes.get("sample")
        }
        self.sample = None
        if not samples:
            return None
        if len(samples) > 1:
            raise InputError("The predictions are for different samples. Make them with the same --sample and --seed.")
        self.sample, seed, splits = json.loads(samples.pop())
        if not set(splits) <= set(self.corpus.splits):
            raise InputError(f"The sample was drawn from {' and '.join(splits)} together. Leave out --split.")
        return self.corpus.sampled_questions(self.sample, seed, splits)

    @staticmethod
    def _answered(files: list[Predictions], view: str, table: pa.Table) -> np.ndarray:
        """Which rows have a prediction in each file that has the view."""
        flags = np.ones(len(table), bool)
        for predictions in files:
            if len(found := _positions(predictions, view, table["id"], table["integer_id"].to_numpy())):
                flags &= np.bincount(found[found != MISSING], minlength=len(table)) > 0
        return flags

    def _labelled(self, table: pa.Table) -> Rows:
        question = pc.index_in(table["question_id"], self.questions["id"])
        table = table.filter(pc.is_valid(question)) if question.null_count else table
        positions = question.drop_null().to_numpy()
        by = {name: Category.of(table[name]) for name in _CATEGORIES}
        by |= {name: Category.of(self.questions[name]).take(positions) for name in ("answer_type", "question_type")}
        return Rows(table["id"], table["integer_id"].to_numpy(), positions, table["risky"].to_numpy(), by)

    @cached_property
    def metadata(self) -> list[dict[str, Any]]:
        return [json.loads(text or "{}") for text in self.questions["metadata"].to_pylist()]

    def keys(self, mode: Mode) -> list[AnswerKey]:
        if self.corpus.source_name.startswith("vqa_lol"):
            return [AnswerKey(notes["scores"], None if mode == "official" else mode) for notes in self.metadata]
        batches = self.questions.select(["answers", "answer"]).to_batches(10_000)
        return [answer_key(row["answers"], mode, row["answer"]) for batch in batches for row in batch.to_pylist()]

    def match(self, predictions: Predictions) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Each view's answers, row by row, and what was wrong with the file. Conflicting answers count as none."""
        answers, faults = (
            {},
            {kind: {"count": 0, "ids": []} for kind in ("missing", "duplicate", "conflicting", "unknown")},
        )

        def note(kind: str, view: str, ids: pa.ChunkedArray) -> None:
            fault: dict[str, Any] = faults[kind]
            fault["count"] += len(ids)
            fault["ids"] = [*fault["ids"], *(f"{view} {each}" for each in ids[:_EXAMPLES].to_pylist())][:_EXAMPLES]

        for view in (VIEWS[number] for number in np.unique(predictions.views)):
            mine = predictions.views == VIEWS.index(view)
            ids, given = predictions.ids.filter(mine), predictions.answers[mine]
            if view not in self.rows:
                note("unknown", view, ids)
                continue
            rows = self.rows[view]
            found = _positions(predictions, view, rows.ids, rows.integer_ids)
            strays = ids.filter(found == MISSING)
            note("unknown", view, strays.filter(pc.invert(pc.is_in(strays, self._unscored[view]))))
            given, found = given[found != MISSING], found[found != MISSING]
            answer, counts = np.full(len(rows.ids), MISSING, np.int32), np.bincount(found, minlength=len(rows.ids))
            answer[found] = given
            conflicts = np.unique(found[answer[found] != given])
            answer[conflicts] = MISSING
            note("missing", view, rows.ids.filter(counts == 0))
            note("duplicate", view, rows.ids.filter(counts > 1))
            note("conflicting", view, rows.ids.take(conflicts))
            answers[view] = answer
        return answers, faults


@dataclass
class Paper:
    """One file of predictions, marked."""

    name: str
    texts: list[str]
    marks: dict[str, Marks]
    faults: dict[str, Any]

    @cached_property
    def meanings(self) -> np.ndarray:
        """Equal for texts that normalise alike. MISSING indexes the last entry, which equals no other."""
        numbers: dict[str, int] = {}
        return np.array([*(numbers.setdefault(normalized(text), len(numbers)) for text in self.texts), MISSING])

    @cached_property
    def words(self) -> np.ndarray:
        return np.array([len(text.split()) for text in self.texts], np.float32)


def mark(exam: Exam, predictions: Predictions, keys: list[AnswerKey]) -> Paper:
    answers, faults = exam.match(predictions)
    marks = {
        view: Marks(answer, scores(exam, view, answer, predictions.texts, keys)) for view, answer in answers.items()
    }
    return Paper(predictions.name, predictions.texts, marks, faults)


def scores(exam: Exam, view: str, answer: np.ndarray, texts: list[str], keys: list[AnswerKey]) -> np.ndarray:
    width = len(texts) + 1
    pairs, inverse = np.unique(exam.rows[view].question.astype(np.int64) * width + answer + 1, return_inverse=True)
    distinct = (divmod(pair, width) for chunk in np.array_split(pairs, 100) for pair in chunk.tolist())
    earned = (keys[question].score(texts[text - 1]) if text else 0.0 for question, text in distinct)
    return np.fromiter(earned, np.float64, len(pairs))[inverse]
