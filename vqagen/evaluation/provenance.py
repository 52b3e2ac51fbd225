"""What `vqagen predict` records beside its predictions: the model, and each question as it was asked."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import digest
from vqagen.core.json_files import open_unpacked
from vqagen.dataset.corpus import Corpus, of_questions
from vqagen.dataset.folder import split_of
from vqagen.dataset.schema import POSED_COLUMNS, posed_row

_DIGITS = 12
_UNKNOWN = "-"


class Asked(NamedTuple):
    """Short digests, which tell a question from any other whatever its id."""

    words: str
    photo_name: str
    photo: str
    """Unknown if the file is not at hand, or the build is from the first release."""
    label: str

    @classmethod
    def parse(cls, text: str) -> "Asked":
        return cls(*text.split())

    def is_like(self, other: "Asked") -> bool:
        """Whether one answer serves both."""
        if _UNKNOWN in (self.photo, other.photo):
            return (self.words, self.photo_name) == (other.words, other.photo_name)
        return (self.words, self.photo) == (other.words, other.photo)

    def has_another_label(self, other: "Asked") -> bool:
        return _UNKNOWN not in (self.label, other.label) and self.label != other.label

    @property
    def lookups(self) -> list[tuple[str, str]]:
        """Two questions that are alike share one of these."""
        return [(self.words, photo) for photo in (self.photo, self.photo_name) if photo != _UNKNOWN]


Questions = dict[str, dict[str, str]]
"""By split and id, the fields of an `Asked`, joined by spaces."""


class Provenance(BaseModel):
    model: Any = None
    source: str | None = None
    dataset: str | None = None
    """The signature of a complete build."""
    splits: list[str] = []
    sample: int | None = None
    seed: int = 0
    # The first release recorded none of the rest.
    circular: bool = False
    model_contents: dict[str, str] = {}
    imported_files: dict[str, str] = {}
    """Digests of the user's modules that a callable turned out to import, by path."""
    begun_unchecked: bool = False
    """Whether some lines are from the first release, and could not be compared with the data."""
    sha256: str | None = None
    """Of the predictions, once predict has finished them."""
    shards: dict[str, str] = {}
    questions: Questions | None = None


def provenance_path(predictions: Path) -> Path:
    return predictions.with_name(f"{predictions.name.removesuffix('.gz')}.meta.json")


def was_edited(predictions: Path, provenance: Provenance) -> bool:
    if provenance.sha256 is None:
        return False
    with open_unpacked(predictions) as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != provenance.sha256


def read_provenance(predictions: Path) -> Provenance | None:
    path = provenance_path(predictions)
    if not path.is_file():
        return None
    try:
        return Provenance.model_validate(json.loads(path.read_bytes()))
    except (ValidationError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}). Restore it, or move it away.") from error


def write_provenance(predictions: Path, provenance: Provenance) -> None:
    path = provenance_path(predictions)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(provenance.model_dump(), indent=1) + "\n")
    partial.replace(path)


def questions_of(corpus: Corpus, chosen: Collection[str] | None = None) -> Questions:
    """In the corpus's own order."""
    questions: Questions = {split: {} for split in corpus.splits}
    columns = ["question_id", "image_id", *POSED_COLUMNS, "answer", "answers"]
    for part in corpus.parts:
        rows = of_questions(corpus.rows(part, "clean", columns), chosen).select(columns).to_pylist()
        photos = corpus.photo_digests(part, {row["image_id"] for row in rows})
        for row in rows:
            asked = Asked(
                words=digest(posed_row(row)),
                photo_name=digest(row["image_id"]),
                photo=photos.get(row["image_id"], _UNKNOWN),
                label=digest(row["answer"], row["answers"]) if row["answers"] else _UNKNOWN,
            )
            questions[split_of(part)][row["question_id"]] = " ".join(field[:_DIGITS] for field in asked)
    return questions
