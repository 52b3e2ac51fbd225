"""What a family of shifts is. To add one, subclass one of the kinds here, and list it in `registry.py`.

| Kind | Is given | Makes |
|---|---|---|
| `ImageFamily` | a photo, with its questions and labels | images, which may carry a new label |
| `PixelFamily` | only a photo's pixels | images, also in stacks and on the fly |
| `QuestionFamily` | the same as an `ImageFamily` | questions, which may carry a new label |
| `RewritingFamily` | distinct question texts, and never an answer | rewordings, which the guard checks |

Work has three steps: `prepare` on a CPU, `run` on the device, a batch at a time, and `finish` on a CPU. Each may be on
another worker, so what one returns must pickle, and only `run` may use what `load` has loaded.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from vqagen.checks.order import text_fault
from vqagen.checks.screening import GuardStandard
from vqagen.core.codec import Pixels
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Label, Photo, Question, Rewrite, Shift
from vqagen.core.settings import Recipe
from vqagen.core.text import can_be_rewritten
from vqagen.models.hub import ModelRef
from vqagen.models.llm.messages import Prompt
from vqagen.shifts.needs import Needs
from vqagen.shifts.slots import Candidate, OpenSlots

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat


class SourcePhoto(NamedTuple):
    image_id: str
    pixels: Pixels
    questions: list[Question]
    shifts: list[str]
    """Those of the family that are wanted of this photo."""
    study: Any = None
    """What the family's `study` found of it."""
    was_turned_in_place: bool = False


class ImageVariant(NamedTuple):
    shift: str
    pixels: Pixels
    severity: int | None = None
    question_id: str | None = None
    """The one question that it is for. None serves them all."""
    label: Label | None = None
    """That question's label on this image, if it is no longer the source's."""
    removed: list[str] | None = None
    """The class of each object that was taken out, for the row's metadata."""


class QuestionVariant(NamedTuple):
    shift: str
    question_id: str
    text: str
    label: Label | None = None
    """Needed whenever the text asks another question, even if its answer is the same. None is for a rewording."""
    made_from: list[str] | None = None
    """The ids of the questions behind it, for the row's metadata."""
    pivot: str | None = None
    """The language that it went through, likewise."""
    negated: list[bool] | None = None
    """For each of `made_from`, whether the text denies it."""


class Declined(NamedTuple):
    """In place of a variant whose label would not be sure. The manifest counts the reasons."""

    shift: str
    question_id: str
    reason: str


class Family(ABC):
    name: ClassVar[str]
    uses_device: bool = False
    """Whether it has a model. Then `run` goes to a GPU worker, if the cluster has one."""
    sections: ClassVar[tuple[str, ...]] = ()
    """Those of the recipe that decide what it makes. A build `--from` one without it may set them anew."""
    gives_way: ClassVar[bool] = False
    """Whether a user's plugin, style or persona may take one of its names, which were free in an earlier release."""

    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        """`chosen` are those of its shifts that the build makes. Raise InputError if the settings do not suit them."""
        self.recipe = recipe
        self.chosen = chosen

    @classmethod
    @abstractmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]: ...

    @property
    def progress_name(self) -> str:
        return f"{self.name}s"

    def find(self, needs: Needs) -> None:  # noqa: B027
        """Tell `needs` of each model and file, before any work."""

    def load(self, models: Mapping[str, ModelRef], device: str) -> dict[str, str]:
        """Load the models, once on each worker that runs them. Returns the precision of each, by name."""
        return {}

    def applies_to(self, question: Question, shift: str) -> bool:
        return True


class PhotoFamily(Family):
    """Works photo by photo. Without a model, `finish` alone will do. BadPhoto, from a CPU step, skips the photo."""

    batch_size = 8

    def study(self, photos: list[Photo]) -> list[Any]:
        """For what needs a whole split, or a large file. Runs once, on the driver, and gives JSON for each photo."""
        return [None] * len(photos)

    def prepare(self, photo: SourcePhoto) -> Any:
        return None

    def run(self, batch: list[Any]) -> list[Any]:
        """One result for each prepared photo."""
        return batch

    @abstractmethod
    def finish(self, photo: SourcePhoto, result: Any) -> Iterable[ImageVariant | QuestionVariant | Declined]: ...


class ImageFamily(PhotoFamily):
    @abstractmethod
    def finish(self, photo: SourcePhoto, result: Any) -> Iterable[ImageVariant | Declined]: ...

    def likeness(self, pixels: Pixels, shift: str, severity: int | None) -> Pixels:
        """A picture that compresses about as the shifted one will, for the estimate of disk. No model is loaded."""
        return pixels


class PixelFamily(ImageFamily):
    @abstractmethod
    def apply(self, pixels: Pixels, shift: str, severity: int, seed: int) -> Pixels:
        """Leaves `pixels` as they are. It may use what `load` has loaded; then `finish` must not call it."""

    def finish(self, photo: SourcePhoto, result: Any) -> Iterable[ImageVariant]:
        for shift in photo.shifts:
            seed = self.seed_of(photo, shift)
            for severity in self.recipe.severities_to_make(shift):
                yield ImageVariant(shift, self.apply(photo.pixels, shift, severity, seed), severity)

    def seed_of(self, photo: SourcePhoto, shift: str) -> int:
        return derive_seed(self.recipe.seed, photo.image_id, shift)

    def likeness(self, pixels: Pixels, shift: str, severity: int | None) -> Pixels:
        return pixels if self.uses_device or severity is None else self.apply(pixels, shift, severity, seed=0)


class QuestionFamily(PhotoFamily):
    @abstractmethod
    def finish(self, photo: SourcePhoto, result: Any) -> Iterable[QuestionVariant | Declined]: ...

    def fault(self, question: Question, variant: QuestionVariant) -> str | None:
        """Why the variant is rejected, if it is. The guard does not read these, since their meaning may differ."""
        return text_fault(question.text, variant.text, None if variant.label else question.answer)


class RewritingFamily(Family):
    """Proposes candidates for each text's open slots, one slot a shift, until the checks have filled them."""

    sections: ClassVar[tuple[str, ...]] = ("guard", "rewrites")
    standard = GuardStandard()
    needs_english: bool = True
    asks_endpoint: bool = False
    """Whether `ask` takes the place of the three steps."""
    texts_per_cpu_task: int = 6
    """On a CPU a whole batch of texts takes minutes, so it is shared out, and shown as progress, a few at a time."""

    def applies_to(self, question: Question, shift: str) -> bool:
        return can_be_rewritten(question.text)

    def slots(self, shifts: list[str]) -> list[str]:
        """The slots to fill when these shifts are wanted. A family may need others filled first."""
        return shifts

    def prepare(self, wanted: list[OpenSlots], attempt: int) -> Any:
        return None

    def run(self, prepared: Any) -> Any:
        return prepared

    @abstractmethod
    def finish(self, wanted: list[OpenSlots], attempt: int, result: Any) -> list[list[Candidate]]:
        """The candidates for each text."""

    def variant(self, question: Question, rewrite: Rewrite) -> QuestionVariant:
        return QuestionVariant(rewrite.shift, question.question_id, rewrite.rewrite)

    async def ask(self, chat: "Chat", wanted: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        raise NotImplementedError

    async def check_endpoint(self, chat: "Chat", shifts: list[str]) -> None:
        """Ask one test question, before any work."""
        raise NotImplementedError

    def prompts(self, text: str, shifts: list[str]) -> list[Prompt]:
        """What a first attempt would send to the endpoint, for the estimate of cost."""
        return []
