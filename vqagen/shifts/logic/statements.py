"""From a yes/no question to the statement that it asks about: "Does he have a hat?" to "he has a hat"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from vqagen.core.lexicon import verb_forms
from vqagen.core.text import tidy
from vqagen.shifts.agreement import Unsure
from vqagen.shifts.logic import phrases
from vqagen.shifts.logic import word_classes as kind
from vqagen.shifts.logic.phrases import Phrase, Words

_MOST_WORDS = 20
_BE = ("is", "are", "was", "were")
_TENSE_OF_DO = {"do": None, "does": "VBZ", "did": "VBD"}
_FOLLOWED_BY: dict[str, Phrase] = {
    **dict.fromkeys(_BE, phrases.is_predicate),
    **dict.fromkeys([*_TENSE_OF_DO, "can", "could", "will", "would"], phrases.is_verb_phrase),
    **dict.fromkeys(["has", "have"], phrases.is_perfect),
}
_WANTS_A_PLURAL = {"is": False, "was": False, "does": False, "has": False}
_WANTS_A_PLURAL |= {"are": True, "were": True, "do": True, "have": True}

_PLAIN = re.compile(r"([A-Za-z0-9' -]+)\??")
_NEGATIVE = re.compile(r"\b(?:not|no|never|none|nothing|nobody|neither|nor|cannot|without|false|true)\b|n't")
_CLAUSES = re.compile(
    r" (?:and|or|but|if|whether|because|while|when|where|why|how|what|which|who|whose|is|are|was|were|has|does)\b"
)
# These belong in questions, and would be wrong in a statement.
_ONLY_IN_QUESTIONS = re.compile(r"\b(?:yet|ever|either|much|at all|anywhere|really|possibly)\b")
# Here "any" means "every", so "some" cannot take its place: "taller than any tree".
_ANY_AS_EVERY = re.compile(
    r"\b(?:than|lack\w*|unable|too|free|clear|empty|devoid|far|away|missing|before|like|avoid\w*)\b.* any"
    r"|\b(?:at|to|by|above|below|over|under) any"
)
# The word before the verb may be part of it: "Is the guy roller skating?"
_FIRST_PARTS_OF_VERBS = ("roller", "ice", "water", "wind", "kite", "snow", "figure", "rock", "sky", "window", "speed")
_PLACES = ("back", "front", "middle", "left", "right", "top", "bottom", "center", "corner")
_WRONG_ARTICLE = re.compile(r"\ba [aeio]|\ban [bcdgjkpqtvwyz]")
# With these, a "not" could be read in two ways: "all the dogs are not asleep".
_HAS_SCOPE = kind.QUANTIFIERS - {"any", "other", "another"} | {"everyone", "someone", "somebody", "something"}
_HAS_SCOPE |= kind.NUMBERS | {"lot", "lots", "few", "couple", "probably", "likely", "mostly", "usually", "than"}
_IN_STATEMENTS = {"any": "some", "anyone": "someone", "anybody": "somebody", "anything": "something"}
_NOBODY = {"someone": "no one", "somebody": "nobody", "something": "nothing"}
# The grammar reads this as one word.
_BLACK_AND_WHITE = re.compile(r"\b(black) (?:and|&) (white)\b", re.IGNORECASE)
_QUANTITY = re.compile(r"^(?:(?:more|less|fewer) than |at least |only |lots of )")


class Statement(NamedTuple):
    affirmed: str
    denied: str | None
    """None if English has no plain way to deny it."""


def statement_of(question: str) -> Statement:
    plain = _PLAIN.fullmatch(_BLACK_AND_WHITE.sub(r"\1-and-\2", tidy(question)))
    written = plain[1].split() if plain else []
    lowered = " ".join(written).lower()
    if not 2 < len(written) <= _MOST_WORDS or written[0].lower() not in _FOLLOWED_BY:
        raise Unsure("not_a_plain_question")
    # Capitals then no longer show which words are names.
    if 2 * sum(word[0].isupper() for word in written[1:]) > len(written) or "Any" in written:
        raise Unsure("not_a_plain_question")
    if _NEGATIVE.search(lowered):
        raise Unsure("already_negative")
    if _CLAUSES.search(lowered):
        raise Unsure("several_clauses")
    if any(pattern.search(lowered) for pattern in (_ONLY_IN_QUESTIONS, _ANY_AS_EVERY, _WRONG_ARTICLE)):
        raise Unsure("grammar_unsure")
    auxiliary, *rest = lowered.split()
    words = tuple(rest)
    if words[0] in kind.DEFINITE | kind.SUBJECT_PRONOUNS:
        written[1] = words[0]
    if words[0] == "there" and auxiliary in _BE:
        statement = _of_existence(auxiliary, words[1:], written[2:])
    else:
        length = _subject_length(auxiliary, words)
        statement = _of_a_subject(written[1 : 1 + length], auxiliary, written[1 + length :])
    has_scope = any(word in _HAS_SCOPE or word.isdecimal() for word in words if word != "someone" or word != words[0])
    return statement._replace(denied=None) if has_scope else statement


def _sentence(*words: str) -> str:
    return " ".join(words).replace("-and-", " and ")


def _affirming(words: list[str]) -> list[str]:
    return [_IN_STATEMENTS.get(word, word) for word in words]


def _agrees(auxiliary: str, is_plural: bool | None) -> bool:
    return is_plural is None or _WANTS_A_PLURAL.get(auxiliary, is_plural) == is_plural


def _of_existence(be: str, words: Words, written: list[str]) -> Statement:
    thing = tuple(_QUANTITY.sub("", " ".join(words)).split())

    def ends_its_noun(at: int) -> bool:
        is_whole = at == len(thing) or phrases.is_predicate(thing[at:])
        return is_whole and phrases.is_noun_phrase(thing[:at]) and _agrees(be, kind.is_plural(thing[at - 1]))

    is_definite = bool(thing) and thing[0] in kind.DEFINITE
    if is_definite or not any(map(ends_its_noun, range(1, len(thing) + 1))):
        raise Unsure("grammar_unsure")
    first, *rest = _affirming(written[:1]) + written[1:]
    if thing != words or first in ("another", "other"):
        denial = None
    elif first in _NOBODY:
        denial = _sentence("there", be, _NOBODY[first], *rest)
    else:
        denial = _sentence("there", be, "no", *(rest if words[0] in ("a", "an", "any") else written))
    return Statement(_sentence("there", be, *_affirming(written)), denial)


def _of_a_subject(subject: list[str], auxiliary: str, rest: list[str]) -> Statement:
    stated = _affirming(subject)
    if auxiliary in _TENSE_OF_DO:
        tense = _TENSE_OF_DO[auxiliary]
        forms = verb_forms(rest[0].lower(), tense) if tense else (rest[0],)
        if not forms or rest[0].lower() == "be":
            raise Unsure("grammar_unsure")
        predicate = [forms[0], *rest[1:]]
    else:
        predicate = [auxiliary, *rest]
    if stated[0] in _NOBODY:
        denial = _sentence(_NOBODY[stated[0]], *predicate)
    elif stated != subject or auxiliary == "could":  # "Could not be" may be read as "might not be".
        denial = None
    else:
        denial = _sentence(*subject, "cannot" if auxiliary == "can" else f"{auxiliary} not", *rest)
    return Statement(_sentence(*stated, *_affirming(predicate)), denial)


class _Reading(NamedTuple):
    length: int
    """Of the subject, in words."""
    is_trusted: bool
    """Another reading only shows that the question is ambiguous."""


def _subject_length(auxiliary: str, words: Words) -> int:
    readings = list(_readings(auxiliary, words))
    if len({reading.length for reading in readings}) != 1 or not any(reading.is_trusted for reading in readings):
        raise Unsure("grammar_unsure")
    return readings[0].length


def _readings(auxiliary: str, words: Words) -> Iterator[_Reading]:
    first, follows = words[0], _FOLLOWED_BY[auxiliary]
    if words[:2] == ("you", "see") and auxiliary in ("do", "can") and follows(words[1:]):
        yield _Reading(1, is_trusted=True)
    if first in kind.SUBJECT_PRONOUNS | kind.DEMONSTRATIVES:
        is_plural = first in ("they", "these", "those")
        if follows(words[1:]) or (auxiliary in _BE and _is_bare_noun(first, words[1:])):
            # A long one may narrow it: "Is everyone shown on the field on the same team?"
            is_narrowed = first == "everyone" and sum(word in kind.PREPOSITIONS for word in words) > 1
            yield _Reading(1, _agrees(auxiliary, is_plural) and not is_narrowed)
    for length in range(2, len(words)):
        if follows(words[length:]):
            yield from (_Reading(length, each) for each in _as_subject(auxiliary, words[:length], words[length]))
        elif auxiliary in _BE and phrases.is_nominal(words[length:]) and _ends_in_a_place(words[:length]):
            # "Is the meat in the sandwich chicken?" does not ask where the meat is.
            yield _Reading(length, is_trusted=False)


def _ends_in_a_place(words: Words) -> bool:
    """Whether they could be a subject that ends as "the meat in the sandwich" does."""
    for at in range(2, len(words) - 2):
        if words[at] in kind.PREPOSITIONS and words[at + 1] in kind.DEFINITE and phrases.is_nominal(words[at + 2 :]):
            has_a_verb = any(kind.is_gerund(word) and not kind.is_noun(word) for word in words[:at])
            return not has_a_verb and (words[-1] in _PLACES or not kind.is_adjective(words[-1]))
    return False


def _is_bare_noun(pronoun: str, words: Words) -> bool:
    """As in "Is it daytime?". After "this", more than one word could be the subject's own: "Is this room big?"."""
    if pronoun in ("this", "that"):
        return len(words) == 1 and phrases.is_nominal(words) and not kind.is_plural(words[0])
    if pronoun in ("these", "those"):
        return phrases.is_nominal(words) and bool(kind.is_plural(words[-1]))
    return pronoun in ("it", "they") and phrases.is_nominal(words)


