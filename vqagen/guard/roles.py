"""Who does what to whom: the same words can ask another question in another order."""

import re

from vqagen.guard import lexicon
from vqagen.guard.reading import Reading, is_content

_DETERMINERS = frozenset({"a", "an", "the", "this", "that", "these", "those", "any", "some", "s", "their", "its"})
_ATTRIBUTES = lexicon.COLORS | lexicon.NUMBERS | lexicon.terms("big small height short young old left right top bottom")
_BE = frozenset({"is", "are", "was", "were", "been"})
_PARTICIPLE_ENDINGS = ("ed", "en", "ld", "wn", "rn", "ght")
_NOT_VERBS = lexicon.OBJECTS | lexicon.QUANTIFIERS | lexicon.terms("color activity")
_LINKS = lexicon.RELATIONS | {"than", "with", "from", "to"}


def noun_phrase_after(reading: Reading, position: int) -> list[str]:
    phrase: list[str] = []
    for term in reading.terms[position + 1 :]:
        if is_content(term) and term not in _LINKS:
            phrase.append(term)
        elif term != "s" and (phrase or term not in _DETERMINERS | {"of"}):
            break
    return phrase


def _object_of(reading: Reading, term: str) -> tuple[set[str], set[str]]:
    """The words that a verb or relation applies to, and those on its other side."""
    position = reading.terms.index(term)
    # In "what toy is the dog biting", the toy comes first without being the subject.
    asked_about = {
        word
        for at, asks in enumerate(reading.terms)
        if asks in ("what", "which")
        for word in noun_phrase_after(reading, at)
    }
    before = {word for word in reading.terms[:position] if is_content(word)} - asked_about
    following = reading.terms[position + 1 : position + 2]
    if term in _LINKS and reading.terms[position - 1] == "s":
        return before, set()
    if term in _LINKS:
        return set(noun_phrase_after(reading, position)), before
    if following == ["by"]:
        return before, set(noun_phrase_after(reading, position + 1))
    if following and following[0] in _DETERMINERS - {"s", "that"}:
        return set(noun_phrase_after(reading, position)), before
    is_passive = reading.spelling(term).endswith(_PARTICIPLE_ENDINGS) and not _BE.isdisjoint(reading.terms[:position])
    return (before, set()) if is_passive else (set(), before)


def _takes_object(reading: Reading, term: str) -> bool:
    position = reading.terms.index(term)
    if term in _NOT_VERBS and not reading.spelling(term).endswith("ing"):
        return False
    return not (_DETERMINERS - {"s", "that"} | {"by"}).isdisjoint(reading.terms[position + 1 : position + 2])


def _pairs_with_next(reading: Reading, firsts: frozenset[str]) -> dict[str, str]:
    pairs = zip(reading.terms, reading.terms[1:], strict=False)
    return {first: second for first, second in pairs if first in firsts and is_content(second)}


def _owners(reading: Reading) -> set[tuple[str, str]]:
    line = " ".join(term for term in reading.terms if term not in ("the", "a", "an", "this", "that"))
    by_of = {(owner, owned) for owned, owner in re.findall(r"(?=\b(\w+) of (\w+))", line)}
    return by_of | set(re.findall(r"(?=\b(\w+) s (\w+))", line))


def roles_changed(original: Reading, rewrite: Reading) -> bool:
    for term in set(original.terms) & set(rewrite.terms):
        if original.terms.count(term) > 1 or rewrite.terms.count(term) > 1:
            continue
        if term in _LINKS or (is_content(term) and (_takes_object(original, term) or _takes_object(rewrite, term))):
            (old_object, old_subject), (new_object, new_subject) = _object_of(original, term), _object_of(rewrite, term)
            if (new_object - old_object) & old_subject and not new_object & old_object:
                return True
            if (old_object - new_object) & new_subject and not new_object & old_object:
                return True
    old, new = _pairs_with_next(original, _ATTRIBUTES), _pairs_with_next(rewrite, _ATTRIBUTES)
    if any(new.get(attribute, noun) != noun and new[attribute] in original.terms for attribute, noun in old.items()):
        return True
    return bool({(owned, owner) for owner, owned in _owners(original)} & _owners(rewrite) - _owners(original))
