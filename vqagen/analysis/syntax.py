"""Twenty features of a question's form, none of which needs a model."""

import re
from collections.abc import Callable

import numpy as np

from vqagen.core.english import AUXILIARIES, QUESTION_WORDS
from vqagen.core.text import tidy, words

Feature = Callable[[str, list[str]], float]


def _count(vocabulary: str | frozenset[str]) -> Feature:
    wanted = frozenset(vocabulary.split()) if isinstance(vocabulary, str) else vocabulary
    return lambda _, tokens: sum(token in wanted for token in tokens)


def _matches(pattern: str) -> Feature:
    return lambda text, _: len(re.findall(pattern, text))


SYNTACTIC_FEATURES: dict[str, Feature] = {
    "words": lambda _, tokens: len(tokens),
    "characters": lambda text, _: len(text),
    "mean_word_length": lambda _, tokens: sum(map(len, tokens)) / len(tokens),
    "long_words": lambda _, tokens: sum(len(token) > 6 for token in tokens),
    "repeated_words": lambda _, tokens: len(tokens) - len(set(tokens)),
    "sentences": _matches(r"\w[^.?!]*(?:[.?!]+|$)"),
    "commas": _matches("[,;:]"),
    "apostrophes": _matches("'"),
    "ends_in_question_mark": lambda text, _: text.endswith("?"),
    "opens_with_question_word": lambda _, tokens: tokens[0] in QUESTION_WORDS,
    "opens_with_auxiliary": lambda _, tokens: tokens[0] in AUXILIARIES,
    "question_words": _count(QUESTION_WORDS),
    "modals": _count("can could will would shall should may might must"),
    "determiners": _count("a an the this that these those some any each every"),
    "prepositions": _count("of in on at to for with by from under over behind near above below between about into"),
    "conjunctions": _count("and or but if whether because while although than"),
    "first_and_second_person": _count("i me my we us our you your"),
    "third_person": _count("he him his she her it its they them their"),
    "negations": _matches(r"(?i)\b(?:not|no|never|none|nothing|nobody|without)\b|n't"),
    "participles": _matches(r"\b\w{3,}(?:ing|ed)\b"),
}


def syntactic_features(questions: list[str]) -> np.ndarray:
    texts = ((text, words(text)) for text in map(tidy, questions))
    return np.array([[feature(*text) for feature in SYNTACTIC_FEATURES.values()] for text in texts], np.float32)
