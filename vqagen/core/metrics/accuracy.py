"""VQA accuracy, by the rules of the official scorer (GT-Vision-Lab/VQA, March 2021)."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

Mode = Literal["official", "lmms-eval"]
MODES = ("official", "lmms-eval")
FEWEST_ANSWERS_FOR_CONSENSUS = 4

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_MOST_PERIODS_REMOVED = 32
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_ARTICLES = ("a", "an", "the")
# The scorer repairs these when they lack one apostrophe.
_CONTRACTIONS = """
ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't he'd he'd've he's
how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've needn't not've o'clock
oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd
someone'd've someone'll someone's something'd something'd've something'll that's there'd there'd've there're there's
they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're what's what've when's
where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've wouldn't wouldn't've
y'all y'all'll y'all'd've you'd you'd've you'll you're you've
"""
_RESPELLED = (
    {word[:at] + word[at + 1 :]: word for word in _CONTRACTIONS.split() for at in range(len(word)) if word[at] == "'"}
    | {"somebody'd": "somebodyd", "none": "0"}
    | {word: str(number) for number, word in enumerate(_NUMBER_WORDS)}
)


def _trimmed(text: str) -> str:
    return text.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=200_000)
def normalized(text: str, mode: Mode = "official") -> str:
    text = result = _trimmed(text)
    has_thousands = re.search(r"\d,\d" if mode == "official" else r"\d,+\d", text)
    for mark in _PUNCTUATION:
        result = result.replace(mark, "" if has_thousands or f"{mark} " in text or f" {mark}" in text else " ")
    words = re.sub(r"\.(?!\d)", "", result, count=_MOST_PERIODS_REMOVED).lower().split()
    return " ".join(_RESPELLED.get(word, word) for word in words if word not in _ARTICLES)


class AnswerKey(NamedTuple):
    """What each answer to one question earns."""

    credit: dict[str, float]
    normalizing: Mode | None

    def score(self, prediction: str) -> float:
        text = normalized(prediction, self.normalizing) if self.normalizing else _trimmed(prediction)
        return self.credit.get(text, 0.0)


def answer_key(answers: Sequence[str], mode: Mode, best: str | None = None) -> AnswerKey:
    """With too few answers for a consensus, a match with any of them, or with `best`, earns full marks."""
    texts = list(map(_trimmed, answers))
    # The official scorer compares strings as they are when everyone agreed.
    normalizing = None if mode == "official" and len(set(texts)) == 1 else mode
    count = len(texts)
    if count < FEWEST_ANSWERS_FOR_CONSENSUS and best is not None:
        texts.append(_trimmed(best))
    votes = Counter(normalized(text, normalizing) for text in texts) if normalizing else Counter(texts)
    if count < FEWEST_ANSWERS_FOR_CONSENSUS:
        return AnswerKey(dict.fromkeys(votes, 1.0), normalizing)
    # The mean, over leaving out each answer in turn, of min(1, matches among the rest / 3).
    credit = {text: (n * min(3, n - 1) + (count - n) * min(3, n)) / 3 / count for text, n in votes.items()}
    return AnswerKey(credit, normalizing)


def vqa_accuracy(prediction: str, answers: Sequence[str], *, mode: Mode = "official") -> float:
    """Score one prediction against the annotators' answers, from 0 to 1.

    `official` skips normalisation when the answers all agree, so "Yes." misses ten times "yes"; `lmms-eval` always
    normalises. With fewer than four answers, the score is 1 for matching any of them.
    """
    if mode not in MODES:
        raise ValueError(f"mode is one of {', '.join(MODES)}, not {mode!r}.")
    if isinstance(answers, str) or not len(answers) or not all(isinstance(a, str) for a in [prediction, *answers]):
        raise ValueError("Give the prediction as a string, and the answers as a list of one or more strings.")
    return answer_key(answers, mode).score(prediction)
