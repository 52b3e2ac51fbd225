"""Rewrites that give the answer away, or favour an option. The guard's models see neither, so they cannot tell."""

import re
from collections.abc import Sequence

from vqagen.core.english import content_stems
from vqagen.core.metrics.accuracy import normalized
from vqagen.core.text import words

# In "which one" and "one wonders", it is no number.
_PRONOUN_ONE = re.compile(r"\b(?:which|the|this|that|may|might|can|could|would|does) one\b|\bone (?:\w+s|must|may)\b")
_POINTER = re.compile(
    r"(?<![\w'.-])[B-H](?![\w'-])|\(A\)|(?<=[a-z] )A\b"
    r"|(?i:\b(?:first|second|third|fourth|last|former|latter) (?:option|choice|answer)\b)"
)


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


def _option_terms(text: str, small_words: set[str]) -> set[str]:
    return _terms(text) | (small_words & set(words(text)))


def favours_an_option(original: str, rewrite: str, choices: Sequence[str] | None) -> bool:
    """Whether the rewrite treats one option otherwise than the original does, be it the right one or a wrong one."""
    if not choices:
        return False
    if set(_POINTER.findall(rewrite)) - set(_POINTER.findall(original)):
        return True
    # An option such as "in" or "on" has nothing but small words.
    small = {word for option in choices if not _terms(option) for word in words(option)} - {"a", "an", "the"}
    before, after, *options = (_option_terms(text, small) for text in (original, rewrite, *choices))
    shared = set.intersection(*options)
    telling = [terms - shared for terms in options]
    if any(terms & (after - before) for terms in telling):
        return True
    # "Is it red or blue?" must not become "Is it red?".
    named = [terms for terms in telling if terms and terms <= before]
    return len({terms <= after for terms in named}) > 1
