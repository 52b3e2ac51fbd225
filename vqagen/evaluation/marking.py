"""Marking each row of a file of predictions."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vqagen.core.metrics.keys import OPEN, Key, Mark, Metric
from vqagen.evaluation.exam import Exam, Script
from vqagen.evaluation.predictions import Replies
from vqagen.evaluation.rows import MISSING
from vqagen.evaluation.texts import meanings_of, words_of

_CHUNK = 100_000


class Marks(NamedTuple):
    answer: np.ndarray
    """Positions in the file's replies. MISSING if there is no prediction, or it records a failure."""
    score: np.ndarray
    option: np.ndarray
    """As in a `Mark`."""


class Rotation(NamedTuple):
    marks: Marks
    is_asked: np.ndarray
    """False for a row whose question has fewer rotations."""


@dataclass
class Paper:
    """One file of predictions, marked."""

    name: str
    replies: Replies
    metric: Metric
    rotations: dict[str, list[Rotation]]
    """By view. Unless the file is circular, there is one."""

    @cached_property
    def marks(self) -> dict[str, Marks]:
        """For each row, those of its first rotation that is wrong, since it is right only if all are."""
        return {view: _deciding(rotations) for view, rotations in self.rotations.items()}

    @cached_property
    def meanings(self) -> np.ndarray:
        """For each reply. MISSING indexes a last entry, which equals no other."""
        return np.append(meanings_of(self.replies.texts, self.metric), MISSING)

    @cached_property
    def words(self) -> np.ndarray:
        return words_of(self.replies.texts)

    def flips(self, view: str, at: np.ndarray, question: np.ndarray) -> np.ndarray:
        """Whether these rows' answers differ from their questions' clean ones, in any rotation."""
        flipped = np.zeros(len(at), bool)
        for shifted, clean in zip(self.rotations[view], self.rotations["clean"], strict=True):
            differs = self._said(shifted.marks, at) != self._said(clean.marks, question)
            flipped |= shifted.is_asked[at] & (differs | (shifted.marks.answer[at] == MISSING))
        return flipped

    def _said(self, marks: Marks, at: np.ndarray) -> np.ndarray:
        """Equal for "B" and "B. red"."""
        option = marks.option[at]
        return np.where(option >= 0, option + 1, self.meanings[marks.answer[at]])


def _deciding(rotations: list[Rotation]) -> Marks:
    deciding = rotations[0].marks
    for marks, is_asked in rotations[1:]:
        is_worse = is_asked & (marks.score < deciding.score)
        deciding = Marks(*(np.where(is_worse, new, old) for new, old in zip(marks, deciding, strict=True)))
    return deciding


def mark(exam: Exam, script: Script, keys: list[Key]) -> Paper:
    rotations: dict[str, list[Rotation]] = {view: [] for view in script.sheets}
    for view, sheets in script.sheets.items():
        counts = exam.rotation_counts[exam.rows[view].question]
        for rotation, sheet in enumerate(sheets):
            answer = np.where(script.replies.failed[sheet.reply], np.int32(MISSING), sheet.reply)
            marks = _marked(exam.labels_of(view), answer, script.replies.texts, keys, rotation)
            rotations[view].append(Rotation(marks, rotation < counts))
    return Paper(script.name, script.replies, exam.scoring.metric, rotations)


def _best_mark(key: Key, text: str, rotation: int) -> Mark:
    """A table's accents are composed as it is read, and macOS writes them apart."""
    as_given = key.mark(text, rotation)
    if as_given.score == 1 or text.isascii():
        return as_given
    return max(as_given, key.mark(unicodedata.normalize("NFC", text), rotation))


def _marked(label: np.ndarray, answer: np.ndarray, texts: pa.Array, keys: list[Key], rotation: int) -> Marks:
    """A question's rows lie together and often share a label and an answer, so each pair is marked once a chunk."""
    marks = Marks(answer, np.zeros(len(answer)), np.full(len(answer), OPEN, np.int8))
    for start in range(0, len(answer), _CHUNK):
        at = start + np.flatnonzero(answer[start : start + _CHUNK] != MISSING)
        pairs, inverse = np.unique(label[at].astype(np.int64) * len(texts) + answer[at], return_inverse=True)
        labels, replies = np.divmod(pairs, len(texts))
        distinct = zip(labels.tolist(), texts.take(replies).to_pylist(), strict=True)
        earned = [_best_mark(keys[number], text, rotation) for number, text in distinct]
        marks.score[at] = np.array([each.score for each in earned])[inverse]
        marks.option[at] = np.array([each.option for each in earned])[inverse]
    return marks
