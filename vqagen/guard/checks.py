"""The explicit checks. Each names the reason that it rejects with."""

import re
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

from vqagen.guard import lexicon
from vqagen.guard.reading import AUXILIARIES, QUESTION_WORDS, REQUEST, SIGHTING, Reading, is_content, read
from vqagen.guard.roles import noun_phrase_after, roles_changed
from vqagen.questions.text import words

_COMMON_PREPOSITIONS = frozenset({"in", "on", "at"})
_OBJECTS = lexicon.OBJECTS | {"he", "she"}
_NEED_A_NEW_STAND_IN = _COMMON_PREPOSITIONS | lexicon.terms("man woman person ride")
_SHOWS_EXISTENCE = lexicon.terms(
    "there any present visible seen shown exist exists appear appears contain have found"
) | {SIGHTING}
_PICTURE = re.compile(r"\b(?:of|on) (?:the|this) (?:picture|photo|photograph|image|pic)\b")
_KINDS = lexicon.terms("kind kinds type types sort sorts variety species")
_FINAL_PREPOSITIONS = ({"for"}, {"from", "of"}, {"with"}, {"about"})
_NEGATING_PREFIXES = ("un", "in", "im", "non", "dis", "ir", "il")
_SECOND_QUESTION = re.compile(rf"\b(?:and|also|plus),? (?:{'|'.join([*QUESTION_WORDS, *AUXILIARIES, REQUEST])})\b")
_PAST = re.compile(r"\b(?:was|were|did|had|there been)\b")
_PERFECT = re.compile(r"\bha(?:s|ve) (?!there)(?:\w+ )*(?:been|\w+ed)\b")
_FUTURE = re.compile(r"\b(?:will|going to|gonna)\b")


class Pair:
    def __init__(self, original: str, rewrite: str) -> None:
        self.original, self.rewrite = read(original), read(rewrite)

    @cached_property
    def dropped(self) -> list[str]:
        """The original's content terms that nothing in the rewrite accounts for."""
        return _unexplained(self.original, self.rewrite)

    @cached_property
    def added(self) -> list[str]:
        return [
            term
            for term in _unexplained(self.rewrite, self.original)
            if term not in lexicon.ADDITIONS
            and lexicon.ADDABLE_WITH.get(term, frozenset()).isdisjoint(self.original.terms)
            and not self._brings_its_own_noun(term)
        ]

    def _brings_its_own_noun(self, term: str) -> bool:
        """As in "in a seated position": the noun is then judged, and its preposition is not."""
        if term not in _COMMON_PREPOSITIONS:
            return False
        phrase = noun_phrase_after(self.rewrite, self.rewrite.terms.index(term))
        if not phrase:
            return self.original.kind == "where" or f"{term} which" in self.rewrite.core
        return phrase[-1] not in self.original.terms

    @cached_property
    def inserted(self) -> set[str]:
        """Added terms that stand in a clause of the question itself, not in a remark around it."""
        clauses = [
            {term for term, _ in lexicon.to_terms(words(part))} for part in re.split(r"[,.?!:;]", self.rewrite.core)
        ]
        return {term for clause in clauses if clause & {*self.original.content} for term in clause & {*self.added}}

    def changed(self, terms: frozenset[str]) -> bool:
        return not terms.isdisjoint(self.dropped + self.added)

    @property
    def touches_objects_or_relations(self) -> bool:
        return self.changed(_OBJECTS) or self.changed_within_question(lexicon.RELATIONS)

    def changed_within_question(self, terms: frozenset[str]) -> bool:
        """For words that a remark such as "I am not good at this" may use freely."""
        return not terms.isdisjoint([*self.dropped, *self.inserted])


def _unexplained(reading: Reading, other: Reading) -> list[str]:
    present = set(other.terms) | ({"pictur"} if _PICTURE.search(other.plain) and "there" not in other.terms else set())

    def is_implied(term: str) -> bool:
        if term == "have" and _PERFECT.search(reading.core):
            return True
        # "On the giraffe" may become "the giraffe has", but a "has" on both sides explains nothing.
        stand_ins = present - set(reading.terms) if term in _NEED_A_NEW_STAND_IN else present
        return not stand_ins.isdisjoint(lexicon.IMPLIED_BY.get(term, ()))

    return [term for term in dict.fromkeys(reading.content) if term not in present and not is_implied(term)]


def _malformed(pair: Pair) -> bool:
    stray = set(pair.rewrite.text) - set(pair.original.text)
    if any(character in "{}[]<>|\\*#_=\ufffd" or not character.isprintable() for character in stray):
        return True
    if any(character.isalpha() and ord(character) > 0x24F for character in stray):
        return True
    answers_itself = re.search(r"(?:^|[,:.?!] )(?:yes|no|yeah|nope)(?:[,.!]|$)", pair.rewrite.plain)
    return bool(answers_itself) or (pair.rewrite.kind is None and pair.original.kind is not None)


def _questions_in(reading: Reading) -> int:
    def asks_something(sentence: list[tuple[str, str]]) -> bool:
        terms = {term for term, _ in sentence}
        asks = terms & (QUESTION_WORDS | {REQUEST}) or sentence[0][1] in AUXILIARIES
        return bool(asks) and any(is_content(term) and term != "you" for term in terms)

    return sum(map(asks_something, reading.sentences)) + len(_SECOND_QUESTION.findall(reading.core))


def _extra_demand(pair: Pair) -> bool:
    if _questions_in(pair.rewrite) > max(1, _questions_in(pair.original)):
        # Asking the same thing twice demands nothing more.
        new_question_words = QUESTION_WORDS.intersection(pair.rewrite.terms).difference(pair.original.terms)
        if pair.added or pair.dropped or new_question_words or _SECOND_QUESTION.search(pair.rewrite.core):
            return True
    return not pair.dropped and not lexicon.DEMANDS.isdisjoint(pair.added) and not _answer_type(pair)


