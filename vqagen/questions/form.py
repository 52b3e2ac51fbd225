"""Faults that a round trip leaves in a question's grammar, which the guard is slow to see.

French and German have no progressive, and may ask a question in the word order of a statement.
"""

from vqagen.questions.english import AUXILIARIES, QUESTION_WORDS
from vqagen.questions.text import words

_MODALS = frozenset({"could", "would", "should", "might", "must", "will"})
_BE, _DO = frozenset({"is", "are", "was", "were", "s"}), frozenset({"do", "does", "did"})


def _is_asked(text: list[str]) -> bool:
    """True of "Is it red?" and "Where is it?", but not of "It is red?" or "How many there are?"."""
    opens = text[0] in AUXILIARIES or not QUESTION_WORDS.isdisjoint(text[:3])
    return opens and not (text[-2:-1] == ["there"] and text[-1] in _BE)


def _is_progressive(text: list[str]) -> bool:
    return not _BE.isdisjoint(text) and _DO.isdisjoint(text) and any(word.endswith("ing") for word in text)


def changes_form(question: str, round_trip: str) -> bool:
    before, after = words(question), words(round_trip)
    if not (before and after):
        return False
    lost_word_order = _is_asked(before) and not _is_asked(after)
    lost_verb = not AUXILIARIES.isdisjoint(before) and (AUXILIARIES | _BE).isdisjoint(after)
    # "What is she drinking?" is about this photo, and "What does she drink?" about her habits.
    became_habit = _is_progressive(before) and not _DO.isdisjoint(after)
    changed_mood = _MODALS.intersection(before) != _MODALS.intersection(after)
    return lost_word_order or lost_verb or became_habit or changed_mood
