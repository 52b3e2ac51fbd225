"""VQA v2 in its official files."""

import hashlib
import logging
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from vqagen.errors import InputError, first_line
from vqagen.paths import cache_folder
from vqagen.records import Location, Photo, Question, Skipped
from vqagen.sources.base import Download, Source
from vqagen.sources.files import FileTree, read_document, read_json

LABELS_URL = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/"
PHOTOS_URL = "http://images.cocodataset.org/zips/"

log = logging.getLogger("vqagen")


class OfficialSplit(NamedTuple):
    coco_name: str
    photos: int
    questions: int
    photo_bytes: int
    labelled: bool = True


OFFICIAL = {
    "train": OfficialSplit("train2014", 82_783, 443_757, 13_500_000_000),
    "val": OfficialSplit("val2014", 40_504, 214_354, 6_600_000_000),
    "test": OfficialSplit("test2015", 81_434, 447_793, 13_000_000_000, labelled=False),
}
LABEL_ARCHIVE_BYTES = 15_000_000


def _documents(split: str) -> dict[str, tuple[str, str]]:
    """For each list of records: its file, and the archive that it comes in."""
    name, part = OFFICIAL[split].coco_name, split.capitalize()
    documents = {"questions": (f"v2_OpenEnded_mscoco_{name}_questions.json", f"v2_Questions_{part}_mscoco.zip")}
    if OFFICIAL[split].labelled:
        documents["annotations"] = (f"v2_mscoco_{name}_annotations.json", f"v2_Annotations_{part}_mscoco.zip")
    return documents


