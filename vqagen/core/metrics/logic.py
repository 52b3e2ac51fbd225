"""The answer to a logic row, from those to its parts. It makes labels, and judges models' consistency."""

from collections.abc import Sequence

NEGATION, CONJUNCTION, DISJUNCTION = "negation", "conjunction", "disjunction"
LOGIC_SHIFTS = (NEGATION, CONJUNCTION, DISJUNCTION)


def truth_of(shift: str, truths: Sequence[bool], negated: Sequence[bool]) -> bool:
    """A negation has one part, which is negated."""
    stated = [truth != is_negated for truth, is_negated in zip(truths, negated, strict=True)]
    return any(stated) if shift == DISJUNCTION else all(stated)