def _answer_type(pair: Pair) -> bool:
    return (pair.original.kind or "yes/no") != (pair.rewrite.kind or "yes/no") or pair.changed(frozenset({"or"}))


def _number(pair: Pair) -> bool:
    return pair.changed(lexicon.NUMBERS) or any(term[0].isdigit() for term in pair.dropped + pair.added)


def _antonym(pair: Pair) -> bool:
    return any(
        any(old in group and new in group for group in lexicon.OPPOSITES)
        or any(new == prefix + old or old == prefix + new for prefix in _NEGATING_PREFIXES)
        for old in pair.dropped
        for new in pair.added
    )


def _plural_changed(pair: Pair) -> bool:
    if pair.original.kind == "count" or "there" in pair.original.terms:
        return False

    def is_plural(reading: Reading, term: str) -> bool:
        spelling = reading.spelling(term)
        return bool(re.search(r"(?<![su])s$|men$|^(?:people|children|feet|mice|cattle)$", spelling))

    # "The wall color" and "the animal species" say nothing about how many there are.
    compounds = {
        term
        for reading in (pair.original, pair.rewrite)
        for term, following in pairwise(reading.terms)
        if following in ("color", "s") or following in _KINDS
    }
    shared = lexicon.OBJECTS.intersection(pair.original.content, pair.rewrite.content) - compounds
    return any(is_plural(pair.original, term) != is_plural(pair.rewrite, term) for term in shared)


def _existence_changed(pair: Pair) -> bool:
    """ "Is there a dog?" and "Is this a dog?" share every content word."""
    sides = (pair.original, pair.rewrite), (pair.rewrite, pair.original)
    return pair.original.kind == "yes/no" and any(
        "there" in one.terms and _SHOWS_EXISTENCE.isdisjoint(other.terms) for one, other in sides
    )


def _counts_something_else(pair: Pair) -> bool:
    """Kinds of fruit, or fruits."""
    return pair.original.kind == "count" and _KINDS.isdisjoint(pair.original.terms) != _KINDS.isdisjoint(
        pair.rewrite.terms
    )


def _object(pair: Pair) -> bool:
    """An object exchanged for a word that the lexicon lacks (boat, watercraft) is left to the models."""
    dropped, added = _OBJECTS.intersection(pair.dropped), _OBJECTS.intersection(pair.added)
    return bool((dropped and (added or not pair.added)) or (added & pair.inserted and not pair.dropped))


def _relation(pair: Pair) -> bool:
    changed = lexicon.RELATIONS.intersection([*pair.dropped, *pair.inserted])
    # A common preposition that comes or goes with its verb ("written on") is left to the models.
    if changed - _COMMON_PREPOSITIONS - {"up"} or (changed and lexicon.RELATIONS.issuperset(pair.dropped + pair.added)):
        return True
    # A preposition left at the end is what is asked about: "Where is it from?", "What is it for?"
    return any(
        sentence[-1][0] in group and group.isdisjoint(other.terms)
        for one, other in ((pair.original, pair.rewrite), (pair.rewrite, pair.original))
        for sentence in one.sentences
        for group in _FINAL_PREPOSITIONS
    )


def _tense_changed(pair: Pair) -> bool:
    one, other = pair.original.core, pair.rewrite.core
    if _PERFECT.search(one) or _PERFECT.search(other):  # It stands for either "is mowed" or "was mowed".
        return bool(_FUTURE.search(one)) != bool(_FUTURE.search(other))
    return any(bool(tense.search(one)) != bool(tense.search(other)) for tense in (_PAST, _FUTURE))


CHECKS: list[tuple[str, Callable[[Pair], bool]]] = [
    ("malformed", _malformed),
    ("extra_demand", _extra_demand),
    ("answer_type", _answer_type),
    ("other_question", lambda pair: not lexicon.DEMANDS.isdisjoint(pair.added)),
    ("changed_negation", lambda pair: pair.changed_within_question(lexicon.NEGATIONS)),
    ("changed_number", _number),
    ("changed_color", lambda pair: pair.changed(lexicon.COLORS)),
    ("changed_quantifier", lambda pair: pair.changed_within_question(lexicon.QUANTIFIERS)),
    ("antonym", _antonym),
    ("changed_object", _object),
    ("changed_relation", _relation),
    ("changed_roles", lambda pair: roles_changed(pair.original, pair.rewrite)),
    ("changed_number", _plural_changed),
    ("changed_detail", lambda pair: bool(pair.dropped) and not pair.added),
    ("changed_detail", _existence_changed),
    ("changed_detail", _counts_something_else),
    ("changed_detail", _tense_changed),
]


def failed_check(pair: Pair) -> str | None:
    return next((reason for reason, fails in CHECKS if fails(pair)), None)


def leaks_answer(original: str, rewrite: str, answer: str | None) -> bool:
    """Whether the rewrite brings in the words of the answer, or their synonyms."""
    if answer is None:
        return False
    if answer.strip().lower() in ("yes", "no"):
        stated = re.compile(rf"(?<!or )\b{answer.strip().lower()}(?:[,.!]|$)")
        return bool(stated.search(read(rewrite).plain)) and not stated.search(read(original).plain)

    def terms_of(text: str) -> set[str]:
        return {term for term, _ in lexicon.to_terms(words(text))}

    telling = {term for term in terms_of(answer) - terms_of(original) if is_content(term)}
    return bool(telling) and telling <= set(read(rewrite).terms)
