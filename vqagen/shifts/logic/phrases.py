"""A small grammar of the phrases in a plain question. Each function says whether some words can be such a phrase.

It errs towards yes. A question is used only if it can be read in one way, so an extra reading costs a row, and a
missing one may cost a label.
"""

from collections.abc import Callable
from functools import lru_cache

from vqagen.shifts.logic import word_classes as kind

Words = tuple[str, ...]
Phrase = Callable[[Words], bool]

_remembered = lru_cache(maxsize=10_000)
_LINKING_VERBS = ("look", "seem", "appear", "feel", "get", "become")
_PREPOSITION_OPENINGS = (("next", "to"), ("upside", "down"))


def _joins(words: Words, first: Phrase, second: Phrase) -> bool:
    return any(first(words[:at]) and second(words[at:]) for at in range(1, len(words) + 1))


def _describes(word: str) -> bool:
    return kind.is_adjective(word) or kind.is_participle(word) or kind.is_gerund(word) or "-" in word


def is_nominal(words: Words) -> bool:
    """A noun and what stands before it, but for a determiner: "big red fire truck"."""
    if not words or not kind.is_noun(words[-1]):
        return False
    has_noun = False
    for word in words[:-1]:
        if kind.is_possessor(word):
            has_noun = False
        elif kind.is_noun(word) and not kind.is_plural(word):
            has_noun = has_noun or not kind.is_adjective(word)
        # After a noun, "riding" is the verb: "man riding horses".
        elif has_noun or not (_describes(word) or word in kind.NUMBERS or word.isdecimal() or word == "other"):
            return False
    return True


def is_noun_phrase(words: Words) -> bool:
    if (len(words) == 1 and words[0] in kind.OBJECT_PRONOUNS) or words == ("each", "other"):
        return True
    if words[:1] and words[0] in kind.QUANTIFIERS:
        words = words[1:]
    has_determiner = bool(words) and words[0] in kind.DEFINITE | kind.ARTICLES
    return is_nominal(words[has_determiner:])


@_remembered
def is_tail(words: Words) -> bool:
    """What may follow a whole clause, if anything does: "on the bed", "outside", "to eat it"."""
    if not words:
        return True
    first, rest = words[0], words[1:]
    if words == ("right", "side", "up"):
        return True
    if words[:2] in _PREPOSITION_OPENINGS:
        return is_tail(rest)
    if (first in kind.PARTICLES or kind.is_adverb(first)) and is_tail(rest):
        return True
    if first == "to" and is_verb_phrase(rest):
        return True
    if first not in kind.PREPOSITIONS or not rest:
        return False
    return is_complement(rest) or (first == "for" and kind.is_gerund(rest[0]) and is_complement(rest[1:]))


@_remembered
def is_complement(words: Words) -> bool:
    """What may follow a verb."""
    return is_tail(words) or _joins(words, is_noun_phrase, is_tail)


def _is_adjective_phrase(words: Words) -> bool:
    if words and (words[0] in kind.DEGREES | kind.SHADES or kind.is_adverb(words[0])):  # noqa: SIM102
        if _is_adjective_phrase(words[1:]):
            return True
    return bool(words) and (kind.is_adjective(words[0]) or kind.is_participle(words[0])) and is_tail(words[1:])


def is_verb_phrase(words: Words) -> bool:
    """From a verb in its plain form: "have a hat", "look old", "be a kitchen"."""
    verb, rest = (words[0], words[1:]) if words else ("", ())
    if verb == "be":
        return is_predicate(rest)
    return (kind.is_verb(verb) and is_complement(rest)) or (verb in _LINKING_VERBS and _is_adjective_phrase(rest))


def is_perfect(words: Words) -> bool:
    """What follows "has": "been cut", "hit the ball"."""
    if words[:1] == ("been",):
        return is_predicate(words[1:])
    return bool(words) and kind.is_participle(words[0]) and is_complement(words[1:])


@_remembered
def is_predicate(words: Words) -> bool:
    """What follows "is", but for a bare noun, which could as well be the end of the subject."""
    if not words:
        return False
    first, rest = words[0], words[1:]
    if (first in ("all", "both", "being") or kind.is_adverb(first)) and is_predicate(rest):
        return True
    if first in kind.ARTICLES | kind.POSSESSIVES | {"the"}:
        return bool(rest) and is_complement(words)
    if first == "having" or kind.is_gerund(first):
        return is_complement(rest) or (first in ("looking", "getting") and _is_adjective_phrase(rest))
    if kind.is_participle(first) and len(rest) == 1 and kind.is_adjective(rest[0]):
        return True
    return _is_adjective_phrase(words) or is_tail(words)
