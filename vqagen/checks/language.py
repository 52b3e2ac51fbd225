"""Telling English from other languages, which the guard's models cannot read."""

import random
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from vqagen.core.errors import InputError

# English questions may quote a sign in any language.
_QUOTATION = re.compile(r'"[^"]*"')
# A few words say little, so plain English can be given a low probability. Other languages are given less.
_LEAST_ENGLISH_PROBABILITY = 0.05
# Only English opens so. Without this, "Is the zebra grazing?" is taken for another language.
_ENGLISH_OPENING = re.compile(r"(?:is|are) the [a-z ]+\??", re.IGNORECASE)
# Numbers and single letters, as in "x + 2 = ?", belong to no language.
_WORD = re.compile(r"[a-z]{2}|[^\x00-\x7f]", re.IGNORECASE)
_MOST_FOREIGN_SHARE = 0.2
_SAMPLE_SIZE = 2000


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@lru_cache(maxsize=4096)
def other_language(text: str) -> str | None:
    """The code of the likeliest language, if the text is not English."""
    if _ENGLISH_OPENING.fullmatch(text) or not _WORD.search(text):
        return None
    ranking = _identifier().rank(_QUOTATION.sub("", text).lower())
    likeliest, _ = ranking[0]
    return likeliest if dict(ranking)["en"] < _LEAST_ENGLISH_PROBABILITY else None


def require_english(questions: Sequence[str]) -> None:
    sample = random.Random(0).sample(questions, min(len(questions), _SAMPLE_SIZE))
    foreign = [question for question in sample if other_language(question)]
    if len(foreign) > _MOST_FOREIGN_SHARE * len(sample):
        raise InputError(
            f"{len(foreign):,} of the {len(sample):,} questions looked at are not in English, such as "
            f"{foreign[0]!r}. Question shifts and the guard work only on English. "
            "Use English questions, or --question-shifts none."
        )
