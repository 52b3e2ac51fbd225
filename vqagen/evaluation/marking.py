"""Marking each row of a file of predictions."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vqagen.core.accuracy import AnswerKey
from vqagen.evaluation.exam import Exam, Script
from vqagen.evaluation.predictions import Replies
from vqagen.evaluation.rows import MISSING
from vqagen.evaluation.texts import meanings_of, words_of

_CHUNK = 100_000


class Marks(NamedTuple):
    answer: np.ndarray
    """Positions in the file's replies. MISSING if there is no prediction, or it records a failure."""
    score: np.ndarray


@dataclass
class Paper:
    """One file of predictions, marked."""

    name: str
    replies: Replies
    marks: dict[str, Marks]

    @cached_property
    def meanings(self) -> np.ndarray:
        """For each reply. MISSING indexes a last entry, which equals no other."""
        return np.append(meanings_of(self.replies.texts), MISSING)

    @cached_property
    def words(self) -> np.ndarray:
        return words_of(self.replies.texts)


def mark(exam: Exam, script: Script, keys: list[AnswerKey]) -> Paper:
    marks = {}
    for view, sheet in script.sheets.items():
        answer = np.where(script.replies.failed[sheet.reply], np.int32(MISSING), sheet.reply)
        marks[view] = Marks(answer, scores(exam.labels_of(view), answer, script.replies.texts, keys))
    return Paper(script.name, script.replies, marks)


def _credit(key: AnswerKey, text: str) -> float:
    """A table's accents are composed as it is read, and macOS writes them apart."""
    return key.score(text) or (0.0 if text.isascii() else key.score(unicodedata.normalize("NFC", text)))


def scores(label: np.ndarray, answer: np.ndarray, texts: pa.Array, keys: list[AnswerKey]) -> np.ndarray:
    """A question's rows lie together and often share a label and an answer, so each pair is marked once a chunk."""
    earned = np.zeros(len(answer))
    for start in range(0, len(answer), _CHUNK):
        at = start + np.flatnonzero(answer[start : start + _CHUNK] != MISSING)
        pairs, inverse = np.unique(label[at].astype(np.int64) * len(texts) + answer[at], return_inverse=True)
        labels, replies = np.divmod(pairs, len(texts))
        distinct = zip(labels.tolist(), texts.take(replies).to_pylist(), strict=True)
        earned[at] = np.array([_credit(keys[number], text) for number, text in distinct])[inverse]
    return earned
