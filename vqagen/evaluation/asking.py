"""Asking a model each distinct image and question once, and telling a row that fails from a run that does."""

import hashlib
import json
from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import IO, Any, NamedTuple

from vqagen.core.errors import BuildStopped
from vqagen.core.metrics.replies import Answer
from vqagen.models.answering.interface import Model

_REMEMBERED_ANSWERS = 1_000_000
_ASKINGS_BEFORE_JUDGING_CUTS, _FIRST_BATCH = 32, 16
_ADVICE = {
    "no answer after it": "If the answer is in that reasoning, the server's reasoning parser does not suit the model; "
    "start it without one. Otherwise try --set llm.reasoning_effort=low with a larger --max-tokens.",
    "HTTP 413": "The photos are too large for the server. Raise its limit on a request's size.",
    "content_filter": "The provider's content filter rejects every row. Relax it, or choose another provider.",
    "max_tokens": "Check --max-tokens.",
    "max_completion_tokens": "Check --max-tokens.",
    "image": "Check that the model takes images.",
}


class Pair(NamedTuple):
    image: bytes
    question: str

    @property
    def key(self) -> bytes:
        return hashlib.sha256(hashlib.sha256(self.image).digest() + self.question.encode()).digest()[:16]


class RowName(NamedTuple):
    view: str
    id: str
    rotation: int = 0


class _Unanswered(NamedTuple):
    pair: Pair
    rows: list[RowName]


class _Batch(NamedTuple):
    keys: list[bytes]
    answers: Callable[[], list[Answer]]


def is_failure(answer: Answer) -> bool:
    return bool(answer.error) and not answer.cut


