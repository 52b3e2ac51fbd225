"""Faults that a round trip leaves in a question's grammar, which the guard is slow to see.

French and German have no progressive, and may ask a question in the word order of a statement.
"""

from itertools import pairwise

from vqagen.core.english import AUXILIARIES, QUESTION_WORDS
from vqagen.core.text import words

_MODALS = frozenset({"could", "would", "should", "might", "must", "will"})
_PEOPLE = frozenset({"i", "you", "we", "he", "she", "they"})
_BE, _DO = frozenset({"is", "are", "was", "were", "s"}), frozenset({"do", "does", "did"})


def _is_asked(text: list[str]) -> bool:
    """True of "Is it red?" and "Where is it?", but not of "It is red?" or "How many there are?"."""
    opens = text[0] in AUXILIARIES or not QUESTION_WORDS.isdisjoint(text[:3])
    return opens and not (text[-2:-1] == ["there"] and text[-1] in _BE)


def _is_progressive(text: list[str]) -> bool:
    return not _BE.isdisjoint(text) and _DO.isdisjoint(text) and any(word.endswith("ing") for word in text)


def _changes_verb(before: list[str], after: list[str]) -> bool:
    lost_verb = not AUXILIARIES.isdisjoint(before[:-1]) and (AUXILIARIES | _BE).isdisjoint(after[:-1])
    # "What is she drinking?" is about this photo, and "What does she drink?" about her habits.
    changed_aspect = any(
        _is_progressive(one) and not _DO.isdisjoint(other) for one, other in ((before, after), (after, before))
    )
    lost_perfect = "been" in before and "been" not in after and not {"is", "are"}.isdisjoint(after)
    lost_plural = after[:2] == ["how", "many"] and "is" in after and "is" not in before
    changed_mood = _MODALS.intersection(before) != _MODALS.intersection(after)
    return lost_verb or changed_aspect or lost_perfect or lost_plural or changed_mood


def _changes_pronoun(before: list[str], after: list[str]) -> bool:
    """Those languages do not part "it" from "that", or "what" from "which", where English does."""
    # "Is it cold?" is about the weather, and "Is that cold?" is not.
    points = "it" in before and "it" not in after and "that" in after
    # They shun the passive too, and so bring in a "you" who took the photo.
    new_person = not _PEOPLE.isdisjoint(set(after) - set(before))
    mixes_what_and_which = (before[0], after[0]) == ("which", "what") or after[:2] == ["which", "time"]
    return points or new_person or mixes_what_and_which


def _breaks_word(before: list[str], after: list[str]) -> bool:
    """As in "motocycle" or "bath room"."""
    lost = set(before) - set(after)
    shortened = {word[:at] + word[at + 1 :] for word in lost if len(word) > 7 for at in range(1, len(word) - 1)}
    is_split = any(one + other in lost for one, other in pairwise(after))
    return is_split or not shortened.isdisjoint(after)


def _changes_writing(question: str, round_trip: str) -> bool:
    lost_question_mark = question.rstrip().endswith("?") and "?" not in round_trip
    has_german_nouns = any(word.istitle() and word.lower() in question.split() for word in round_trip.split()[1:])
    return lost_question_mark or has_german_nouns


def changes_form(question: str, round_trip: str) -> bool:
    before, after = words(question), words(round_trip)
    if not (before and after):
        return False
    return (
        (_is_asked(before) and not _is_asked(after))
        or _changes_verb(before, after)
        or _changes_pronoun(before, after)
        or _breaks_word(before, after)
        or _changes_writing(question, round_trip)
    )