def _as_subject(auxiliary: str, words: Words, next_word: str) -> Iterator[bool]:
    """For each way in which the words can be a subject, whether it is trusted."""
    start = 0
    if words[0] in ("all", "both", "any"):
        start = 2 if words[1] == "of" else 1
    if start < len(words) and words[start] in kind.DEFINITE:
        start += 1
    # "Is a man here?" asks whether there is one, and "Is a lion dangerous?" is about all of them.
    if not start:
        return
    for end in range(start + 1, len(words) + 1):
        rest = words[end:]
        if not phrases.is_nominal(words[start:end]):
            continue
        is_sound = _is_sound_subject(auxiliary, words[:end], next_word)
        if not rest:
            yield is_sound
        elif rest[0] in {*kind.PREPOSITIONS, "next"} and _ends_in_a_noun(rest):
            # In "Is the cat on a bed in a room?", the first reading is the one meant.
            yield is_sound and next_word not in kind.PREPOSITIONS
        elif (
            next_word not in kind.PREPOSITIONS | kind.PARTICLES and phrases.is_predicate(rest) and _ends_in_a_noun(rest)
        ):
            yield False


def _is_sound_subject(auxiliary: str, words: Words, next_word: str) -> bool:
    first, before, noun = words[0], words[-2], words[-1]
    is_plural = kind.is_plural(noun)
    if first in kind.DEMONSTRATIVES:
        # The "this" may stand alone: "Is this good weather for sailing?"
        could_stand_alone = kind.is_adjective(noun) or (kind.is_adjective(words[1]) and next_word in ("for", "to"))
        if could_stand_alone or is_plural not in (None, first in ("these", "those")):
            return False
    if next_word == "of" and noun not in ("picture", "photo", "image"):
        return False
    if noun in _FIRST_PARTS_OF_VERBS and kind.is_noun(before) and kind.is_gerund(next_word):
        return False
    could_describe = kind.is_adjective(noun) and kind.is_noun(before) and not kind.is_adjective(before)
    return _agrees(auxiliary, is_plural) and not (could_describe and noun != "light")


def _ends_in_a_noun(words: Words) -> bool:
    return len(words) > 1 and kind.is_noun(words[-1]) and phrases.is_complement(words[1:])
