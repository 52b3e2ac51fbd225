"""Reading which option a reply chose. Where it could be either of two, or none, the reply is unreadable.

Each rule gives an option's position, or UNREADABLE, or None to leave the reply to the next.
"""

import re
from collections.abc import Sequence

from .option_words import UNREADABLE, equal_option, is_doubted, named_options, plain, sentences_of, undecorated
from .posing import LETTERS

_ONLY_A_LETTER = re.compile(
    r"(?:(?:final )?(?:answer|option)\W{1,3})?[(\[\"'$*]*([a-z])[\])}\"'$*.:!\s]*", re.IGNORECASE
)
_AFFIRMED = r" is (?:the )?(?:correct|right|best)"
# A capital that labels an option, and is no word: "(A) red", "A. red" or "A, because", and not "A dog" or "B cells".
_LABEL = re.compile(
    r"(?i:(?:option|choice) )?"
    r"(?:[(\[](?P<bracketed>[A-Z])[)\]]"
    r"|(?P<bare>[A-Z])(?:[)}]|[.:,;!](?![A-Za-z0-9])| [-\u2013\u2014] "
    rf"|(?= \(| because | since | as |{_AFFIRMED})|[ \t]*(?=\n|$)))"
)
_WITHDRAWN = re.compile(
    r"[ ,.]*(?:(?:and|or|&|/) ?)?(?:option )?(?:\([A-Z]\)|[B-H]\b|A(?! [a-z])\b)"
    r"|\s*(?:is|are)(?: not|n't| incorrect| wrong| false)"
)
_HEDGED = re.compile(r"\b(?:but|however|possib\w+|might|could|maybe)\b")
_VERDICT = re.compile(
    r"(?:\b(?:answer|(?:correct|right|best) (?:option|choice))(?: to (?:the|this) question| here)?"
    r"(?: is| would be| should be| must be|\s*:|(?= \([A-Z]\) is)|(?=\n))"
    r"|\bI(?: would| will|'d|'ll)? (?:choose|pick|select|go with)"
    r"|\u7b54\u6848[\u662f\u4e3a:])[:\s]*",  # "The answer is", for MMBench in Chinese.
    re.IGNORECASE,
)
_LETTERED_LINE = re.compile(r"(?m)^\W{0,3}([A-Z])[.):] ")
_LABEL_IN_PROSE = re.compile(r"(?<!\S)\(([A-Z])\)|\b[Oo]ption ([A-Z])\b|\b(?:[Ii]t|one)(?: is|'s) ([A-Z])\.?$")
_CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence|conclusion|answer)\b", re.IGNORECASE)
_LONGEST_SENTENCE = 1000


def read_option(reply: str, choices: Sequence[str]) -> int | None:
    """The position of the chosen option. A lone capital is always a letter, even where options are letters too."""
    text = undecorated(reply.rpartition("</think>")[2])
    if not text:
        return None
    for rule in (_whole_reply, _stated_verdict, _opening, _closing_label, _only_option_named):
        if (found := rule(text, choices)) is not None:
            return None if found == UNREADABLE else found
    return None


def _position(letter: str, choices: Sequence[str]) -> int:
    at = LETTERS.find(letter.upper())
    return at if 0 <= at < len(choices) else UNREADABLE


def _whole_reply(text: str, choices: Sequence[str]) -> int | None:
    letter = _ONLY_A_LETTER.fullmatch(text)
    by_letter = _position(letter[1], choices) if letter else UNREADABLE
    if letter and by_letter != UNREADABLE and letter[1].isupper():
        return by_letter
    by_text = equal_option(text, choices)
    return by_letter if by_text is None and by_letter != UNREADABLE else by_text


def _labelled(text: str, choices: Sequence[str]) -> int | None:
    """The option whose label starts the text, unless another option's label or words follow it."""
    label = _LABEL.match(text)
    if label is None:
        return None
    at = _position(label["bracketed"] or label["bare"], choices)
    if at == UNREADABLE:
        return at
    rest, own_words = plain(text[label.end() :].split("\n")[0].strip(" .:")), plain(choices[at])
    named = equal_option(sentences_of(rest)[0], choices)
    if named is not None and named != UNREADABLE and choices[named] != choices[at]:
        return UNREADABLE
    if rest.lower().startswith(own_words.lower()):
        rest = rest[len(own_words) :]
        if re.match(r"\. (?![B-H][.)] )", rest):
            return at
    return UNREADABLE if _WITHDRAWN.match(rest) else at


