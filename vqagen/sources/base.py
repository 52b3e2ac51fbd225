"""What the stages need from a source dataset, and what every reader shares."""

import json
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.core.metrics.keys import Scoring
from vqagen.core.metrics.open_answers import exact_form
from vqagen.core.metrics.yes_no import YES_NO
from vqagen.core.records import Location, Photo, Question, Skipped
from vqagen.core.settings import SourceSettings
from vqagen.core.text import MAX_QUESTION_CHARACTERS, MAX_REWRITTEN_CHARACTERS, is_unicode, question_defect

MAX_SHOWN_CHARACTERS = 32_000


class SourceRequest(NamedTuple):
    data: str | None
    splits: list[str]
    """Empty means every labelled split that is present."""
    settings: SourceSettings
    needs_photos: bool = True
    as_first_release: bool = False
    """For a build that it began, whose shards must agree: no options, context, presets or long questions."""


class Download(NamedTuple):
    """Files that a source still has to fetch, and the published size of the chosen splits."""

    bytes: int
    folder: str
    photos_and_questions: dict[str, tuple[int, int]]


class Record(NamedTuple):
    image_id: str
    file_name: str
    question: Question


class BadRecord(Exception):
    """This record cannot be used. The rest of its file can."""


class Source(ABC):
    name: str
    credit: str
    splits: list[str]
    pending_download: Download | None = None
    usual_scoring = Scoring()
    usually_has_small_text = False

    def __init__(self, request: SourceRequest) -> None:
        """Choose the splits, and find their files."""
        self.request = request
        self._ids_by_split: dict[str, set[str]] = {}

    @cached_property
    def scoring(self) -> Scoring:
        return self.usual_scoring._replace(metric=self.request.settings.metric or self.usual_scoring.metric)

    def has_small_text(self, question: Question) -> bool:
        """Unless `source.content` says."""
        return self.usually_has_small_text or self.scoring.metric in ("anls", "relaxed")

    def download(self) -> None:
        """Fetch what `pending_download` describes."""
        raise NotImplementedError(f"{self.name} has nothing to download")

    @abstractmethod
    def digests(self) -> dict[str, str]:
        """A digest of each file of questions or labels, wherever and however it is stored."""

    @abstractmethod
    def photo_files(self, split: str) -> dict[str, Location]:
        """The photos that are present, by file name."""

    @abstractmethod
    def records(self, split: str) -> Iterable[Record | Skipped]: ...

    def read(self, split: str) -> tuple[list[Photo], list[Skipped]]:
        """Photos in order of id, each with its questions in order of id; and the unusable records.

        An id that is already taken, here or in an earlier split, gets a suffix.
        """
        earlier = self.splits[: self.splits.index(split)]
        for other in earlier:
            if other not in self._ids_by_split:
                self.read(other)
        question_ids = _UniqueIds(set().union(*(self._ids_by_split[other] for other in earlier)))
        image_ids, files = _UniqueIds(set()), self.photo_files(split)
        photos: dict[tuple[str, str], Photo] = {}
        skipped, content = [], self.request.settings.content
        for record in self.records(split):
            if isinstance(record, Skipped):
                skipped.append(record)
                continue
            image_id, file_name, question = record
            if (image_id, file_name) not in photos:
                photos[image_id, file_name] = Photo(image_ids.claim(image_id), file_name, files.get(file_name), [])
            if (unique := question_ids.claim(question.question_id)) != question.question_id:
                metadata = json.loads(question.metadata or "{}") | {"source_question_id": question.question_id}
                question = question._replace(question_id=unique, metadata=json.dumps(metadata))
            if self.has_small_text(question) if content is None else content == "documents":
                question = question._replace(has_small_text=True)
            photos[image_id, file_name].questions.append(question)
        self._ids_by_split[split] = {q.question_id for photo in photos.values() for q in photo.questions}
        for photo in photos.values():
            photo.questions.sort(key=lambda question: _id_order(question.question_id))
        self._require_fitting_metric(question for photo in photos.values() for question in photo.questions)
        return sorted(photos.values(), key=lambda photo: _id_order(photo.image_id)), skipped

    def in_shards(self, split: str, photos: list[Photo], size: int) -> dict[str, list[Photo]]:
        starts = range(0, len(photos), size)
        return {f"{split}-{number:05d}": photos[start : start + size] for number, start in enumerate(starts)}

    def _require_fitting_metric(self, questions: Iterable[Question]) -> None:
        if self.scoring.metric == "pope":
            labels = (each.answer for each in questions if each.answer is not None and not each.choices)
            require_yes_or_no(labels, "--set source.metric=NAME")
        if self.request.settings.metric == "choice" and not any(each.choices for each in questions):
            raise InputError(
                "source.metric is choice, and no question has options. Name their column, with "
                "--set source.columns.choices=NAME, or choose another metric."
            )

    def defect(self, photo: Photo, question: Question) -> str | None:
        """Why a question cannot go into a dataset, if it cannot."""
        shown = "".join([question.context or "", *(question.choices or ())])
        if len(shown) > MAX_SHOWN_CHARACTERS:
            return f"its context and options are longer than the limit of {MAX_SHOWN_CHARACTERS:,} characters"
        texts = {
            "an id": question.question_id + photo.image_id,
            "the photo's name": photo.file_name,
            "an answer": "".join([question.answer or "", *(question.answers or ())]),
            "a type": (question.answer_type or "") + (question.question_type or ""),
            "its context or an option": shown,
        }
        broken = (f"{what} is not valid Unicode" for what, text in texts.items() if not is_unicode(text))
        limit = MAX_REWRITTEN_CHARACTERS if self.request.as_first_release else MAX_QUESTION_CHARACTERS
        return question_defect(question.text, limit) or next(broken, None)


