"""The small words of English, and the stems of the others."""

from functools import lru_cache

import snowballstemmer

from vqagen.core.text import words

_QUESTION_WORDS = "what which who whom whose where when why how"
_AUXILIARIES = "is are am was were do does did has have had can could will would should may might must shall"
_OTHER_SMALL_WORDS = """
a an the this that these those it its they them their there here be been being of to for with by from as about in on at
and or but so than if whether many much me my us our s t i we you your any some
"""
QUESTION_WORDS = frozenset(_QUESTION_WORDS.split())
AUXILIARIES = frozenset(_AUXILIARIES.split())
SMALL_WORDS = QUESTION_WORDS | AUXILIARIES | frozenset(_OTHER_SMALL_WORDS.split())


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    return snowballstemmer.stemmer("english").stemWord(word)


def content_stems(text: str) -> set[str]:
    return {_stem(word) for word in words(text) if word not in SMALL_WORDS}
