"""POPE's questions: reading yes or no from a reply, and the figures beside its accuracy."""

import re
from typing import NamedTuple

YES_NO = ("yes", "no")

_FIRST_SENTENCE = re.compile(r"[^.!?\n]*\??")
_LEAD_IN = re.compile(
    r"(?:(?:based on|in|from) (?:the|this) \w+(?: provided)?, )?(?:(?:the |my )?(?:final )?answer(?: is)?:? )?"
)
_OPENING = re.compile(r"(yes|no)(?:$|\s*[,;:(\u2013\u2014-]| (?:there|it|the|i|this)\b)")
_AFFIRMATION = re.compile(r"there(?: is|'s) an? |there are (?:two|three|four|several|some|many|multiple) ")
_DENIAL = re.compile(
    r"there(?: is| are|'s)(?:n't| not| no) |no [\w ]+ (?:is|are|can be) (?:visible|present|seen|shown|in )"
    r"|(?:the|this) (?:image|picture|photo) does(?:n't| not) (?:contain|show|have|include|depict) "
    r"|i do(?:n't| not) see "
)
_DOUBT = re.compile(
    r"\?|n't|\b(?:no|not|none|never|cannot|but|only|maybe|perhaps|possib\w+|chance|might|if|whether|sure|clear|unclear"
    r"|doubt|way|enough|information|tell|determine)\b"
)


def read_yes_or_no(reply: str) -> str | None:
    """From its first sentence. None if that says neither, where POPE's own scorer would take it for yes."""
    plain = re.sub(r'[*`"]', "", reply.replace("\u2019", "'")).strip().lower()
    sentence = _LEAD_IN.sub("", _FIRST_SENTENCE.findall(plain)[0].strip(), count=1)
    if opening := _OPENING.match(sentence):
        is_torn = re.search(r"\?|\b(?:yes|no)$", sentence[opening.end() :]) and not sentence.endswith(
            f"is {opening[1]}"
        )
        return None if is_torn else opening[1]
    for answer, statement in (("yes", _AFFIRMATION), ("no", _DENIAL)):
        if (stated := statement.match(sentence)) and not _DOUBT.search(sentence[stated.end() :]):
            return answer
    return None


class YesCounts(NamedTuple):
    rows: int
    said_yes: int
    labelled_yes: int
    both: int

    def shares(self) -> dict[str, float]:
        """From 0 to 1. A yes that got an unreadable reply counts as missed."""
        return {
            "precision": self.both / max(1, self.said_yes),
            "recall": self.both / max(1, self.labelled_yes),
            "f1": 2 * self.both / max(1, self.said_yes + self.labelled_yes),
            "yes_share": self.said_yes / max(1, self.rows),
        }
