"""Rewrites that give the answer away. The guard's models never see the answer, so they cannot tell."""

import re

from vqagen.core.accuracy import normalized
from vqagen.core.english import content_stems

# In "which one" and "one wonders", it is no number.
_PRONOUN_ONE = re.compile(r"\b(?:which|the|this|that|may|might|can|could|would|does) one\b|\bone (?:\w+s|must|may)\b")


def _terms(text: str) -> set[str]:
    """The scorer's spelling, so that "two" is "2"."""
    return content_stems(normalized(_PRONOUN_ONE.sub(" ", text.lower())))


def leaks_answer(original: str, rewrite: str, answer: str | None) -> bool:
    """Whether the rewrite brings in all the words of the answer that the original lacks."""
    if answer is None:
        return False
    answer = answer.strip().lower()
    if answer in ("yes", "no"):
        stated = re.compile(rf"(?<!or )\b{answer}(?:[,.!]|$)")
        return bool(stated.search(rewrite.lower())) and not stated.search(original.lower())
    telling = _terms(answer) - _terms(original)
    return bool(telling) and telling <= _terms(rewrite)
