"""Stage 3: rewrite each distinct question text once.

The driver keeps each batch's slots and makes the LLM requests; workers run the local models and the guard.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from vqagen.checks.judge import Judge
from vqagen.core.records import Rewrite, Verdict
from vqagen.core.settings import EMBEDDED
from vqagen.core.storage import json_lines
from vqagen.core.text import wording
from vqagen.dataset.folder import Dataset, rewrites_file
from vqagen.shifts.persona.definitions import example_wordings, load_personas
from vqagen.shifts.persona.endpoint import LLMPersonas
from vqagen.shifts.registry import select_shifts
from vqagen.shifts.slots import Candidate, OpenSlots, Propose, fill_slots
from vqagen.shifts.translation.pivots import TRANSLATIONS
from vqagen.stages import rewriting_tasks as tasks
from vqagen.stages.job import Job
from vqagen.stages.plan import read_texts
from vqagen.stages.requirements import local_writers
from vqagen.stages.together import together

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat
    from vqagen.stages.cluster import Cluster

_PAIRS_PER_TASK = 512
# On CPUs a batch takes minutes, so it is finished, and shown as progress, a few texts at a time.
_TEXTS_PER_GROUP = 6
# A chat model takes one persona a task, and needs more texts to be efficient.
_TEXTS_PER_CHAT_GROUP = 12


class QuestionStage:
    def __init__(self, job: Job, splits: list[str], cluster: "Cluster", chat: "Chat | None") -> None:
        self._job, self._cluster, self._dataset = job, cluster, Dataset(job.out)
        recipe = job.recipe
        self._selections = {split: select_shifts(recipe, split) for split in splits}
        personas = load_personas(recipe.personas.file)
        self._examples, self._writers = example_wordings(personas.values()), local_writers(recipe)
        uses_llm = chat and recipe.personas.backend == "openai" and select_shifts(recipe).names("persona")
        self._llm = LLMPersonas(chat, personas) if chat and uses_llm else None
        self._judge = Judge(chat) if chat and recipe.guard.judge else None

    async def check_llm(self) -> None:
        # A batch cannot adapt to the server, so its dialect is learnt from a live request first.
        fresh = self._job.recipe.llm.batch
        if self._llm and (shifts := self._wanted("persona", list(self._selections))):
            await self._llm.check(shifts, fresh)
        if self._judge:
            await self._judge.check(fresh)

    async def rewrite_batch(self, family: str, batch: int, priority: int, advance: Callable[[int], None]) -> None:
        """`advance` is told of each few texts that are done."""
        texts = await asyncio.to_thread(read_texts, self._dataset, self._job, batch)
        wanted = [(text, self._wanted(family, splits)) for text, splits in texts.items()]
        size = self._group_size(family)
        starts = range(0, len(wanted), size)
        outcomes: dict[int, list[Rewrite]] = {}

        async def rewrite_group(start: int) -> None:
            group = dict(wanted[start : start + size])
            # So that an earlier group's checks and retries go before a later one's first attempt.
            outcomes[start] = await self._fill(family, group, priority + start / len(wanted))
            advance(len(group))

        await together(*map(rewrite_group, starts))
        content = json_lines(outcome._asdict() for start in starts for outcome in outcomes[start])
        await asyncio.to_thread(self._dataset.write, rewrites_file(family, batch), content)

    def _group_size(self, family: str) -> int:
        if self._cluster.has_gpus:
            return self._job.recipe.rewrites.batch_texts
        return _TEXTS_PER_CHAT_GROUP if family == "persona" and self._writers.chat else _TEXTS_PER_GROUP

    async def _fill(self, family: str, wanted: dict[str, list[str]], priority: float) -> list[Rewrite]:
        proposers = {"translation": self._translate, "persona": self._impersonate, "custom": self._by_plugins}
        propose: Propose = partial(proposers[family], priority)
        check = partial(self._check, priority, self._standard(family))
        return await fill_slots(wanted, propose, check, self._job.recipe.rewrites.attempts)

    def _standard(self, family: str) -> tasks.Standard:
        """Small models slip so often that the guard's usual standard would let too many slips through."""
        recipe = self._job.recipe
        if family == "translation":
            return tasks.Standard(recipe.translation.certainty, both_ways=recipe.translation.certainty > 0)
        is_embedded = recipe.personas.backend == "local" and recipe.personas.model == EMBEDDED
        return tasks.Standard(recipe.personas.certainty if family == "persona" and is_embedded else 0)

    def _wanted(self, family: str, splits: list[str]) -> list[str]:
        names = list(dict.fromkeys(name for split in splits for name in self._selections[split].names(family)))
        if family == "translation":
            # translation_3 is the third choice, whether or not the first two are asked for.
            return list(TRANSLATIONS[: TRANSLATIONS.index(max(names)) + 1])
        return names

    async def _translate(self, priority: float, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        bare = [request._replace(rejected=[]) for request in requests]
        return await self._cluster.run(tasks.translate, self._job, bare, attempt, model=True, priority=priority)

    async def _by_plugins(self, priority: float, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        return await self._cluster.run(tasks.rewrite_by_plugins, self._job, requests, attempt, priority=priority)

    async def _impersonate(self, priority: float, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        if self._llm:
            return list(map(self._without_examples, await self._llm.propose(requests, attempt)))
        embedded, chat = await asyncio.gather(
            self._by_embedded(priority, _only(requests, self._writers.embedded), attempt),
            self._by_chat_model(priority, _only(requests, self._writers.chat), attempt),
        )
        return [some + self._without_examples(others) for some, others in zip(embedded, chat, strict=True)]

    def _without_examples(self, candidates: list[Candidate]) -> list[Candidate]:
        return [
            candidate._replace(defect="prompt_example") if wording(candidate.text) in self._examples else candidate
            for candidate in candidates
        ]

    async def _by_embedded(self, priority: float, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        if not any(request.shifts for request in requests):
            return [[] for _ in requests]
        task = tasks.rewrite_by_embedded
        return await self._cluster.run(task, self._job, requests, attempt, model=True, priority=priority)

    async def _by_chat_model(self, priority: float, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        async def by_text(persona: str) -> dict[str, Candidate]:
            texts = [request.text for request in requests if persona in request.shifts]
            task = tasks.rewrite_by_chat_model
            found = await self._cluster.run(task, self._job, persona, texts, attempt, model=True, priority=priority)
            return dict(zip(texts, found, strict=True))

        personas = list(dict.fromkeys(shift for request in requests for shift in request.shifts))
        found = dict(zip(personas, await asyncio.gather(*map(by_text, personas)), strict=True))
        return [[found[persona][request.text] for persona in request.shifts] for request in requests]

    async def _check(self, priority: float, standard: tasks.Standard, pairs: list[tuple[str, str]]) -> list[Verdict]:
        verdicts = [Verdict(True, 1.0, None)] * len(pairs)
        if self._job.recipe.guard.enabled:
            parts = [pairs[start : start + _PAIRS_PER_TASK] for start in range(0, len(pairs), _PAIRS_PER_TASK)]
            checked = (
                self._cluster.run(tasks.guard_pairs, self._job, part, standard, model=True, priority=priority)
                for part in parts
            )
            verdicts = list(chain.from_iterable(await asyncio.gather(*checked)))
        return await self._judge.review(pairs, verdicts) if self._judge else verdicts


def _only(requests: list[OpenSlots], personas: list[str]) -> list[OpenSlots]:
    return [request._replace(shifts=[s for s in request.shifts if s in personas]) for request in requests]
