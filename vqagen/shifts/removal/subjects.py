"""Which classes of object a question concerns, and which it counts. Words are matched whole, by `words.toml`."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

from vqagen.core.lexicon import lemmas, singular
from vqagen.core.paths import shipped
from vqagen.core.text import tidy, words
from vqagen.core.toml_files import read_toml

# Its classes have nothing in common, whereas those of any other group may be taken for each other.
_ODD_GROUP = "others"
# These say little about what is meant: "Are they red?" may be about apples.
_VAGUE = frozenset(["they", "their", "them", "sit", "lie", "lay", "sleep", "fly", "play"])
_RELATIVE_WORDS = "left right back top bottom side close both all and or not no with same different hands"
_RELATIVE = frozenset(_RELATIVE_WORDS.split())
# "The number of the player" is on his shirt.
_COUNTING = re.compile(r"(?:how many|(?:what is the )?(?:total )?number of(?! (?:the|this|that|his|her) )) (.+)")
# These ask how many there could be: "How many people can sit on the bench?"
_CAPACITY = re.compile(r"\b(?:can(?! you see| be seen| you count)|could|for|do|does)\b(?! you see| you count)")
# In "Is it on the wall?", the subject may be any object at all.
_UNNAMED_SUBJECT = re.compile(
    r"\b(?:it|this|that|these|those|they|one|is|are) (?:in|on|by|at|with|made) (?!(?:the|this) (?:picture|photo|image))"
    r"|^what (?:is|are) (?:it|they) \w+ing"
)
# Nor does a passive name who acts: "Is the kite being flown?"
_UNNAMED_AGENT = "being"
# Unless it is the photo itself, a picture is an object, and one without an outline.
_ANOTHER_PICTURE = re.compile(
    r"(?<!\bthe )(?<!\bthis )(?<!\bin )\b(?:picture|photo|image|frame)|(?:picture|photo|frame)s"
)
_IN_THE_PICTURE = r"(?:in|on) (?:the|this) (?:picture|photo|photograph|image|pic|scene|shot|frame)"
_IN_VIEW = re.compile(
    rf"(?:(?:are|is)(?: there)?|(?:can|do) you (?:see|count)|can be seen|appear)?"
    rf"(?: ?(?:visible|shown|seen|pictured|present|depicted|here|total|in total|{_IN_THE_PICTURE}))*"
)
_ENDS_THE_NOUN = re.compile(r" (?=(?:are|is|can|do|does|have|has|in|on|at|of|appear|visible|shown|pictured|total)\b)")


class _Vocabulary(NamedTuple):
    classes: frozenset[str]
    surfaces: frozenset[str]
    neutral: frozenset[str]
    names: dict[str, set[str]]
    hints: dict[str, set[str]]
    alike: dict[str, set[str]]


@cache
def _vocabulary() -> _Vocabulary:
    table = read_toml(shipped("shifts.removal", "words.toml"), "word list")
    groups = table["groups"]
    classes = frozenset(name for members in groups.values() for name in members)

    def by_word(section: str) -> dict[str, set[str]]:
        found = defaultdict(set)
        for name, listed in table[section].items():
            for word in listed.split():
                found[word].update(groups.get(name, [name]))
        return dict(found)

    alike = {name: {name} for name in classes}
    for group in groups.keys() - {_ODD_GROUP}:
        for name in groups[group]:
            alike[name].update(groups[group])
    surfaces, neutral = (frozenset(table[key].split()) for key in ("surfaces", "neutral"))
    return _Vocabulary(classes, surfaces, neutral, by_word("names"), by_word("hints"), alike)


def is_understood(category: str) -> bool:
    """Only of COCO's classes is it known which words concern them."""
    return category in _vocabulary().classes


def _forms(word: str) -> set[str]:
    return {word, singular(word), *(lemma for each in lemmas(word).values() for lemma in each)}