def require_yes_or_no(labels: Iterable[str], fix: str) -> None:
    for label in labels:
        if exact_form(label) not in YES_NO:
            raise InputError(
                f"The pope metric needs labels of yes or no, and one is {label[:80]!r}. Choose another: {fix}."
            )


def source_id(question_id: str, metadata: str | None) -> str | None:
    """The id that the source gave a question, if `Source.read` had to give it another."""
    stem, tilde, _ = question_id.rpartition("~")
    return stem if tilde and json.loads(metadata or "{}").get("source_question_id") == stem else None


class _UniqueIds:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._repeats: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        unique = wanted
        while unique in self._taken:
            self._repeats[wanted] = self._repeats.get(wanted, 1) + 1
            unique = f"{wanted}~{self._repeats[wanted]}"
        self._taken.add(unique)
        return unique


def _id_order(identifier: str) -> tuple[str, str]:
    """Numbers in order of value, so that 9 comes before 10."""
    if identifier.isdecimal():
        return identifier.zfill(20), identifier
    return re.sub(r"\d+", lambda number: number[0].zfill(20), identifier), identifier


def as_text(value: Any, what: str) -> str:
    if type(value) not in (str, int):
        raise BadRecord(f"it has no {what}")
    return str(value)


def make_question(
    question_id: Any,
    text: Any,
    answers: Sequence[Any] | None = None,
    answer: Any = None,
    answer_type: Any = None,
    question_type: Any = None,
    **metadata: Any,
) -> Question:
    """Each of `answer` and `answers` is derived from the other, if the source gives only one."""

    def label(value: Any) -> str:
        return sys.intern(as_text(value, "text as an answer or type"))

    if answers is not None and (not isinstance(answers, list | tuple) or not answers):
        raise BadRecord("it has no list of answers")
    given = [label(each["answer"] if isinstance(each, dict) else each) for each in answers or ()]
    best = max(given, key=given.count, default=None) if answer is None else label(answer)
    return Question(
        as_text(question_id, "question id"),
        as_text(text, "question text"),
        best,
        given or (None if best is None else [best]),
        None if answer_type is None else label(answer_type),
        None if question_type is None else label(question_type),
        json.dumps(kept) if (kept := {key: value for key, value in metadata.items() if value is not None}) else None,
    )


def answer_type_of(answer: str) -> str:
    return "yes/no" if answer in ("yes", "no") else "number" if answer.isdigit() else "other"
