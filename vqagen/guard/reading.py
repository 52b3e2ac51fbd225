"""A question with its tone taken off: what it asks for, and about what."""

import re
import unicodedata
from functools import cached_property, lru_cache

from vqagen.guard import lexicon
from vqagen.paths import shipped
from vqagen.questions.text import tidy
from vqagen.recipe import read_toml

# Marks left where a frame stood. No text can spell them, since it is lower-cased first.
REQUEST, OPINION, SIGHTING = "ASK", "THINK", "SEE"
MARKS = frozenset({REQUEST, OPINION, SIGHTING})
QUESTION_WORDS = frozenset({"what", "which", "who", "whom", "whose", "where", "when", "why", "how"})
AUXILIARIES = frozenset({"is", "are", "am", "was", "were", "do", "does", "did", "has", "have", "had"}) | frozenset(
    {"can", "could", "will", "would", "should", "may", "might", "must", "shall"}
)

# Opens like a yes/no question, and is none: "Has anyone worked out what this is?", "Is it made of what metal?"
_INDIRECT_QUESTION = re.compile(
    r"\b(?:(?:can|could|would|do|does|have|has) (?:you|we|i|anyone|someone)\b(?:(?! if | whether ).)*"
    r"\b(?:what|which|where|how many)\b|(?:what|which) \w+\W*$)"
)

_SPELLED_OUT = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r'(?<=\w)"(?=[st]\b)', "'"),
        (r"\bcan't\b|\bcannot\b(?! help)", "can not"),
        (r"\bwon't\b", "will not"),
        (r"n't\b", " not"),
        (r"\blet's\b", "let us"),
        (r"\b(what|where|who|how|it|that|there|here|he|she|colou?r)'s\b", r"\1 is"),
        (r"\bwhats\b", "what is"),
        (r"'re\b", " are"),
        (r"'ve\b", " have"),
        (r"'ll\b", " will"),
        (r"'d\b", " would"),
        (r"\bi'm\b", "i am"),
        (r"\bma'am\b", "mam"),
        (r"\bwhether or not\b", "whether"),
        (r"\bdoing\b|\bup to(?=\W*$|[?,]| in th| here)", "activity"),
        (r"\b(left|right)[- ]hand side\b", r"\1 side"),
        (r"\bany signs? of\b", "any"),
        (r"\bhead(?:ed|ing)\b(?= to|\W*$)", "going"),
        (r"\bhow old\b", "what age"),
        (r"\bhow (?:tall|high)\b", "what height"),
        (r"\bhow come\b", "why"),
        (r"\b(?:the (?:\w+ )?)?whereabouts(?: of)?\b", "where"),
        (r"\bcar park(s?)\b", r"parking lot\1"),
        (r"\b(?:most|more) (?=precise|accurate|specific|appropriate|likely)", ""),
        (
            r"\b(?:number of(?! (?:the|this|that)\b)|(?:count|quantity|tally|headcount) of"
            r"|(?:exact|precise|total) figure of|amount of(?= \w+[^su\W]s\b| people)|headcount|count(?= the))\b",
            "how many",
        ),
        (r"\bone\b(?= (?:of|or|person|\w+ (?:or|in|on)\b))|(?<=than )one\b|(?<=only )one\b|(?<=there )one\b", "1"),
    )
]


def _frames() -> list[tuple[re.Pattern[str], str]]:
    data = read_toml(shipped("guard", "frames.toml"), "frames")
    kinds = (("asides", ""), ("opinions", OPINION), ("requests", REQUEST), ("sightings", SIGHTING))
    return [
        (re.compile(rf"(?<!\w)(?:{pattern.format_map(data['parts'])})(?!\w)"), mark)
        for kind, mark in kinds
        for pattern in data[kind]
    ]


_FRAMES = _frames()


def is_content(term: str) -> bool:
    return term not in lexicon.GRAMMAR and term not in lexicon.FILLERS and term not in MARKS and term != "one"


class Reading:
    def __init__(self, text: str) -> None:
        self.text = tidy(text)
        plain = "".join(c for c in unicodedata.normalize("NFKD", self.text.lower()) if not unicodedata.combining(c))
        for pattern, replacement in _SPELLED_OUT:
            plain = pattern.sub(replacement, plain)
        self.plain = plain
        for pattern, mark in _FRAMES:
            plain = " ".join(pattern.sub(mark, plain).split())
        self.core = plain
        self.sentences = [pairs for part in re.split(r"[.?!;](?!\d)", plain) if (pairs := _terms_of(part))]
        self.terms = [term for sentence in self.sentences for term, _ in sentence]
        self.spellings = [spelling for sentence in self.sentences for _, spelling in sentence]
        self.content = [term for term in self.terms if is_content(term)]

    def spelling(self, term: str) -> str:
        return self.spellings[self.terms.index(term)]

    @cached_property
    def gist(self) -> str:
        """The question as plain words, without frames or fillers, for the models to read."""
        kept = zip(self.terms, self.spellings, strict=True)
        text = " ".join(spelling for term, spelling in kept if term not in MARKS and term not in lexicon.FILLERS)
        return text.replace(" s ", "'s ") + "?"

    @cached_property
    def kind(self) -> str | None:
        """`yes/no`, `count`, `what`, `where`, `who`, `why` ...; None for a statement."""
        opens_clause = True
        for word in re.findall(r"\w+|[,.?!:;]", self.core):
            if word in QUESTION_WORDS:
                # In "tell me the year when ...", it is the year that is asked for.
                is_relative = re.search(rf"{REQUEST} the (?:\w+ ){{1,3}}{word}\b", self.core)
                return self._open_kind("what" if is_relative else word)
            if word in ("if", "whether") and not self.core.startswith("if "):
                return "yes/no"
            if word in AUXILIARIES and opens_clause and not _INDIRECT_QUESTION.search(self.core):
                return "yes/no"
            opens_clause = not word.isalnum() or (opens_clause and not _starts_subject(word))
        if re.search(rf"{REQUEST} the (?:person|individual)\b(?! s\b|'s)", self.core):
            return "who"
        if REQUEST in self.terms and OPINION not in self.terms:
            return self._open_kind("what")
        return "yes/no" if "?" in self.text else None

    def _open_kind(self, question_word: str) -> str:
        if "how many" in self.core:
            return "count"
        if question_word in ("what", "which"):
            nouns = {"where": "location", "why": "reason"}
            return next((kind for kind, noun in nouns.items() if lexicon.terms(noun) & {*self.terms}), "what")
        return "who" if question_word == "whom" else question_word


def _starts_subject(word: str) -> bool:
    return word not in MARKS and word not in ("but", "and", "so", "just") and lexicon.stem(word) not in lexicon.FILLERS


def _terms_of(sentence: str) -> list[tuple[str, str]]:
    pairs = lexicon.to_terms(re.findall(r"[^\W_]+", sentence))
    return [(spelling if spelling in MARKS else term, spelling) for term, spelling in pairs]


@lru_cache(maxsize=4096)
def read(text: str) -> Reading:
    return Reading(text)
