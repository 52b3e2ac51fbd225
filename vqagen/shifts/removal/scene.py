"""One photo's objects, and which of them can go without harm to a question's label."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from vqagen.core.metrics.accuracy import normalized
from vqagen.core.records import Question
from vqagen.shifts.agreement import Unsure
from vqagen.shifts.removal import masks
from vqagen.shifts.removal.instances import Outlined
from vqagen.shifts.removal.masks import Mask
from vqagen.shifts.removal.subjects import concerns_of, counting_of, is_understood

# Shares of the photo. A larger hole is a shift of its own, and the loss of a speck tests nothing.
SMALLEST_AREA, LARGEST_AREA = 0.002, 0.1


class _Object(NamedTuple):
    category: str
    is_crowd: bool
    packed_mask: np.ndarray
    """A bit for each pixel, since a large photo may have hundreds of objects."""


class Removal(NamedTuple):
    categories: list[str]
    """Of each object that goes."""
    hole: Mask
    key: tuple[int, ...]
    """Which objects go."""


class Scene:
    def __init__(self, outlined: Outlined, draw: Callable[..., int]) -> None:
        """`draw` gives a seeded number for its arguments."""
        self._shape, self._draw = (outlined.height, outlined.width), draw
        try:
            self._objects = [
                _Object(category, is_crowd, np.packbits(masks.mask_of(shape, *self._shape)))
                for category, is_crowd, shape in outlined.outlines
            ]
        except masks.BadOutline:
            raise Unsure("an_outline_is_unusable") from None
        self._categories = {each.category for each in self._objects}

    def unrelated(self, question: Question) -> Removal:
        """Every object of one class, which the question does not concern, and which touches nothing that it does."""
        concerns = concerns_of(f"{question.text} {question.answer}", self._categories)
        if concerns.has_unknown_word:
            raise Unsure("has_an_unknown_word")
        if not concerns.has_subject:
            raise Unsure("names_no_subject")
        # What has no outline could be under any hole.
        is_there = normalized(question.answer or "") not in ("no", "0")
        counting = counting_of(question.text, self._categories)
        counts_a_surface = counting and not counting.classes and concerns.has_surface
        if is_there and (concerns.lacks_an_outline or counts_a_surface):
            raise Unsure("subject_has_no_outline")
        kept = self._mask(self._of(concerns.classes))
        spare = [name for name in self._categories - concerns.classes if is_understood(name)]
        if not spare:
            raise Unsure("no_unrelated_object")
        # The order is the photo's own, so that its questions share an image where they can.
        choices = [self._of([name]) for name in sorted(spare, key=self._draw)]
        return self._first_that_can_go([(objects, kept) for objects in choices])

    def counted(self, question: Question) -> Removal:
        """One of those counted. The outlines must agree with the label, or it is not known which those are."""
        counting, answer = counting_of(question.text, self._categories), normalized(question.answer or "")
        if counting is None or not answer.isdecimal():
            raise Unsure("not_a_count")
        if not counting.classes:
            raise Unsure("counts_no_outlined_class")
        condition = concerns_of(counting.condition, self._categories)
        if condition.has_unknown_word:
            raise Unsure("has_an_unknown_word")
        if counting.is_relative:
            raise Unsure("count_is_relative")
        members = self._of(counting.classes)
        if not members or str(len(members)) != answer or any(self._objects[at].is_crowd for at in members):
            raise Unsure("count_differs_from_outlines")
        order = sorted(members, key=self._draw)
        return self._first_that_can_go([([at], self._mask(set(members) - {at})) for at in order])

    def control(self, removal: Removal) -> Removal:
        """A hole of the same shape and area, where no object is."""
        everything = self._mask(range(len(self._objects)))
        hole = masks.moved_clear(removal.hole, everything, np.random.default_rng(self._draw("control", removal.key)))
        if hole is None:
            raise Unsure("no_room_in_the_background")
        return Removal([], hole, ())

    def _of(self, categories: Collection[str]) -> list[int]:
        return [at for at, each in enumerate(self._objects) if each.category in categories]

    def _mask(self, objects: Collection[int]) -> Mask:
        pixels = self._shape[0] * self._shape[1]
        packed = np.zeros((pixels + 7) // 8, np.uint8)
        for at in objects:
            packed |= self._objects[at].packed_mask
        return np.unpackbits(packed, count=pixels).reshape(self._shape).view(bool)

    def _first_that_can_go(self, choices: list[tuple[list[int], Mask]]) -> Removal:
        """Each choice is some objects, and what must be left untouched."""
        reason = "too_large_or_small"
        for objects, kept in choices:
            mask = self._mask(objects)
            if (
                any(self._objects[at].is_crowd for at in objects)
                or not SMALLEST_AREA <= masks.area(mask) < LARGEST_AREA
            ):
                continue
            if masks.overlap(mask, kept):
                reason = "touches_what_must_stay"
                continue
            return Removal([self._objects[at].category for at in objects], masks.hole_for(mask, kept), tuple(objects))
        raise Unsure(reason)
