"""The metrics of benchmarks whose questions have no options, and whose answers are no votes."""

import math
import re

_ANLS_THRESHOLD = 0.5
_RELAXED_TOLERANCE = 0.05


def folded(text: str) -> str:
    return " ".join(text.lower().split())


def exact_form(text: str) -> str:
    """Other punctuation stays, or 5 would pass for -5, and 15 for 1.5."""
    return folded(text).rstrip(". ") or folded(text)


def number_in(text: str) -> float | None:
    """If the whole text is a number. A final % divides it by 100."""
    text = text.strip()
    try:
        number = float(text.rstrip("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def exact(reply: str, answer: str) -> float:
    return float(exact_form(reply) == exact_form(answer))


def exact_or_same_number(reply: str, answer: str) -> float:
    """MMMU compares numbers to two decimals. That would make all the small ones equal, so those must match."""
    given, wanted = (number_in(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)) for text in (reply, answer))
    if given is None or wanted is None:
        return exact(reply, answer)
    return float(
        round(given, 2) == round(wanted, 2) if abs(wanted) >= 1 else given in (wanted, round(wanted, 2) or wanted)
    )


def relaxed(reply: str, answer: str) -> float:
    """ChartQA's accuracy."""
    given, wanted = number_in(reply), number_in(answer)
    if given is not None and wanted:
        return float(abs(given - wanted) / abs(wanted) <= _RELAXED_TOLERANCE)
    return float(reply.strip().lower() == answer.strip().lower())


def anls(reply: str, answer: str) -> float:
    """DocVQA's normalised Levenshtein similarity."""
    shorter, longer = sorted([folded(reply), folded(answer)], key=len)
    if not shorter or len(shorter) < _ANLS_THRESHOLD * len(longer):
        return 0.0
    similarity = 1 - _edit_distance(shorter, longer) / len(longer)
    return similarity if similarity >= _ANLS_THRESHOLD else 0.0


def _edit_distance(one: str, other: str) -> int:
    above = list(range(len(other) + 1))
    for row, mine in enumerate(one, 1):
        current = [row]
        for column, theirs in enumerate(other):
            replacing = above[column] + (mine != theirs)
            current.append(min(replacing, above[column + 1] + 1, current[column] + 1))
        above = current
    return above[-1]
