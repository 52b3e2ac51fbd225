"""Pairs made by rule from real questions: small edits, of the kind that a weak rewriter makes by accident."""

import random
import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from scripts.guard.pairs import KEEP, Pair
from vqagen.core.text import wording

_WORDS = tomllib.loads(Path(__file__).with_name("edits.toml").read_text(encoding="utf-8"))
_FRAMES = _WORDS["frames"]
_TWO_THINGS = re.compile(r"the (\w+) (?:on|behind|under|in front of|\w+er than|[a-z]{4,}ing) the (\w+)$")
_SIMPLE_OPENING = re.compile(
    r"(?:what colou?r |where |how many \w+ |why )?(is|are|does|do|has|have|was|were) (?!there)"
)


class Edit(NamedTuple):
    text: str
    label: str


def _exchanged(text: str, groups: list[str], rng: random.Random) -> str | None:
    choices = [
        (found, group.split(", "))
        for group in groups
        for found in re.finditer(rf"\b(?:{group.replace(', ', '|')})\b(?!')", text)
    ]
    if not choices:
        return None
    found, members = rng.choice(choices)
    # A word that is already there would make a repetition, which gives the fault away.
    others = [member for member in members if not re.search(rf"\b{member}\b", text)]
    if not others:
        return None
    before, new = text[: found.start()], rng.choice(others)
    before = re.sub(r"\ban? $", "an " if new[0] in "aeiou" else "a ", before)
    return before + new + text[found.end() :]


def synonym(text: str, rng: random.Random) -> Edit | None:
    changed = _exchanged(text, _WORDS["synonyms"], rng)
    return Edit(changed, KEEP) if changed else None


def exchange(text: str, rng: random.Random) -> Edit | None:
    reason = rng.choice(list(_WORDS["exchanges"]))
    changed = _exchanged(text, _WORDS["exchanges"][reason], rng)
    return Edit(changed, reason) if changed else None


def swap_roles(text: str, rng: random.Random) -> Edit | None:
    found = _TWO_THINGS.search(text)
    if not found or found[1] == found[2] or found[1].endswith("s") != found[2].endswith("s"):
        return None
    between = text[found.end(1) : found.start(2)]
    return Edit(text[: found.start(1)] + found[2] + between + found[1], "changed_roles")


def negate(text: str, rng: random.Random) -> Edit | None:
    changed = re.sub(r" (?=(?:wearing|holding|being|sitting|standing|looking|visible|shown)\b)", " not ", text, count=1)
    return Edit(changed, "changed_negation") if changed != text else None


def break_agreement(text: str, rng: random.Random) -> Edit | None:
    found = _SIMPLE_OPENING.match(text)
    if not found:
        return None
    verb = _exchanged(found[1], _WORDS["slips"]["agreement"], rng)
    return Edit(f"{text[: found.start(1)]}{verb}{text[found.end(1) :]}", "ungrammatical")


def add_stray_word(text: str, rng: random.Random) -> Edit | None:
    # Before these, none of the stray words can belong.
    places = [
        found.start() for found in re.finditer(r"(?<=\w) (?:in the|on the|of|at the|with|behind|under|near) ", text)
    ]
    stray = rng.choice(_WORDS["slips"]["stray"])
    if not places or (stray in ("is", "are", "be") and not re.match(r"(?:\w+ )?(?:is|are) ", text)):
        return None
    place = rng.choice(places)
    return Edit(f"{text[:place]} {stray}{text[place:]}", "ungrammatical")


def cut_off(text: str, rng: random.Random) -> Edit | None:
    places = [found.end() for found in re.finditer(r" (?:the|a|an|their)(?= )", text)]
    return Edit(text[: rng.choice(places)], "malformed") if places else None


def add_words(text: str, rng: random.Random) -> Edit | None:
    frames, label = rng.choice([("demanding", "extra_demand"), ("answering", "malformed")])
    return Edit(rng.choice(_FRAMES[frames]).format(text).removesuffix("?"), label)


def leave_alone(text: str, rng: random.Random) -> Edit | None:
    return Edit(text, KEEP)


# How often each is tried. Many do not apply to a given question.
_RULES: dict[Callable[[str, random.Random], Edit | None], float] = {
    synonym: 18,
    leave_alone: 4,
    exchange: 40,
    swap_roles: 25,
    negate: 3,
    break_agreement: 3,
    add_stray_word: 4,
    cut_off: 0.5,
    add_words: 0.7,
}


def _sentence(text: str) -> str:
    text = text if text.endswith((".", "?", ":")) else f"{text}?"
    return re.sub(r"(?:^|(?<=[.?] ))[a-z]", lambda found: found[0].upper(), text)


def _pair(question: str, rng: random.Random) -> Pair | None:
    text = question[:1].lower() + question[1:].removesuffix("?")
    [rule] = rng.choices(list(_RULES), list(_RULES.values()))
    if rule in (synonym, leave_alone) and rng.random() < 0.12:
        # The source's own slip is no fault of the rewrite.
        slip = rng.choice([break_agreement, add_stray_word])(text, rng)
        text = slip.text if slip else text
    if not (edit := rule(text, rng)):
        return None
    rewrite = edit.text
    # Good and bad edits get frames and synonyms alike, so that neither tells them apart.
    if edit.label != KEEP and rng.random() < 0.3:
        rewrite = _exchanged(rewrite, _WORDS["synonyms"], rng) or rewrite
    if rule is leave_alone or (rule is not add_words and rng.random() < 0.4):
        rewrite = rng.choice(_FRAMES["harmless"]).format(rewrite)
    original, rewrite = _sentence(text), _sentence(rewrite)
    if rng.random() < 0.04:
        remarks = " ".join(rng.sample(_FRAMES["remarks"], rng.randint(1, 7)))
        original, rewrite = rng.choice(
            [(f"{remarks} {original}", f"{remarks} {rewrite}"), (f"{original} {remarks}", f"{rewrite} {remarks}")]
        )
    return (
        Pair(original, rewrite, edit.label, rule.__name__, "rules") if wording(original) != wording(rewrite) else None
    )


def edited_pairs(questions: list[str], rng: random.Random) -> Iterator[Pair]:
    """Without end."""
    while True:
        if pair := _pair(rng.choice(questions), rng):
            yield pair
