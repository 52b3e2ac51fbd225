"""Reading which option a reply chose. Where it could be either of two, or none, the reply is unreadable."""

import re
from collections.abc import Sequence

from .posing import LETTERS

_DECORATION = re.compile(
    r"\*\*|`|</?answer>|\{\s*\"(?=answer\":)|(?<=answer)\"(?=:)|\\(?:boxed|text(?:bf)?)\{(?=[^{}]{0,200}\})"
)
_ONLY_A_LETTER = re.compile(
    r"(?:(?:final )?(?:answer|option)\W{1,3})?[(\[\"'$*]*([a-z])[\])}\"'$*.:\s]*", re.IGNORECASE
)
# A capital that labels an option, and is no word: "(A) red", "A. red" or "A, because", and not "A dog" or "B cells".
_LABEL = re.compile(
    r"(?i:(?:option|choice) )?"
    r"(?:[(\[](?P<bracketed>[A-Z])[)\]]"
    r"|(?P<bare>[A-Z])(?:[)}]|[.:,;](?!\S)| [-\u2013\u2014] "
    r"|(?= \(| because | since | is (?:the )?(?:correct|right|best))|[ \t]*(?=\n|$)))"
)
_ANOTHER_LABEL = re.compile(r"[ ,]*(?:(?:and|or|&|/) ?)?(?:option )?(?:\([A-Z]\)|[B-H]\b|A(?! [a-z])\b)")
_VERDICT = re.compile(
    r"\b(?:(?:answer|(?:correct|right|best) (?:option|choice))(?: to (?:the|this) question| here)?"
    r"(?: is| would be| should be| must be|\s*:|(?= \([A-Z]\) is))|I (?:would |will )?(?:choose|pick|select))[:\s]*",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z(])|\n+")
_DOUBT = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|except|incorrect|wrong|false|unlike|rather|instead|if|whether|either|or"
    r"|unclear|unsure|unknown|impossible|maybe|perhaps|might|could|but|however|without|than)\b|n't|\?",
    re.IGNORECASE,
)
_LETTERED_LINE = re.compile(r"(?m)^\W{0,3}([A-Z])[.):] ")
_LABEL_IN_PROSE = re.compile(r"(?<!\S)\(([A-Z])\)|\b[Oo]ption ([A-Z])\b|\b[Ii]t(?: is|'s) ([A-Z])\.?$")
_DENIED = re.compile(r"(?:is|are)(?: not|n't| incorrect| wrong| false)")
_AFFIRMED = re.compile(r" is (?:the )?(?:correct|right|best)")
_UNREADABLE = -1
_LONGEST_SENTENCE = 1000


def read_option(reply: str, choices: Sequence[str]) -> int | None:
    """The position of the chosen option. A lone capital is always a letter, even where options are letters too."""
    text = _DECORATION.sub("", reply.rpartition("</think>")[2]).strip()
    if not text:
        return None
    for rule in (_whole_reply, _stated_verdict, _opening, _closing_label, _only_option_named):
        if (found := rule(text, choices)) is not None:
            return None if found == _UNREADABLE else found
    return None


def _position(letter: str, choices: Sequence[str]) -> int:
    at = LETTERS.find(letter.upper())
    return at if 0 <= at < len(choices) else _UNREADABLE


def _plain(text: str) -> str:
    return " ".join(text.split()).strip("\"'").rstrip(".!} ")


def _equal_option(text: str, choices: Sequence[str]) -> int | None:
    """Options may differ only in case, as Aa and aa do."""
    for form in (str.strip, _plain, lambda each: _plain(each).lower()):
        equal = {option for option in choices if form(text) and form(_DECORATION.sub("", option)) == form(text)}
        if equal:
            return list(choices).index(equal.pop()) if len(equal) == 1 else _UNREADABLE
    return None


def _whole_reply(text: str, choices: Sequence[str]) -> int | None:
    letter = _ONLY_A_LETTER.fullmatch(text)
    by_letter = _position(letter[1], choices) if letter else _UNREADABLE
    by_text = _equal_option(text, choices)
    if letter and by_letter != _UNREADABLE and (letter[1].isupper() or by_text is None):
        return by_letter
    return by_text


def _labelled(text: str, choices: Sequence[str]) -> int | None:
    """The option whose label starts the text, unless another option's label or words follow it."""
    label = _LABEL.match(text)
    if label is None:
        return None
    at = _position(label["bracketed"] or label["bare"], choices)
    rest = text[label.end() :].split("\n")[0].strip(" .:")
    if at == _UNREADABLE:
        return at
    named = _equal_option(_SENTENCE_END.split(rest)[0], choices)
    if named is not None and named != _UNREADABLE:
        return at if choices[named] == choices[at] else _UNREADABLE
    has_own_words = _plain(rest).lower().startswith(_plain(choices[at]).lower())
    is_withdrawn = _ANOTHER_LABEL.match(rest) or _DENIED.match(rest)
    return _UNREADABLE if is_withdrawn and not has_own_words else at


