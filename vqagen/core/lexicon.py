"""What the dictionaries know of an English word. Each takes it in lower case, and is loaded when first asked."""

from functools import cache, lru_cache
from typing import Any


@cache
def _spellings() -> Any:
    from spellchecker import SpellChecker

    return SpellChecker(language="en")


def frequency(word: str) -> int:
    """0 for what is no word."""
    return _spellings().word_frequency.dictionary.get(word, 0)


def words_one_slip_from(text: str) -> set[str]:
    return {word for word in _spellings().edit_distance_1(text) if frequency(word)}


@lru_cache(maxsize=100_000)
def lemmas(word: str) -> dict[str, tuple[str, ...]]:
    """By part of speech: NOUN, VERB, ADJ or ADV. Empty for rare and recent words."""
    import lemminflect

    return lemminflect.getAllLemmas(word)


def singular(word: str) -> str:
    if "NOUN" in lemmas(word):
        return lemmas(word)["NOUN"][0]
    return word.removesuffix("s") if not lemmas(word) and not word.endswith(("ss", "us", "is")) else word


@lru_cache(maxsize=100_000)
def verb_forms(verb: str, tag: str) -> tuple[str, ...]:
    """`tag` is Penn's: VBZ for "eats", VBD for "ate", VBN for "eaten"."""
    import lemminflect

    return lemminflect.getInflection(verb, tag, inflect_oov=False)
