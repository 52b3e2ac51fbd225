"""The word lists of `lexicon.toml`, with each word reduced to the term that stands for its synonyms."""

from collections.abc import Sequence
from functools import lru_cache

import snowballstemmer

from vqagen.paths import shipped
from vqagen.recipe import read_toml

_DATA = read_toml(shipped("guard", "lexicon.toml"), "lexicon")
_CLASSES = ("numbers", "colors", "negations", "quantifiers", "relations")
_GRAMMAR_WORDS = frozenset(_DATA["grammar"].split())
_UNSTEMMED = _GRAMMAR_WORDS | {*_DATA["fillers"].split(), *_DATA["unstemmed"].split()}
_LONGEST_PHRASE = 3


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    stemmed = snowballstemmer.stemmer("english").stemWord(word)
    return word if word in _UNSTEMMED or stemmed in _UNSTEMMED else stemmed


def _stems(phrase: str) -> tuple[str, ...]:
    return tuple(map(stem, phrase.split("_")))


def _phrase_terms() -> dict[tuple[str, ...], str]:
    groups = [[entry] for name in ("fillers", "additions") for entry in _DATA[name].split() if "_" in entry]
    groups += [group.split() for group in _DATA["synonyms"]]
    groups += [entry.split("/") for name in _CLASSES for entry in _DATA[name].split()]
    return {_stems(phrase): "_".join(_stems(group[0])) for group in groups for phrase in group}


_TERMS = _phrase_terms()


def to_terms(words: Sequence[str]) -> list[tuple[str, str]]:
    """Each word or known phrase as (term, the words that it was written with)."""
    stems, found, start = tuple(map(stem, words)), [], 0
    while start < len(words):
        length = next((n for n in range(_LONGEST_PHRASE, 1, -1) if stems[start : start + n] in _TERMS), 1)
        found.append((_TERMS.get(stems[start : start + length], stems[start]), " ".join(words[start : start + length])))
        start += length
    return found


def terms(entries: str) -> frozenset[str]:
    return frozenset(to_terms(entry.split("/")[0].split("_"))[0][0] for entry in entries.split())


def _table(name: str) -> dict[str, frozenset[str]]:
    return {term: terms(others) for word, others in _DATA[name].items() for term in terms(word)}


GRAMMAR = _GRAMMAR_WORDS
FILLERS, ADDITIONS, DEMANDS, OBJECTS = (terms(_DATA[name]) for name in ("fillers", "additions", "demands", "objects"))
NUMBERS, COLORS, NEGATIONS, QUANTIFIERS, RELATIONS = (terms(_DATA[name]) for name in _CLASSES)
OPPOSITES = [terms(group) for group in _DATA["opposites"]]
IMPLIED_BY = _table("implied_by")
ADDABLE_WITH = _table("addable_with")
