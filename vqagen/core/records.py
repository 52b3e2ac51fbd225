"""The records that flow from a source through the stages."""

from typing import Any, Literal, NamedTuple

NONE = "none"


class Location(NamedTuple):
    """A file at an fsspec URL, or a member of the zip archive, Arrow file or TSV there."""

    url: str
    member: str | None
    size: int

    def __str__(self) -> str:
        return f"{self.url}:{self.member}" if self.member else self.url


class Shift(NamedTuple):
    name: str
    family: str
    has_severity: bool = False
    chosen_by: Literal["all", "family", "name"] = "family"
    """The widest word that chooses it. A new shift is not in `all`, or it would change what a command builds."""
    held_back: bool | None = False
    """Under `--protocol unseen`: True keeps it out of train, False keeps it to train, and None allows it anywhere."""
    parts: tuple["Shift", ...] = ()
    """Of a stack, in the order in which they are applied."""


UNSHIFTED = Shift(NONE, NONE, held_back=None)


class Label(NamedTuple):
    answer: str
    answers: list[str]
    """What each annotator would say. Scoring gives partial credit by these."""


class Question(NamedTuple):
    question_id: str
    text: str
    answer: str | None = None
    answers: list[str] | None = None
    answer_type: str | None = None
    question_type: str | None = None
    metadata: str | None = None
    choices: list[str] | None = None
    context: str | None = None
    has_small_text: bool = False
    """Whether it is about a document, a chart or the like."""


class Photo(NamedTuple):
    image_id: str
    file_name: str
    location: Location | None
    questions: list[Question]
    studies: dict[str, Any] | None = None
    """By family: what its `study` found of this photo."""


class Skipped(NamedTuple):
    split: str
    image_id: str | None
    question_id: str | None
    reason: str

    def __str__(self) -> str:
        item = f"question {self.question_id}" if self.question_id else f"photo {self.image_id}"
        item = item if self.question_id or self.image_id else "data"
        return f"{self.split} {item}: {self.reason}"


class Verdict(NamedTuple):
    keep: bool
    score: float
    reason: str | None


class Rewrite(NamedTuple):
    """A candidate for one question shift. `reason` is None if it was accepted."""

    original: str
    shift: str
    rewrite: str
    score: float
    reason: str | None
    pivot: str | None = None
    """The language that a back-translation went through."""