class VQAv2(Source):
    name = "vqa_v2"
    known_splits = tuple(OFFICIAL)
    credit = (
        "Questions and answers: VQA v2.0 (Goyal et al., 2017, visualqa.org), written by its crowd workers, CC BY 4.0. "
        "Photos: MS COCO (Lin et al., 2014); each keeps its owner's Flickr licence, and some forbid derivatives."
    )

    def __init__(self, data: str | None, splits: list[str]) -> None:
        self.splits = splits or [split for split, official in OFFICIAL.items() if official.labelled]
        self._cache = cache_folder() / self.name
        if data is not None:
            self._locate(data, required=bool(splits))
        elif missing := self._missing_archives():
            counts = {split: (OFFICIAL[split].photos, OFFICIAL[split].questions) for split in self.splits}
            self.pending_download = Download(sum(missing.values()), str(self._cache), counts)
        else:
            self._locate(str(self._cache), required=True)

    def _missing_archives(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for split in self.splits:
            sizes |= {LABELS_URL + archive: LABEL_ARCHIVE_BYTES for _, archive in _documents(split).values()}
            sizes[f"{PHOTOS_URL}{OFFICIAL[split].coco_name}.zip"] = OFFICIAL[split].photo_bytes
        return {url: size for url, size in sizes.items() if not (self._cache / url.rpartition("/")[2]).exists()}

    def download(self) -> None:
        import pooch

        for url in self._missing_archives():
            try:
                # No digests are published; each member's CRC is checked as it is read.
                pooch.retrieve(url, None, url.rpartition("/")[2], self._cache, progressbar=sys.stderr.isatty())
            except OSError as error:
                raise InputError(
                    f"Could not download {url} ({first_line(error)}). Try again, or fetch it yourself and use --data."
                ) from error
        self.pending_download = None
        self._locate(str(self._cache), required=True)

    def _locate(self, data: str, required: bool) -> None:
        tree = FileTree(data)
        self._documents: dict[str, dict[str, Location]] = {}
        self._photos: dict[str, dict[str, Location]] = {}
        lacking = {}
        for split in self.splits:
            name, wanted = OFFICIAL[split].coco_name, _documents(split)
            found = {kind: location for kind, names in wanted.items() if (location := tree.find(*names))}
            self._documents[split] = found
            self._photos[split] = tree.photos(f"COCO_{name}_", name, f"{name}.zip") if found else {}
            missing = [" or ".join(names) for kind, names in wanted.items() if kind not in found]
            if found and not self._photos[split]:
                missing.append(f"the photos ({name}/COCO_{name}_*.jpg or {name}.zip)")
            if missing:
                lacking[split] = f"{split} lacks {'; '.join(missing)}"
        self.splits = [split for split in self.splits if split not in lacking]
        if lacking and (required or not self.splits):
            raise InputError(f"In {data}, {'. '.join(lacking.values())}. Check --data and --split.")
        for split, problem in lacking.items():
            if self._documents[split]:
                log.warning("Leaving out a split: %s.", problem)

    def digests(self) -> dict[str, str]:
        return {
            f"{split} {kind}": hashlib.sha256(read_document(location)).hexdigest()
            for split in self.splits
            for kind, location in self._documents[split].items()
        }

    def photo_files(self, split: str) -> dict[str, Location]:
        return self._photos[split]

    def read(self, split: str) -> tuple[list[Photo], list[Skipped]]:
        skipped: list[Skipped] = []
        documents, official = self._documents[split], OFFICIAL[split]

        def skip(record: Any, reason: str) -> None:
            fields = record if isinstance(record, dict) else {}
            ids = (None if fields.get(key) is None else str(fields[key]) for key in ("image_id", "question_id"))
            skipped.append(Skipped(split, next(ids), next(ids), reason))

        labels = _records_by_id(documents["annotations"], "annotations", skip) if official.labelled else {}
        by_photo: dict[int, list[Question]] = {}
        for question_id, record in sorted(_records_by_id(documents["questions"], "questions", skip).items()):
            try:
                label = _matching_label(record, labels.get(question_id)) if official.labelled else {}
                by_photo.setdefault(record["image_id"], []).append(_question(record, label))
            except _BadRecord as problem:
                skip(record, str(problem))

        photos = []
        for image_id, questions in sorted(by_photo.items()):
            file_name = f"COCO_{official.coco_name}_{image_id:012d}.jpg"
            if questions:
                photos.append(Photo(str(image_id), file_name, self._photos[split].get(file_name), questions))
        return photos, skipped


class _BadRecord(Exception):
    pass


def _answer_text(fields: dict[str, Any]) -> Any:
    """Collapse each of the 6.6M answer objects as it is parsed; keeping them takes gigabytes."""
    answer = fields.get("answer")
    if "question_id" in fields or type(answer) not in (str, int):
        return fields
    return sys.intern(str(answer))


def _as_id(value: Any) -> int | None:
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    return value if type(value) is int and value >= 0 else None


def _records_by_id(location: Location, kind: str, skip: Callable[[Any, str], None]) -> dict[int, dict[str, Any]]:
    document = read_json(location, _answer_text if kind == "annotations" else None)
    records = document.get(kind) if isinstance(document, dict) else document
    if not isinstance(records, list):
        raise InputError(f'{location} has no "{kind}" list, so it is not a VQA v2 {kind} file.')
    by_id: dict[int, dict[str, Any]] = {}
    conflicting = set()
    for position, record in enumerate(records, 1):
        question_id, image_id = (
            _as_id(record.get(key)) if isinstance(record, dict) else None for key in ("question_id", "image_id")
        )
        # Trimmed annotation files often lack image ids.
        if question_id is None or (image_id is None and kind == "questions"):
            skip(record, f"record {position} of the {kind} needs whole numbers as question_id and image_id")
            continue
        record["question_id"], record["image_id"] = question_id, image_id
        if by_id.setdefault(question_id, record) != record:
            conflicting.add(question_id)
    for question_id in sorted(conflicting):
        skip(by_id.pop(question_id), f"different {kind} share this question_id")
    return by_id


def _matching_label(record: dict[str, Any], label: dict[str, Any] | None) -> dict[str, Any]:
    if label is None:
        raise _BadRecord("it has no usable annotation")
    if label["image_id"] not in (None, record["image_id"]):
        raise _BadRecord(f"its annotation is for another photo, {label['image_id']}")
    answers = label.get("answers")
    if not isinstance(answers, list) or not answers or not all(isinstance(answer, str) for answer in answers):
        raise _BadRecord("its annotation has no list of answers")
    return label


def _question(record: dict[str, Any], label: dict[str, Any]) -> Question:
    if not isinstance(record.get("question"), str):
        raise _BadRecord("it has no question text")
    answer, answer_type, question_type = (
        None if label.get(key) is None else sys.intern(str(label[key]))
        for key in ("multiple_choice_answer", "answer_type", "question_type")
    )
    answers = label.get("answers")
    if answer is None and answers:
        answer = max(answers, key=answers.count)
    return Question(str(record["question_id"]), record["question"], answer, answers, answer_type, question_type)
