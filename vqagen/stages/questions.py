"""Stage 3: rewrite each distinct question text once.

The driver keeps each batch's slots and makes the LLM requests; workers run the local models and the guard.
"""

import asyncio
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from vqagen import plugins
from vqagen.errors import InputError
from vqagen.guard.judge import Judge
from vqagen.hashing import derive_seed
from vqagen.hub import best_device
from vqagen.questions.llm_personas import LLMPersonas
from vqagen.questions.personas import load_personas
from vqagen.questions.slots import Candidate, Propose, Request, fill_slots
from vqagen.records import Verdict
from vqagen.shards.dataset import Dataset, rewrites_file
from vqagen.shifts import TRANSLATIONS, select_shifts
from vqagen.stages.job import Job, using_model
from vqagen.stages.plan import read_texts
from vqagen.storage import json_lines

if TYPE_CHECKING:
    from vqagen.guard.guard import Guard
    from vqagen.llm.chat import Chat
    from vqagen.questions.local_personas import LocalPersonas
    from vqagen.questions.translation import BackTranslator
    from vqagen.stages.cluster import Cluster

_PAIRS_PER_TASK = 512


def _load_translator(job: Job) -> "BackTranslator":
    from vqagen.questions.translation import BackTranslator

    models = job.models["translation.forward_model"], job.models["translation.backward_model"]
    translator = BackTranslator(*models, job.recipe.translation, best_device())
    translator.check()
    return translator


def _load_personas(job: Job) -> "LocalPersonas":
    from vqagen.questions.local_personas import LocalPersonas

    settings = job.recipe.personas
    return LocalPersonas(
        job.models["personas.model"], load_personas(settings.file), settings.temperature, best_device()
    )


def _load_guard(job: Job) -> "Guard":
    from vqagen.guard.guard import Guard

    return Guard(job.models, job.recipe.guard.threshold, best_device())


_LOADERS = {"translator": _load_translator, "personas": _load_personas, "guard": _load_guard}


def check_model(job: Job, name: str) -> str:
    with using_model(job, name, partial(_LOADERS[name], job)):
        return best_device()


def translate(job: Job, requests: list[Request], attempt: int) -> list[list[Candidate]]:
    with using_model(job, "translator", partial(_load_translator, job)) as translator:
        found = translator.candidates([request.text for request in requests], attempt)
    return [[Candidate(text) for text in texts] for texts in found]


def impersonate(job: Job, persona: str, texts: list[str], attempt: int) -> list[Candidate]:
    seeds = [derive_seed(job.recipe.seed, text, persona, attempt) for text in texts]
    with using_model(job, "personas", partial(_load_personas, job)) as model:
        rewrites = model.rewrite(persona, texts, seeds)
    return [Candidate(text, persona, None if ended else "truncated") for text, ended in rewrites]


def rewrite_by_plugins(job: Job, requests: list[Request], attempt: int) -> list[list[Candidate]]:
    def candidate(text: str, shift: str) -> Candidate:
        rng = np.random.default_rng(derive_seed(job.recipe.seed, text, shift, attempt))
        if not isinstance(rewrite := plugins.load(plugins.QUESTION_SHIFTS, shift)(text, rng), str):
            raise InputError(f"The question shift {shift} must return a string.")
        return Candidate(rewrite, shift)

    return [[candidate(request.text, shift) for shift in request.shifts] for request in requests]


def guard_pairs(job: Job, pairs: list[tuple[str, str]]) -> list[Verdict]:
    with using_model(job, "guard", partial(_load_guard, job)) as guard:
        return guard.check(pairs)


class QuestionStage:
    def __init__(self, job: Job, splits: list[str], cluster: "Cluster", chat: "Chat | None") -> None:
        self._job, self._cluster, self._dataset = job, cluster, Dataset(job.out)
        recipe = job.recipe
        self._selections = {split: select_shifts(recipe, split) for split in splits}
        uses_llm = chat and recipe.personas.backend == "openai" and select_shifts(recipe).names("persona")
        self._llm = LLMPersonas(chat, load_personas(recipe.personas.file)) if chat and uses_llm else None
        self._judge = Judge(chat) if chat and recipe.guard.judge else None

    async def check_llm(self) -> None:
        # A batch cannot adapt to the server, so its dialect is learnt from a live request first.
        fresh = self._job.recipe.llm.batch
        if self._llm and (shifts := self._wanted("persona", list(self._selections))):
            await self._llm.check(shifts, fresh)
        if self._judge:
            await self._judge.check(fresh)

    async def rewrite_batch(self, family: str, batch: int, priority: int) -> None:
        texts = await asyncio.to_thread(read_texts, self._dataset, self._job, batch)
        wanted = {text: self._wanted(family, splits) for text, splits in texts.items()}
        proposers = {"translation": self._translate, "persona": self._impersonate, "custom": self._by_plugins}
        propose: Propose = partial(proposers[family], priority)
        outcomes = await fill_slots(wanted, propose, partial(self._check, priority), self._job.recipe.rewrites.attempts)
        content = json_lines(outcome._asdict() for outcome in outcomes)
        await asyncio.to_thread(self._dataset.write, rewrites_file(family, batch), content)

    def _wanted(self, family: str, splits: list[str]) -> list[str]:
        names = list(dict.fromkeys(name for split in splits for name in self._selections[split].names(family)))
        if family == "translation":
            # translation_3 is the third best, whether or not the first two are asked for.
            return list(TRANSLATIONS[: TRANSLATIONS.index(max(names)) + 1])
        return names

    async def _translate(self, priority: int, requests: list[Request], attempt: int) -> list[list[Candidate]]:
        bare = [request._replace(rejected=[]) for request in requests]
        return await self._cluster.run(translate, self._job, bare, attempt, model=True, priority=priority)

    async def _by_plugins(self, priority: int, requests: list[Request], attempt: int) -> list[list[Candidate]]:
        return await self._cluster.run(rewrite_by_plugins, self._job, requests, attempt, priority=priority)

    async def _impersonate(self, priority: int, requests: list[Request], attempt: int) -> list[list[Candidate]]:
        if self._llm:
            return await self._llm.propose(requests, attempt)

        async def by_text(persona: str) -> dict[str, Candidate]:
            texts = [request.text for request in requests if persona in request.shifts]
            found = await self._cluster.run(
                impersonate, self._job, persona, texts, attempt, model=True, priority=priority
            )
            return dict(zip(texts, found, strict=True))

        personas = list(dict.fromkeys(shift for request in requests for shift in request.shifts))
        found = dict(zip(personas, await asyncio.gather(*map(by_text, personas)), strict=True))
        return [[found[persona][request.text] for persona in request.shifts] for request in requests]

    async def _check(self, priority: int, pairs: list[tuple[str, str]]) -> list[Verdict]:
        verdicts = [Verdict(True, 1.0, None)] * len(pairs)
        if self._job.recipe.guard.enabled:
            parts = [pairs[start : start + _PAIRS_PER_TASK] for start in range(0, len(pairs), _PAIRS_PER_TASK)]
            checked = (self._cluster.run(guard_pairs, self._job, part, model=True, priority=priority) for part in parts)
            verdicts = list(chain.from_iterable(await asyncio.gather(*checked)))
        return await self._judge.review(pairs, verdicts) if self._judge else verdicts
