"""Finding options' own words in a reply, and whether a sentence stands by them."""

import re
from collections.abc import Sequence

UNREADABLE = -1

_DECORATION = re.compile(r"\*\*|`|</?answer>|\{\s*\"(?=answer\":)|(?<=answer)\"(?=:)|\\(?:boxed|text(?:bf)?)\{")
_PUNCTUATION = str.maketrans("\u2019\u201c\u201d\u3002\uff1a\uff0c\uff08\uff09", '\'"".:,()')
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z(])|\n+")
_DOUBT = re.compile(
    r"\b(?:not|no|none|nothing|never|neither|nor|cannot|unable|except|incorrect|wrong|false|unlike|unlikely|rather"
    r"|instead|if|whether|either|or|unclear|unsure|unknown|impossible|maybe|perhaps|might|could|but|however|without"
    r"|than|sorry|hard to|difficult to|rul\w+ out|eliminat\w+|exclud\w+|consider|check)\b|n't|\?",
    re.IGNORECASE,
)
Mentions = dict[int, re.Match[str]]
"""By option, its last mention."""


def undecorated(text: str) -> str:
    return _DECORATION.sub("", text).translate(_PUNCTUATION).strip()


def plain(text: str) -> str:
    return " ".join(undecorated(text).split()).strip("\"'").rstrip(".!} ")


def sentences_of(text: str) -> list[str]:
    return _SENTENCE_END.split(text)


def equal_option(text: str, choices: Sequence[str]) -> int | None:
    """Options may differ only in case, as Aa and aa do. UNREADABLE if the text could be two."""
    for form in (undecorated, plain, lambda each: plain(each).lower()):
        wanted = form(text)
        if wanted and (equal := {option for option in choices if form(option) == wanted}):
            return list(choices).index(equal.pop()) if len(equal) == 1 else UNREADABLE
    return None


def _mentions(text: str, option: str) -> list[re.Match[str]]:
    """As whole words and numbers: 5 is not in -5, 5.2, 1,500 or "step 5". A single letter could be anything."""
    words = plain(option)
    if not words or re.fullmatch("[A-Za-z]", words):
        return []
    pattern = r"\s+".join(map(re.escape, words.split()))
    if words.lower() == "no":
        pattern += r"(?! \w)"  # "No idea" is not the option No.
    flags = re.NOFLAG if len(words) <= 2 and not words.istitle() else re.IGNORECASE
    return list(re.finditer(rf"(?<![\w/^-])(?<!\d[.,])(?<![Ss]tep ){pattern}(?![\w/^%-]|[.,]\d)", text, flags))


def named_options(text: str, choices: Sequence[str]) -> Mentions:
    """The "red" inside the option "dark red" is no mention."""
    named: Mentions = {}
    taken: set[int] = set()
    for option in sorted(dict.fromkeys(choices), key=len, reverse=True):
        for mention in _mentions(text, option):
            if not taken.issuperset(range(*mention.span())):
                named[list(choices).index(option)] = mention
                taken.update(range(*mention.span()))
    return named


def is_doubted(sentence: str, named: Mentions | None = None) -> bool:
    """An option's own words may be a denial."""
    for mention in (named or {}).values():
        sentence = sentence.replace(mention[0], " ")
    return bool(_DOUBT.search(sentence))