def _named(phrase: list[str], categories: Collection[str]) -> set[str]:
    """The classes that one word, or two, are a name for."""
    vocabulary, found = _vocabulary(), set()
    for last in {phrase[-1], singular(phrase[-1]), phrase[-1].removesuffix("ses")}:
        name = " ".join([*phrase[:-1], last])
        found |= vocabulary.names.get(name, set())
        if name in vocabulary.classes or name in categories:
            found.add(name)
    return found


class Concerns(NamedTuple):
    classes: set[str]
    """All that the text may be about, with those that look like them."""
    has_subject: bool
    has_surface: bool
    lacks_an_outline: bool
    """Whether it names a class of which the photo has no outline, nor of any like it."""
    has_unknown_word: bool


def concerns_of(text: str, categories: Collection[str]) -> Concerns:
    vocabulary, said = _vocabulary(), words(tidy(text))
    classes: set[str] = set()
    named_classes = []
    has_subject, has_unknown_word = False, _UNNAMED_AGENT in said or bool(_ANOTHER_PICTURE.search(" ".join(said)))
    in_a_name = set()
    for at in range(len(said) - 1):
        if named := _named(said[at : at + 2], categories):
            classes |= named
            named_classes.append(named)
            in_a_name |= {at, at + 1}
    for at, word in enumerate(said):
        forms = _forms(word)
        named = _named([word], categories)
        if named and at not in in_a_name and word not in vocabulary.neutral:
            named_classes.append(named)
        brought = named.union(*(vocabulary.hints.get(form, ()) for form in forms))
        classes |= brought
        is_a_thing = bool(brought) and forms.isdisjoint(_VAGUE | vocabulary.neutral)
        has_subject |= is_a_thing or at in in_a_name
        is_known = brought or at in in_a_name or word.isdecimal() or forms & (vocabulary.neutral | vocabulary.surfaces)
        has_unknown_word |= not is_known
    lacks_an_outline = any(_with_their_likes(named).isdisjoint(categories) for named in named_classes)
    has_surface = any(not _forms(word).isdisjoint(vocabulary.surfaces) for word in said)
    unnamed = _UNNAMED_SUBJECT.search(" ".join(said))
    is_named_by_a_noun = has_subject and unnamed and unnamed[0].startswith(("is ", "are "))
    has_subject = (has_subject or has_surface) and bool(not unnamed or is_named_by_a_noun)
    return Concerns(_with_their_likes(classes), has_subject, has_surface, lacks_an_outline, has_unknown_word)


def _with_their_likes(classes: set[str]) -> set[str]:
    return {other for name in classes for other in _vocabulary().alike.get(name, [name])}


class Counting(NamedTuple):
    classes: set[str]
    """Of the counted noun. Empty if it is none of them, as with "hats"."""
    condition: str
    """What the question says of them, beyond being in the picture."""
    is_relative: bool
    """Whether that may depend on the others: "How many zebras are on the left?"."""


def counting_of(question: str, categories: Collection[str]) -> Counting | None:
    """The counted noun is the last before the verb: "How many dog bowls are there?" counts no dogs."""
    asked = _COUNTING.fullmatch(" ".join(words(tidy(question))))
    if not asked or _CAPACITY.search(asked[1]):
        return None
    phrase, *rest = _ENDS_THE_NOUN.split(asked[1], maxsplit=1)
    noun, after = phrase.split(), "".join(rest)
    if not asked[0].startswith("how") and singular(noun[-1]) == noun[-1] and noun[-1] not in ("people", "sheep"):
        return None
    length = 2 if len(noun) > 1 and _named(noun[-2:], categories) else 1
    # "How many bikes of each color" and "how many train cars" count something else.
    is_compound = any(word != "orange" and _named([word], categories) for word in noun[:-length])
    classes = set() if after.startswith("of ") or is_compound else _named(noun[-length:], categories)
    condition = [*noun[:-length], *([] if _IN_VIEW.fullmatch(after) else after.split())]
    is_relative = any(word in _RELATIVE or _named([word], categories) & classes for word in condition)
    # COCO outlines a pair of skis as one object.
    return Counting(classes - {"skis"}, " ".join(condition), is_relative)