class Asker:
    def __init__(
        self, model: Model, file: IO[str], batch_size: int, earlier: Counter[str], some_pairs: Callable[[], list[Pair]]
    ) -> None:
        """`earlier` counts the `answered` and `cut` rows that the file has. `some_pairs` are from all over the data."""
        self._model, self._file, self._batch_size, self._some_pairs = model, file, batch_size, some_pairs
        self._known: dict[bytes, Answer] = {}
        self._unanswered: dict[bytes, _Unanswered] = {}
        self._next_batch: list[bytes] = []
        self._begun: deque[_Batch] = deque()
        self._held: list[str] = []
        self._last_that_worked: Pair | None = None
        self.rows = Counter(earlier)
        self.examples: dict[str, tuple[RowName, Answer]] = {}
        self.asked = self.written = 0
        self._next_judging_of_cuts = _ASKINGS_BEFORE_JUDGING_CUTS

    def remember(self, pair: Pair, answer: Answer) -> None:
        self._known[pair.key], self._last_that_worked = answer, pair

    def add(self, row: RowName, pair: Pair) -> None:
        key = pair.key
        if key in self._known:
            self.record(row, self._known[key])
            return
        if key not in self._unanswered:
            self._unanswered[key] = _Unanswered(pair, [])
            self._next_batch.append(key)
        self._unanswered[key].rows.append(row)
        # Little is asked at once until the model has shown that it works, so that a run which must stop costs little.
        works = bool(self.rows["answered"])
        if len(self._next_batch) >= (self._batch_size if works else min(self._batch_size, _FIRST_BATCH)):
            self._begin_batch()
            while len(self._begun) > (self._model.batches_ahead if works else 0):
                self._take_answers()

    def record(self, row: RowName, answer: Answer) -> None:
        line: dict[str, Any] = {"id": row.id, "view": row.view, "answer": answer.text}
        line |= {"rotation": row.rotation} if row.rotation else {}
        line |= {name: getattr(answer, name) for name in ("raw", "cut", "error") if getattr(answer, name)}
        self._held.append(json.dumps(line) + "\n")
        outcome = "answered" if not answer.error else "cut" if answer.cut else "unanswered"
        self.rows[outcome] += 1
        self.examples.setdefault(outcome, (row, answer))

    def end_part(self) -> None:
        if len(self._known) > _REMEMBERED_ANSWERS:
            self._known = {}

    def finish(self) -> None:
        self._begin_batch()
        while self._begun:
            self._take_answers()
        if self._mostly_cut and "cut" in self.examples:
            raise self._too_many_cut()
        if not self.rows["answered"] and "unanswered" in self.examples:
            _, example = self.examples["unanswered"]
            raise _every_row_fails(example)
        self._write()

    def _begin_batch(self) -> None:
        if not self._next_batch:
            return
        pairs = [self._unanswered[key].pair for key in self._next_batch]
        files, questions = [pair.image for pair in pairs], [pair.question for pair in pairs]
        model = self._model
        answers = model.begin(files, questions) if model.begin else partial(model.answer, files, questions)
        self._begun.append(_Batch(self._next_batch, answers))
        self._next_batch = []

    def _take_answers(self) -> None:
        batch = self._begun.popleft()
        answers = batch.answers()
        if all(map(is_failure, answers)) and not self._works_on_other_rows():
            raise _every_row_fails(answers[0])
        for key, answer in zip(batch.keys, answers, strict=True):
            pair, rows = self._unanswered.pop(key)
            self._known[key] = answer
            if not is_failure(answer):
                self._last_that_worked = pair
            for row in rows:
                self.record(row, answer)
        self.asked += len(answers)
        # Lines wait while most are cut, so that a run which stops for that leaves nothing in the way of the next.
        if not self._mostly_cut:
            self._write()
        elif self.asked >= self._next_judging_of_cuts and "cut" in self.examples:
            if self._cuts_other_rows():
                raise self._too_many_cut()
            self._next_judging_of_cuts = 2 * self.asked
            self._write()

    def _cuts_other_rows(self) -> bool:
        """The first rows may be about a few photos that make the model talk."""
        pairs = self._some_pairs()
        answers = [self._model.answer([pair.image], [pair.question])[0] for pair in pairs]
        return 2 * sum(bool(answer.error) for answer in answers) >= len(answers)

    def _works_on_other_rows(self) -> bool:
        """A whole batch may be about one odd photo, so its failure alone proves nothing."""
        if self._last_that_worked and self._one_works([self._last_that_worked]):
            return True
        return self._one_works(self._some_pairs())

    def _one_works(self, pairs: list[Pair]) -> bool:
        ask = self._model.answer_afresh or self._model.answer
        for pair in pairs:
            if not is_failure(ask([pair.image], [pair.question])[0]):
                self._last_that_worked = pair
                return True
        return False

    def _write(self) -> None:
        self._file.writelines(self._held)
        self._file.flush()
        self.written, self._held = self.written + len(self._held), []

    @property
    def _mostly_cut(self) -> bool:
        return self.rows["cut"] > self.rows["answered"] and not self._model.description.get("allow_cut")

    def _too_many_cut(self) -> BuildStopped:
        _, example = self.examples["cut"]
        limit, overwrite = self._model.description["max_tokens"], " and --overwrite" if self._file.tell() else ""
        return BuildStopped(
            f"{self.rows['cut']:,} of {self.rows.total():,} replies were cut at {limit} tokens, such as: "
            f"{repr(example.raw[:200]) if example.raw else example.error}. A model that reasons needs room: add "
            f"--max-tokens {max(2048, 4 * limit)}{overwrite}. Or take replies as they are, with --allow-cut."
        )


def _every_row_fails(answer: Answer) -> BuildStopped:
    reason = answer.error or ""
    is_endpoint = not reason.startswith(("the model", "the photo"))
    advice = next((words for sign, words in _ADVICE.items() if is_endpoint and sign in reason), "")
    shown = f" It was {answer.raw[:200]!r}." if answer.raw else ""
    return BuildStopped(f"Every row that was tried fails, since {reason.rstrip('.')}.{shown} {advice}".rstrip())
