"""Cleaning questions and rewrites, and spotting rewrites that are no rewrite at all."""

import re
import unicodedata

MAX_QUESTION_CHARACTERS = 8000
MAX_REWRITTEN_CHARACTERS = 500

_PUNCTUATION = str.maketrans({"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "`": "'"})
_LOOP = re.compile(r"\b(\w+) \1 \1\b|\b(\w+ \w+) \2 \2\b|\b(\w+(?: \w+){2,7}) \3\b")


def tidy(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_PUNCTUATION).split())
    text = re.sub(r" ([?!,.;:])(?!\d)", r"\1", text)
    return text[1:-1].strip() if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def name_words(name: str) -> list[str]:
    """Of a key or a column, such as gt_answer or questionId."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def wording(text: str) -> str:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return "".join(words(tidy(text)))


def is_unicode(text: str) -> bool:
    """JSON can carry half of a surrogate pair, which no tokenizer or Parquet file takes."""
    return not re.search(r"[\ud800-\udfff]", text)


def can_be_rewritten(text: str) -> bool:
    return len(text) <= MAX_REWRITTEN_CHARACTERS


def question_defect(text: str, most_characters: int) -> str | None:
    if len(text) > most_characters:
        return f"the question is longer than the limit of {most_characters:,} characters"
    if not is_unicode(text):
        return "the question is not valid Unicode"
    return None if words(text) else "the question is empty"


def rewrite_defect(original: str, rewrite: str) -> str | None:
    if not words(rewrite):
        return "empty"
    if len(rewrite) > 2 * len(original) + 200 or not is_unicode(rewrite):
        return "malformed"
    if wording(rewrite) == wording(original):
        return "copy"
    if _LOOP.search(" ".join(words(rewrite))) and not _LOOP.search(" ".join(words(original))):
        return "looping"
    return None