def _stated_verdict(text: str, choices: Sequence[str]) -> int | None:
    """As in "So the answer is (B)." Two that differ are unreadable, unless the last is called final."""
    verdicts = []
    for verdict in _VERDICT.finditer(text):
        lead = re.split(r"[.!?,;\n]", text[max(0, verdict.start() - 100) : verdict.start()])[-1]
        stated = text[verdict.end() : verdict.end() + _LONGEST_SENTENCE]
        if _DOUBT.search(lead):
            continue
        found = _labelled(stated, choices)
        if found is None:
            found = _whole_reply(_SENTENCE_END.split(stated)[0], choices)
        if found is not None and "final" in lead.lower():
            verdicts = [found]
        elif found is not None:
            verdicts.append(found)
    if not verdicts:
        return None
    return verdicts[0] if len(set(verdicts)) == 1 else _UNREADABLE


def _opening(text: str, choices: Sequence[str]) -> int | None:
    """As in "B. red" or "False. The note is a C."."""
    first = _SENTENCE_END.split(text, maxsplit=1)[0]
    found = _labelled(text, choices)
    if found is None:
        found = _equal_option(first, choices)
        lines = {_equal_option(line, choices) for line in text.splitlines()[: len(choices)]} - {None}
        return _UNREADABLE if found is not None and len(lines) > 1 else found
    goes_through_options = len(set(_LETTERED_LINE.findall(text))) > 1
    return _UNREADABLE if goes_through_options else found


def _mentions(text: str, option: str) -> list[re.Match[str]]:
    """As whole words and numbers: 5 is not in -5, 5.2 or 1,500."""
    words = _plain(option).split()
    if not words:
        return []
    pattern = r"\s+".join(map(re.escape, words))
    if pattern.lower() == "no":
        pattern += r"(?! \w)"  # "No idea" is not the option No.
    flags = re.NOFLAG if len(_plain(option)) <= 2 and not _plain(option).istitle() else re.IGNORECASE
    return list(re.finditer(rf"(?<![\w/^-])(?<!\d[.,]){pattern}(?![\w/^%-]|[.,]\d)", text, flags))


def _named_options(text: str, choices: Sequence[str]) -> dict[int, re.Match[str]]:
    """Each with its last mention. "red" inside the option "dark red" is no mention."""
    found = [(list(choices).index(option), mention) for option in choices for mention in _mentions(text, option)]

    def is_inside_another(inner: re.Match[str]) -> bool:
        longer = (outer for _, outer in found if len(outer[0]) > len(inner[0]))
        return any(outer.start() <= inner.start() and inner.end() <= outer.end() for outer in longer)

    return {at: mention for at, mention in found if not is_inside_another(mention)}


def _is_doubted(sentence: str, named: dict[int, re.Match[str]]) -> bool:
    """An option's own words may be a denial."""
    for mention in named.values():
        sentence = sentence.replace(mention[0], " ")
    return bool(_DOUBT.search(sentence))


def _closing_label(text: str, choices: Sequence[str]) -> int | None:
    """As in "So it is (B)." or "Option (B) 2.5 fits best."."""
    last = _SENTENCE_END.split(text)[-1][-_LONGEST_SENTENCE:]
    labels = list(_LABEL_IN_PROSE.finditer(last))
    if not labels:
        return None
    named = _named_options(last, choices)
    if len(labels) > 1 or _is_doubted(last, named):
        return _UNREADABLE
    at = _position("".join(labels[0].groups("")), choices)
    if named:
        return at if named.keys() == {at} else _UNREADABLE
    rest = last[labels[0].end() :]
    return at if not _plain(rest).strip(")") or _AFFIRMED.match(rest) else None


def _only_option_named(text: str, choices: Sequence[str]) -> int | None:
    """As in "The car is red."."""
    sentences = [sentence[:_LONGEST_SENTENCE] for sentence in _SENTENCE_END.split(text)]
    first, last = sentences[0], sentences[-1]
    named = _named_options(last, choices)
    for at, mention in named.items():
        # A number in the middle of an argument may be only one of its steps.
        concludes = len(sentences) == 1 or not _plain(last[mention.end() :])
        is_a_letter = re.fullmatch("[A-Za-z]", _plain(choices[at]))
        if len(named) == 1 and concludes and not is_a_letter and not _is_doubted(last, named):
            return at
    named = _named_options(first, choices)
    for at in named:
        is_alone = len(text) < 5 * _LONGEST_SENTENCE and _named_options(text, choices).keys() == {at}
        if is_alone and re.search("[A-Za-z]{4}", choices[at]) and not re.search(r"\d", choices[at]):
            return None if _is_doubted(first, named) else at
    return None
