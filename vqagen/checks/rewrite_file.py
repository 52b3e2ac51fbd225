"""Checking a file of rewrites that were made elsewhere."""

import asyncio
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vqagen.checks.guard_models import find_guard_models
from vqagen.checks.judge import Judge
from vqagen.checks.order import Check, Pairs, model_verdicts, text_fault
from vqagen.core.errors import InputError
from vqagen.core.json_files import json_records
from vqagen.core.records import Verdict
from vqagen.core.settings import Recipe
from vqagen.core.text import MAX_REWRITTEN_CHARACTERS, question_defect
from vqagen.models.devices import best_device

_CHUNK = 2048


class LabelledPair(NamedTuple):
    original: str
    rewrite: str
    answer: str | None


def _pair(record: Any) -> LabelledPair:
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object")
    for key in ("original", "rewrite"):
        if not isinstance(record.get(key), str):
            raise ValueError(f'"{key}" must be text')
    if defect := question_defect(record["original"], MAX_REWRITTEN_CHARACTERS):
        raise ValueError(defect)
    answer = record.get("answer")
    if type(answer) not in (str, int, float, type(None)):
        raise ValueError('"answer" must be text, a number or null')
    return LabelledPair(record["original"], record["rewrite"], None if answer is None else str(answer))


def read_pairs(path: Path) -> list[LabelledPair]:
    """The whole file is read first, so that a bad line stops the run before any output."""
    pairs = []
    for place, record in json_records(path):
        try:
            pairs.append(_pair(record))
        except ValueError as error:
            expected = 'Each line is like {"original": "...", "rewrite": "...", "answer": null}.'
            raise InputError(f"{path}, {place}: {error}. {expected}") from error
    return pairs


def check_pairs(pairs: list[LabelledPair], recipe: Recipe) -> Iterator[Verdict]:
    from vqagen.checks.guard import Guard

    guard = Guard(find_guard_models(), recipe.guard.threshold, best_device())
    account = uuid.uuid4().hex

    async def by_guard(texts: Pairs) -> list[Verdict]:
        return guard.check(texts)

    for start in range(0, len(pairs), _CHUNK):
        chunk = pairs[start : start + _CHUNK]
        faults = [text_fault(*pair) for pair in chunk]
        sound = [(pair.original, pair.rewrite) for pair, fault in zip(chunk, faults, strict=True) if not fault]
        verdicts = iter(asyncio.run(_by_models(sound, by_guard, recipe, account)))
        for fault in faults:
            yield Verdict(False, 0.0, fault) if fault else next(verdicts)


async def _by_models(texts: Pairs, guard: Check, recipe: Recipe, account: str) -> list[Verdict]:
    if not recipe.guard.judge:
        return await model_verdicts(texts, guard, None)
    from vqagen.models.llm.chat import open_chat

    async with open_chat(recipe.llm, account) as chat:
        judge = Judge(chat)
        await judge.check(fresh=recipe.llm.batch)
        return await model_verdicts(texts, guard, judge)
