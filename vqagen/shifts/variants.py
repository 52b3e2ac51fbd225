"""Refusing variants that could put a wrong label in a row. They are faults of a family, not of the data."""

from collections.abc import Iterable, Iterator

from vqagen.core.codec import is_rgb
from vqagen.core.errors import InputError
from vqagen.core.records import Question, Shift
from vqagen.shifts.family import Declined, ImageFamily, ImageVariant, PhotoFamily, QuestionVariant, SourcePhoto
from vqagen.shifts.selection import severities_of

Variant = ImageVariant | QuestionVariant | Declined


def checked(
    family: PhotoFamily, photo: SourcePhoto, variants: Iterable[Variant], shifts: list[Shift]
) -> Iterator[Variant]:
    wanted = {shift.name: shift for shift in shifts if shift.name in photo.shifts and shift.family == family.name}
    questions = {question.question_id: question for question in photo.questions}
    seen = set()
    for variant in variants:
        severity = variant.severity if isinstance(variant, ImageVariant) else None
        fault = _fault(family, variant, wanted.get(variant.shift), questions)
        if (variant.shift, severity, variant.question_id) in seen:
            fault = "it was returned twice"
        if fault:
            raise InputError(f"The {family.name} family made a bad {variant.shift} of photo {photo.image_id}: {fault}.")
        seen.add((variant.shift, severity, variant.question_id))
        yield variant


def _fault(family: PhotoFamily, variant: Variant, shift: Shift | None, questions: dict[str, Question]) -> str | None:
    if shift is None:
        return "that shift was not asked for"
    if isinstance(variant, Declined):
        return None if variant.question_id in questions else f"the photo has no question {variant.question_id!r}"
    if isinstance(variant, ImageVariant) != isinstance(family, ImageFamily):
        return "it is a variant of the other side"
    if isinstance(variant, ImageVariant):
        if not is_rgb(variant.pixels):
            return "its pixels are not uint8 of shape (height, width, 3)"
        if variant.severity not in severities_of(shift, family.recipe.severity):
            return f"its severity is {variant.severity}"
    if variant.question_id is None:
        return "a new label needs a question_id" if variant.label else None
    if variant.question_id not in questions:
        return f"the photo has no question {variant.question_id!r}"
    if variant.label is None:
        is_made_from_others = isinstance(variant, QuestionVariant) and variant.made_from
        return "a question that is made from others needs a label" if is_made_from_others else None
    if not variant.label.answers or isinstance(variant.label.answers, str):
        return "its label needs a list of answers"
    if variant.label.answer not in variant.label.answers:
        return "its answer is not among its answers"
    choices = questions[variant.question_id].choices
    return "its label is none of the question's choices" if choices and variant.label.answer not in choices else None
