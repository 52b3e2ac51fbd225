"""VQA's layout: a file of questions and a file of annotations, joined by id. Many datasets borrow it."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from vqagen.core.records import Question, Skipped
from vqagen.sources.base import BadRecord, Record, make_question
from vqagen.sources.published import PublishedSource, coco_file

COCO_CREDIT = "Photos: MS COCO (Lin et al., 2014); each keeps its owner's Flickr licence, and some forbid derivatives."
Fields = dict[str, Any]


def _answer_text(fields: Fields) -> Any:
    """Collapse each of the 6.6M answer objects as it is parsed; keeping them takes gigabytes."""
    answer = fields.get("answer")
    if "question_id" in fields or type(answer) not in (str, int):
        return fields
    return sys.intern(str(answer))


def whole_number(value: Any) -> int | None:
    if (isinstance(value, str) and value.isdecimal()) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    return value if type(value) is int and value >= 0 else None


class VQALayout(PublishedSource):
    known_splits: ClassVar[tuple[str, ...]] = ("train", "val", "test")
    folders: ClassVar[dict[str, str]] = {"train": "train2014", "val": "val2014", "test": "test2015"}

    def photo_prefix(self, split: str) -> str:
        return f"COCO_{self.folders[split]}_"

    def photo_archives(self, split: str) -> list[str]:
        return [f"{self.folders[split]}.zip"]

    def key(self, record: Fields, kind: str) -> Any:
        """What joins a question to its annotation. Also puts the record's ids in their proper type."""
        record["question_id"], record["image_id"] = (whole_number(record.get(k)) for k in ("question_id", "image_id"))
        # Trimmed annotation files often lack image ids.
        if record["question_id"] is None or (record["image_id"] is None and kind == "questions"):
            raise BadRecord("needs whole numbers as question_id and image_id")
        return record["question_id"]

    def convert(self, split: str, record: Fields, label: Fields) -> Iterable[Record]:
        file_name = coco_file(self.folders[split], record["image_id"])
        yield Record(str(record["image_id"]), file_name, labelled_question(record, label))

    def records(self, split: str) -> Iterator[Record | Skipped]:
        skipped: list[Skipped] = []
        labels = self.by_key(split, "annotations", skipped) if "annotations" in self.files[split] else None
        for key, record in self.by_key(split, "questions", skipped).items():
            try:
                yield from list(self.convert(split, record, {} if labels is None else _label(record, labels.get(key))))
            except BadRecord as problem:
                skipped.append(_skipped(split, record, str(problem)))
        yield from skipped

    def by_key(self, split: str, kind: str, skipped: list[Skipped]) -> dict[Any, Fields]:
        by_key: dict[Any, Fields] = {}
        conflicting = set()
        for position, record in enumerate(self.listed(split, kind, kind, _answer_text), 1):
            record = record if isinstance(record, dict) else {}
            try:
                key = self.key(record, kind)
            except BadRecord as problem:
                skipped.append(_skipped(split, record, f"record {position} of the {kind} {problem}"))
                continue
            if by_key.setdefault(key, record) != record:
                conflicting.add(key)
        for key in sorted(conflicting):
            skipped.append(_skipped(split, by_key.pop(key), f"different {kind} share this question_id"))
        return by_key


def _skipped(split: str, record: Fields, reason: str) -> Skipped:
    image_id, question_id = (None if record.get(k) is None else str(record[k]) for k in ("image_id", "question_id"))
    return Skipped(split, image_id, question_id, reason)


def _label(record: Fields, label: Fields | None) -> Fields:
    if label is None:
        raise BadRecord("it has no usable annotation")
    if label["image_id"] not in (None, record["image_id"]):
        raise BadRecord(f"its annotation is for another photo, {label['image_id']}")
    answers = label.get("answers")
    if not isinstance(answers, list) or not answers or not all(isinstance(answer, str) for answer in answers):
        raise BadRecord("its annotation has no list of answers")
    return label


def labelled_question(record: Fields, label: Fields, **metadata: Any) -> Question:
    labels = (label.get(key) for key in ("answers", "multiple_choice_answer", "answer_type", "question_type"))
    choices = record.get("multiple_choices")
    return make_question(record["question_id"], record.get("question"), *labels, choices=choices, **metadata)
