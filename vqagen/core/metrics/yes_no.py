"""POPE's questions: reading yes or no from a reply, and the figures beside its accuracy."""

import re
from typing import NamedTuple

YES_NO = ("yes", "no")

_FIRST_SENTENCE = re.compile(r"[^.!?\n]*\??")
_OPENING = re.compile(
    r"(?:(?:the |my )?(?:final )?answer(?: is)?:? )?(yes|no)(?:$|\s*[,;:(-]| (?:there|it|the|i|this)\b)"
)
_STATEMENT = re.compile(r"there(?: is| are|'s)(n't| not| no)? \w.*")
_DENIAL = re.compile(r"\b(?:no|not|none|never|cannot)\b|n't")
_DOUBT = re.compile(r"\?|\b(?:but|maybe|perhaps|possibly|might|if|whether|sure|unclear|way|enough|tell|determine)\b")


def read_yes_or_no(reply: str) -> str | None:
    """From its first sentence. None if that says neither, where POPE's own scorer would take it for yes."""
    plain = re.sub(r"[*`\"]", "", reply.replace("\u2019", "'")).strip().lower()
    sentence = _FIRST_SENTENCE.findall(plain)[0].strip()
    opening = _OPENING.match(sentence)
    if opening and not re.search(r"\?|\b(?:yes|no)$", sentence[opening.end() :]):
        return opening[1]
    statement = _STATEMENT.fullmatch(sentence)
    if not statement or _DOUBT.search(sentence) or len(_DENIAL.findall(sentence)) != bool(statement[1]):
        return None
    return "no" if statement[1] else "yes"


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