def _stated_verdict(text: str, choices: Sequence[str]) -> int | None:
    """As in "So the answer is (B)." Two that differ are unreadable, unless the last is called final."""
    verdicts = []
    for verdict in _VERDICT.finditer(text):
        lead = re.split(r"[.!?,;\n]", text[max(0, verdict.start() - 100) : verdict.start()])[-1]
        stated = text[verdict.end() : verdict.end() + _LONGEST_SENTENCE]
        if is_doubted(lead):
            continue
        found = _labelled(stated, choices)
        if found is None:
            found = _whole_reply(sentences_of(stated)[0], choices)
        if found is not None and "final" in lead.lower():
            verdicts = [found]
        elif found is not None:
            verdicts.append(found)
    if not verdicts:
        return None
    return verdicts[0] if len(set(verdicts)) == 1 else UNREADABLE


def _opening(text: str, choices: Sequence[str]) -> int | None:
    """As in "B. red", "False. The note is a C." or "No, it is not."."""
    found = _labelled(text, choices)
    if found is None:
        return _opening_words(text, choices)
    if found == UNREADABLE:
        return found
    goes_through_options = found == 0 and len(set(_LETTERED_LINE.findall(text.partition("\nExplanation")[0]))) > 1
    first = sentences_of(_LABEL.sub("", text, count=1).split("\n")[0].strip())[0]
    named = named_options(first, choices)
    names_another = named and found not in named and not is_doubted(first, named)
    is_hedged = _HEDGED.search(first) and not _HEDGED.search(choices[found])
    return UNREADABLE if goes_through_options or names_another or is_hedged else found


def _opening_words(text: str, choices: Sequence[str]) -> int | None:
    if re.match(r"\d+\. \S", text):  # A numbered list.
        return None
    yes_or_no = re.match(r"(yes|no|true|false),(?! ?(?:or|yes|no|true|false)\W*$)", text, re.IGNORECASE)
    found = equal_option(sentences_of(text)[0], choices)
    if found is None and yes_or_no:
        found = equal_option(yes_or_no[1], choices)
    listed = {equal_option(line, choices) for line in text.splitlines()[: len(choices)]} - {None}
    return UNREADABLE if found is not None and len(listed) > 1 else found


def _closing_label(text: str, choices: Sequence[str]) -> int | None:
    """As in "So it is (B).", "Option (B) 2.5 fits best." or a last line that is just B."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    alone = [line for line in lines if re.fullmatch(r"\(?[A-Z][.)}]?", line)]
    if alone == lines[-1:]:
        return _position(alone[0].strip("(.)}"), choices)
    last = sentences_of(text)[-1]
    labels = list(_LABEL_IN_PROSE.finditer(last))
    if not labels:
        return None
    named = named_options(last, choices)
    if len(labels) > 1 or is_doubted(last, named):
        return UNREADABLE
    at = _position("".join(labels[0].groups("")), choices)
    if named:
        return at if named.keys() == {at} else UNREADABLE
    rest = last[labels[0].end() :]
    return at if not plain(rest).strip(")") or re.match(_AFFIRMED, rest) else None


def _only_option_named(text: str, choices: Sequence[str]) -> int | None:
    """As in "The car is red."."""
    sentences = sentences_of(text)
    first, last = sentences[0], sentences[-1]
    everywhere, in_last = named_options(text, choices), named_options(last, choices)
    if len(in_last) == 1 and len(last) <= _LONGEST_SENTENCE and not is_doubted(last, in_last):
        [(at, mention)] = in_last.items()
        # A number in the middle of an argument may be only one of its steps.
        ends_with_it = not plain(last[mention.end() :])
        if len(sentences) == 1 or (ends_with_it and (len(everywhere) == 1 or _CONCLUDES.search(last))):
            return at
    in_first = named_options(first, choices)
    if len(everywhere) == len(in_first) == 1 and not is_doubted(first, in_first):
        [at] = in_first
        is_words = re.search("[A-Za-z]{3}", choices[at]) and not re.search(r"\d", choices[at])
        return at if is_words else None
    return None
