"""Small words, spelt as others that sound the same.

No word that names something is changed or brought in, and each spelling is used only where it cannot be taken at its
word. "Is there food here?" never becomes "Is their food here?", which is another question.
"""

import re

from numpy.random import Generator

_DETERMINER = r" (?:a|an|any|the|this|these|those|his|her|their)\b"
_DEGREE = r" (?:big|small|large|many|much|hot|cold|old|young|high|low|long|short|close|far|fast|dark|bright|heavy)\b"
# The word, with where it must stand, and what is typed for it. The first that fits is used.
_SPELLINGS = [
    (rf"there(?={_DETERMINER}|\?| (?:is|are|in|on)\b)", "their"),
    (r"(?:(?<=[Ii]s )|(?<=[Aa]re ))(?:there|their)", "they're"),
    (r"their|they're", "there"),
    (r"its", "it's"),
    (r"it's", "its"),
    (r"your", "you're"),
    (r"you're", "your"),
    (r"whose", "who's"),
    (r"than", "then"),
    (rf"to(?={_DETERMINER}| be\b)", "too"),
    (rf"too(?={_DEGREE})", "to"),
    (r"which", "wich"),
    (r"(?<= )are", "r"),
    (r"you", "u"),
]
_ANY = re.compile(
    r"(?<!\S)(?:" + "|".join(f"({pattern})" for pattern, _ in _SPELLINGS) + r")(?![\w'\u2019-])", re.IGNORECASE
)


def homophones(text: str, rng: Generator) -> str:
    def respelt(found: re.Match[str]) -> str:
        assert found.lastindex is not None
        _, spelling = _SPELLINGS[found.lastindex - 1]
        if found[0].islower():
            return spelling
        # Further on, a capital may mark a name.
        return spelling.capitalize() if found.start() == 0 and found[0][1:].islower() else found[0]

    return _ANY.sub(respelt, text)
