"""Why rows scored 0, where the cause is something other than a wrong answer."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.errors import InputError
from vqagen.core.metrics.accuracy import normalized
from vqagen.core.metrics.keys import OPEN, UNREADABLE
from vqagen.evaluation.exam import EXAMPLES, Exam, Script
from vqagen.evaluation.marking import Marks, Paper
from vqagen.evaluation.matching import Sheet
from vqagen.evaluation.report import AnswerFault, FileFault
from vqagen.evaluation.rows import MISSING
from vqagen.evaluation.texts import in_python, meanings_of, words_of

_FILE_FAULTS = {
    "missing": "rows have no prediction, and score 0",
    "duplicate": "rows have more than one prediction",
    "conflicting": "rows have predictions that disagree, and score 0",
    "unknown": "predictions are for no row that is scored, and are ignored",
}
ANSWER_FAULTS = {
    "unanswered": "rows are unanswered, and score 0",
    "cut": "replies were cut at predict's --max-tokens",
    "empty": "answers are empty",
    "unreadable": "replies choose no single option (or for pope, say neither yes nor no), and score 0",
    "echoed": "answers repeat the question, and score 0",
    "wordy": "answers are wordy, and score 0, since only the bare answer counts (see predict's --instruction)",
    "number_format": "answers are the label's number written in another way, and score 0 (pandas writes 2 as 2.0)",
}
# A few long answers are just wrong ones.
WORDY_SHARE_WORTH_A_WARNING = 0.05
_SHARE_THAT_LOOKS_LIKE_LABELS = 0.95


@dataclass
class _Fault:
    count: int = 0
    ids: list[str] = field(default_factory=list)
    example: str | None = None


def _numbers(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    is_number = pc.match_substring_regex(texts, r"^-?[0-9]{1,15}(\.[0-9]{1,15})?$")
    return np.asarray(pc.if_else(is_number, texts, pa.scalar("nan", texts.type)).cast(pa.float64()))


class Diagnosis:
    def __init__(self, exam: Exam, script: Script, paper: Paper) -> None:
        self._exam, self._script, self._paper = exam, script, paper
        self._labels = exam.top_answers
        self._label_of = {view: exam.labels_of(view) for view in script.sheets}
        self._label_words, self._label_numbers = words_of(self._labels), _numbers(self._labels)
        self._faults = {kind: _Fault() for kind in (*_FILE_FAULTS, *ANSWER_FAULTS)}
        self._faults["unknown"] = _Fault(script.unknown_count, script.unknown_ids[:EXAMPLES])
        self.counts_by_view: dict[str, dict[str, int]] = {}
        for view in script.sheets:
            self._refuse_labels_as_answers(view)
            self.counts_by_view[view] = self._count(view)

    @property
    def file_faults(self) -> dict[str, FileFault]:
        return {kind: {"count": self._faults[kind].count, "ids": self._faults[kind].ids} for kind in _FILE_FAULTS}

    @property
    def answer_faults(self) -> dict[str, AnswerFault]:
        faults = {kind: self._faults[kind] for kind in ANSWER_FAULTS}
        return {
            kind: AnswerFault(count=each.count, ids=each.ids, example=each.example) for kind, each in faults.items()
        }

    def warnings(self) -> Iterator[str]:
        yield from self._script.warnings
        # Answers that are all right cannot be for the wrong questions.
        if self._script.doubt and not all(marks.score.all() for marks in self._paper.marks.values()):
            yield f"{self._script.doubt}. The score is right only if the rows and their order are as they were then"
        for kind, words in _FILE_FAULTS.items():
            if (fault := self._faults[kind]).count:
                yield f"{fault.count:,} {words}: {', '.join(fault.ids)}{' ...' * (fault.count > len(fault.ids))}"
        if self._faults["missing"].count and (flags := self._filters_that_fit()):
            yield (
                "whole groups of rows have no prediction. For an unfinished run, use --only-answered. "
                f"If they were left out on purpose, add {flags}"
            )
        rows = sum(len(marks.score) for marks in self._paper.marks.values())
        for kind, words in ANSWER_FAULTS.items():
            fault = self._faults[kind]
            if fault.count and (kind != "wordy" or fault.count >= WORDY_SHARE_WORTH_A_WARNING * rows):
                yield f"{fault.count:,} of {rows:,} {words}. The first is {fault.ids[0]}: {fault.example}"
        if not any(self._faults[kind].count for kind in ANSWER_FAULTS):
            yield from self._no_answer_is_right()

    def _count(self, view: str) -> dict[str, int]:
        """A row counts once for a kind of fault, however many of its rotations have it."""
        counted: dict[str, np.ndarray] = {}
        for sheet, (marks, is_asked) in zip(self._script.sheets[view], self._paper.rotations[view], strict=True):
            for kind, flags in self._flags(view, sheet, marks):
                new = np.setdiff1d(np.flatnonzero(flags & is_asked), counted.get(kind, []), assume_unique=True)
                self._note(kind, view, sheet, new)
                counted[kind] = np.concatenate([counted[kind], new]) if kind in counted else new
        return {kind: len(rows) for kind, rows in counted.items()}

    def _flags(self, view: str, sheet: Sheet, marks: Marks) -> Iterator[tuple[str, np.ndarray]]:
        replies = self._script.replies
        question, label = self._exam.rows[view].question, self._label_of[view]
        has_line = sheet.reply != MISSING
        yield "missing", ~has_line & ~sheet.is_conflicting
        yield "duplicate", sheet.is_repeated
        yield "conflicting", sheet.is_conflicting
        is_cut = has_line & replies.cut[sheet.reply]
        yield "unanswered", has_line & replies.failed[sheet.reply] & ~is_cut
        yield "cut", is_cut
        is_whole, words = (marks.answer != MISSING) & ~is_cut, self._paper.words[marks.answer]
        yield "empty", is_whole & (words == 0)
        yield "unreadable", is_whole & (words > 0) & (marks.option == UNREADABLE)
        is_wrong = is_whole & (words > 0) & (marks.score == 0) & (marks.option == OPEN)
        is_echo = is_wrong & (self._paper.meanings[marks.answer] == self._question_meanings[question])
        yield "echoed", is_echo
        yield "wordy", self._wordy(is_wrong & ~is_echo, words, label, marks.answer)
        yield "number_format", is_wrong & (self._reply_numbers[marks.answer] == self._label_numbers[label])

    @cached_property
    def _question_meanings(self) -> np.ndarray:
        return meanings_of(self._exam.questions["question"].fill_null(""), self._paper.metric)

    @cached_property
    def _reply_numbers(self) -> np.ndarray:
        return _numbers(self._script.replies.texts)

    def _wordy(self, is_wrong: np.ndarray, words: np.ndarray, label: np.ndarray, answer: np.ndarray) -> np.ndarray:
        """Three words longer than the label, or two longer with the label inside."""
        surplus = words - self._label_words[label]
        is_wordy = is_wrong & (surplus >= 3)
        at = np.flatnonzero(is_wrong & (surplus == 2))
        labels, texts = self._labels.take(label[at]), self._script.replies.texts.take(answer[at])
        pairs = zip(in_python(labels), in_python(texts), strict=True)
        is_wordy[at] = np.fromiter((f" {normalized(top)} " in f" {normalized(text)} " for top, text in pairs), bool)
        return is_wordy

    def _note(self, kind: str, view: str, sheet: Sheet, at: np.ndarray) -> None:
        fault = self._faults[kind]
        fault.count += len(at)
        fault.ids += [f"{view} {self._exam.rows[view].ids[int(row)]}" for row in at[: EXAMPLES - len(fault.ids)]]
        if len(at) and kind in ANSWER_FAULTS:
            fault.example = fault.example or self._shown(view, at[0], int(sheet.reply[at[0]]))

    def _shown(self, view: str, row: int, reply: int) -> str:
        replies = self._script.replies
        label = self._labels[int(self._label_of[view][row])].as_py()
        return replies.errors[reply].as_py() or f"{replies.text(reply)[:120]!r}, where the label is {label[:120]!r}"

    def _no_answer_is_right(self) -> Iterator[str]:
        for view, marks in self._paper.marks.items():
            answered = np.flatnonzero(marks.answer != MISSING)
            if len(answered) and not marks.score.any():
                row_id = self._exam.rows[view].ids[int(answered[0])]
                shown = self._shown(view, answered[0], int(marks.answer[answered[0]]))
                yield f"no answer of the {view} view is right. For {row_id} it is {shown}"

    def _filters_that_fit(self) -> str:
        """The flags that would leave out just the shifts, or the risky rows, of which none is predicted."""
        views = [view for view in self._script.sheets if view != "clean"]
        given = {view: self._script.sheets[view][0].reply != MISSING for view in views}
        flags = []
        for side in ("image", "question"):
            present, predicted = set(), set()
            for view in {side, "joint"}.intersection(views):
                shifts = self._exam.rows[view].by[f"{side}_shift"]
                present |= {shifts.names[code] for code in np.unique(shifts.codes)}
                predicted |= {shifts.names[code] for code in np.unique(shifts.codes[given[view]])}
            if predicted and predicted != present:
                flags.append(f"--{side}-shifts {','.join(sorted(predicted))}")
        risky = [given[view][self._exam.rows[view].risky] for view in views]
        if any(map(len, risky)) and not any(each.any() for each in risky):
            flags.append("--skip-risky")
        return " or ".join(flags)

    def _refuse_labels_as_answers(self, view: str) -> None:
        """Any key at all could hold the prediction. It matters only if `answer` turns out to hold the labels."""
        if not self._script.unexplained_keys:
            return
        answer, score, _ = self._paper.marks[view]
        at = np.flatnonzero(answer != MISSING)
        labels = self._labels.take(self._label_of[view][at]).cast(pa.large_string())
        same = np.asarray(pc.equal(self._script.replies.texts.take(answer[at]), labels))
        is_right_letter = self._exam.has_options[self._exam.rows[view].question[at]] & (score[at] == 1)
        if len(at) and (same | is_right_letter).sum() >= _SHARE_THAT_LOOKS_LIKE_LABELS * len(at):
            keys = " or ".join(["answer", *self._script.unexplained_keys])
            raise InputError(
                f"In {self._script.name}, 'answer' matches the dataset's labels, so the prediction may be under "
                f"{', '.join(map(repr, self._script.unexplained_keys))}. Give --answer-key {keys}."
            )
