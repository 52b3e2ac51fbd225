"""The removals as a family. OpenCV is imported only by the step that uses it."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from vqagen.core.codec import Pixels
from vqagen.core.errors import InputError
from vqagen.core.hashing import content_digest, derive_seed, digest
from vqagen.core.metrics.accuracy import normalized
from vqagen.core.metrics.edits import BACKGROUND, COUNTED, REMOVAL_SHIFTS, UNRELATED
from vqagen.core.records import Photo, Question, Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.agreement import Unsure, new_label, require_sure
from vqagen.shifts.family import Declined, ImageFamily, ImageVariant, SourcePhoto
from vqagen.shifts.needs import Needs
from vqagen.shifts.removal.instances import Instances, Outlined, instances_files
from vqagen.sources.documents import read_document

if TYPE_CHECKING:
    from vqagen.shifts.removal.scene import Removal, Scene


class Removals(ImageFamily):
    name = "removal"
    sections = ("labels",)
    gives_way = True

    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        super().__init__(recipe, chosen)
        if not recipe.source.instances:
            raise InputError(
                f"{chosen[0]} needs the outlines of the photos' objects, in COCO's format. "
                "Add --set source.instances=FILE_OR_FOLDER."
            )
        self._place = recipe.source.instances

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, held_back=None) for name in REMOVAL_SHIFTS]

    def find(self, needs: Needs) -> None:
        contents = sorted(content_digest(read_document(file)) for file in instances_files(self._place))
        needs.digests["source.instances"] = digest(contents)

    def study(self, photos: list[Photo]) -> list[Any]:
        """Each photo's outlines, or why it has none."""
        found = self._instances.of_photos([photo.file_name for photo in photos])
        if all(isinstance(each, str) for each in found):
            raise InputError(
                f"{self._place} has outlines for no photo of a split, such as {photos[0].file_name}. They are found by "
                "file_name. Check source.instances, --split and --limit."
            )
        return list(found)

    def finish(self, photo: SourcePhoto, result: None) -> Iterator[ImageVariant | Declined]:
        from vqagen.shifts.removal.masks import inpainted

        try:
            scene = self._scene(photo)
        except Unsure as unsure:
            for question in photo.questions:
                yield from (Declined(shift, question.question_id, str(unsure)) for shift in photo.shifts)
            return
        made: dict[str, Pixels] = {}
        for question in photo.questions:
            for shift in photo.shifts:
                try:
                    removal = self._removal(scene, question, shift)
                except Unsure as unsure:
                    yield Declined(shift, question.question_id, str(unsure))
                    continue
                if (key := content_digest(removal.hole.tobytes())) not in made:
                    made[key] = inpainted(photo.pixels, removal.hole)
                one_less = (
                    new_label(question, str(int(normalized(question.answer or "")) - 1)) if shift == COUNTED else None
                )
                yield ImageVariant(shift, made[key], None, question.question_id, one_less, removal.categories)

    @cached_property
    def _instances(self) -> Instances:
        return Instances(instances_files(self._place))

    def _scene(self, photo: SourcePhoto) -> "Scene":
        from vqagen.shifts.removal.scene import Scene

        if isinstance(photo.study, str):
            raise Unsure(photo.study)
        outlined = Outlined(*photo.study)
        if (outlined.height, outlined.width) != photo.pixels.shape[:2]:
            raise Unsure("outlines_are_for_another_size")
        # Some labelling tools heed the EXIF tag, and some do not.
        if photo.was_turned_in_place:
            raise Unsure("outlines_may_be_turned")
        return Scene(outlined, partial(derive_seed, self.recipe.seed, self.name, photo.image_id))

    def _removal(self, scene: "Scene", question: Question, shift: str) -> "Removal":
        require_sure(question, self.recipe.labels.agreement)
        if shift == UNRELATED:
            return scene.unrelated(question)
        if shift == COUNTED:
            return scene.counted(question)
        assert shift == BACKGROUND
        for choose in (scene.unrelated, scene.counted):
            try:
                removal = choose(question)
            except Unsure:
                continue
            return scene.control(removal)
        raise Unsure("no_removal_to_match")
