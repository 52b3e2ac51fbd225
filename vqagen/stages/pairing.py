"""Mix and match: which image shift meets which question shift, for one question."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from vqagen.core.hashing import derive_seed
from vqagen.core.records import UNSHIFTED, Shift
from vqagen.shifts.selection import Selection, severities_of


class ShiftPair(NamedTuple):
    image: Shift
    question: Shift


def _shuffled(shifts: Sequence[Shift], *seed: object) -> list[Shift]:
    # Sorting by hash, unlike a library's shuffle, cannot change between releases of anything.
    base = derive_seed(*seed)
    return sorted(shifts, key=lambda shift: derive_seed(base, shift.name))


def _spread(shifts: Sequence[Shift], count: int, *seed: object) -> list[Shift]:
    """`count` shifts, used evenly, each round in an order of its own."""
    rounds = range(math.ceil(count / len(shifts)))
    return [shift for turn in rounds for shift in _shuffled(shifts, *seed, turn)][:count]


def pair_shifts(selection: Selection, accepted: Collection[str], seed: int, question_id: str) -> list[ShiftPair]:
    """A slot whose rewrite is not `accepted` takes the least used one that is, under that one's name."""
    count = max(len(selection.images), len(selection.questions))
    images = _spread(selection.images, count, seed, question_id, "image")
    slots = _spread(selection.questions, count, seed, question_id, "question")
    spares = _shuffled([shift for shift in selection.questions if shift.name in accepted], seed, question_id, "reuse")
    pairs = [ShiftPair(image, slot) for image, slot in zip(images, slots, strict=True) if slot.name in accepted]
    uses = Counter(pair.question for pair in pairs)
    for image, slot in zip(images, slots, strict=True):
        if slot.name not in accepted:
            spare = min(spares, key=lambda shift: (uses[shift], (image, shift) in pairs), default=UNSHIFTED)
            uses[spare] += 1
            pairs.append(ShiftPair(image, spare))
    return sorted(pairs, key=lambda pair: selection.images.index(pair.image))


def parted(pairs: list[ShiftPair], can_meet: Callable[[ShiftPair], bool]) -> list[ShiftPair]:
    """Without the pairs that cannot meet. A shift that this leaves in no pair stands alone."""
    kept = list(filter(can_meet, pairs))
    for pair in pairs:
        if all(pair.image != other.image for other in kept):
            kept.append(ShiftPair(pair.image, UNSHIFTED))
        if all(pair.question != other.question for other in kept):
            kept.append(ShiftPair(UNSHIFTED, pair.question))
    return kept


def images_per_photo(selection: Selection, severities: Sequence[int]) -> int:
    return sum(len(severities_of(shift, severities)) for shift in selection.images)


def rows_per_question(selection: Selection, severities: Sequence[int]) -> float:
    """Exact, or a mean where it depends on which image shifts are reused."""
    reuse = max(1, len(selection.questions) / len(selection.images))
    return images_per_photo(selection, severities) * reuse
