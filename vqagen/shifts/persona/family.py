"""Personas as a family. An endpoint writes them, or the embedded rewriter and a local chat model share them."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from vqagen.checks.screening import GuardStandard
from vqagen.core.hashing import derive_seed, digest
from vqagen.core.records import Rewrite, Shift
from vqagen.core.settings import DEFAULT_CHAT_MODEL, EMBEDDED, Recipe
from vqagen.core.text import tidy, wording
from vqagen.models.hub import ModelRef
from vqagen.models.llm.messages import Prompt
from vqagen.shifts.family import RewritingFamily
from vqagen.shifts.needs import Needs
from vqagen.shifts.persona import embedded_model
from vqagen.shifts.persona.definitions import example_wordings, load_personas, users_personas
from vqagen.shifts.persona.embedded_model import Order
from vqagen.shifts.persona.endpoint import LLMPersonas, persona_prompt, split_request
from vqagen.shifts.rewriters_version import REWRITERS_FINGERPRINT, rewriters_digest
from vqagen.shifts.slots import Candidate, OpenSlots

if TYPE_CHECKING:
    from vqagen.models.llm.chat import Chat

_CHAT_ROLE = "personas.model"
# With several draws at hand, a slot seldom has to settle for a wrapper or a doubtful sentence.
_FIRST_DRAWS, _LATER_DRAWS = 3, 6
# Retries are of few slots, and a model is slow on a small batch.
_TEXTS_PER_LOCAL_TASK = 12


class _Orders(NamedTuple):
    embedded: list[Order]
    chat: list[Order]


class _Written(NamedTuple):
    """Candidates by the text that they reword."""

    embedded: dict[str, list[Candidate]]
    chat: dict[str, list[Candidate]]


class Personas(RewritingFamily):
    name = "persona"
    sections = (*RewritingFamily.sections, "personas", "llm")

    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        super().__init__(recipe, chosen)
        settings = recipe.personas
        self._personas = load_personas(settings.file)
        self._examples = example_wordings(self._personas.values())
        self.asks_endpoint = settings.backend == "openai"
        self.uses_device = not self.asks_endpoint
        self._for_embedded: list[str] = []
        self._for_chat: list[str] = []
        if self.uses_device and settings.model == EMBEDDED:
            # The embedded rewriter has learnt the built-in personas, and cannot read a description.
            own = users_personas(settings.file)
            self._for_embedded = [name for name in chosen if name not in own]
            self._for_chat = [name for name in chosen if name in own]
            # It slips so often that the guard's usual standard would let too many slips through.
            self.standard = GuardStandard(settings.certainty)
        elif self.uses_device:
            self._for_chat = chosen
        if self.uses_device:
            self.texts_per_cpu_task = _TEXTS_PER_LOCAL_TASK

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        personas = load_personas(recipe.personas.file)
        return [Shift(name, cls.name, chosen_by="all", held_back=each.held_back) for name, each in personas.items()]

    def find(self, needs: Needs) -> None:
        fix, model = "--set personas.model=NAME_OR_FOLDER, or --llm-url", self.recipe.personas.model
        if self._for_embedded:
            needs.model(embedded_model.ROLE, embedded_model.BASE, fix)
        if self._for_chat:
            needs.model(_CHAT_ROLE, DEFAULT_CHAT_MODEL if model == EMBEDDED else model, fix)
        if model == EMBEDDED and _CHAT_ROLE in needs.models:
            needs.warnings.append(
                f"The embedded rewriter knows only the built-in personas, so {needs.models[_CHAT_ROLE].name} writes "
                f"{', '.join(self._for_chat)}. It is a weak model: for a better one, use {fix}."
            )
        for name in self.chosen:
            needs.digests[f"the persona {name}"] = digest(self._personas[name])
        needs.digests[REWRITERS_FINGERPRINT] = rewriters_digest()

    def load(self, models: Mapping[str, ModelRef], device: str) -> dict[str, str]:
        from vqagen.shifts.persona.chat_model import LocalPersonas
        from vqagen.shifts.persona.embedded import EmbeddedPersonas

        precisions, temperature = {}, self.recipe.personas.temperature
        if self._for_embedded:
            self._embedded = EmbeddedPersonas(models[embedded_model.ROLE], temperature, device)
            precisions[embedded_model.ROLE] = self._embedded.precision
        if self._for_chat:
            self._chat_model = LocalPersonas(models[_CHAT_ROLE], self._personas, temperature, device)
            precisions[_CHAT_ROLE] = self._chat_model.precision
        return precisions

    def prepare(self, wanted: list[OpenSlots], attempt: int) -> _Orders:
        orders = _Orders([], [])
        for slots in wanted:
            seed = partial(derive_seed, self.recipe.seed, slots.text)
            # Of two personas that write the same sentence the first keeps it, so no region is always first.
            for persona in sorted(set(slots.shifts).intersection(self._for_embedded), key=seed):
                for draw in range(_LATER_DRAWS if attempt else _FIRST_DRAWS):
                    orders.embedded.append(Order(persona, slots.text, seed(persona, attempt, draw), attempt))
            for persona in slots.shifts:
                if persona in self._for_chat:
                    orders.chat.append(Order(persona, slots.text, seed(persona, attempt), attempt))
        return orders

    def run(self, prepared: _Orders) -> _Written:
        written = _Written(defaultdict(list), defaultdict(list))
        if prepared.embedded:
            for order, candidate in zip(prepared.embedded, self._embedded.rewrite(prepared.embedded), strict=True):
                written.embedded[order.question].append(candidate)
        for persona in self._for_chat:
            orders = [order for order in prepared.chat if order.persona == persona]
            texts, seeds = [order.question for order in orders], [order.seed for order in orders]
            for text, (rewrite, ended) in zip(texts, self._chat_model.rewrite(persona, texts, seeds), strict=True):
                written.chat[text].append(Candidate(rewrite, (persona,), None if ended else "truncated"))
        return written

    def finish(self, wanted: list[OpenSlots], attempt: int, result: _Written) -> list[list[Candidate]]:
        candidates = []
        for slots in wanted:
            embedded = _without_spare_defects(_untried(result.embedded[slots.text], slots.rejected))
            candidates.append(embedded + self._without_examples(result.chat[slots.text]))
        return candidates

    async def ask(self, chat: "Chat", wanted: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
        proposals = await LLMPersonas(chat, self._personas).propose(wanted, attempt)
        return [self._without_examples(candidates) for candidates in proposals]

    async def check_endpoint(self, chat: "Chat", shifts: list[str]) -> None:
        # A batch cannot adapt to the server, so its dialect is learnt from a live request first.
        await LLMPersonas(chat, self._personas).check(shifts, fresh=self.recipe.llm.batch)

    def prompts(self, text: str, shifts: list[str]) -> list[Prompt]:
        if not self.asks_endpoint:
            return []
        parts = split_request(OpenSlots(text, shifts, []), self.recipe.llm.personas_per_request)
        return [persona_prompt(self._personas, part, attempt=0) for part in parts]

    def _without_examples(self, candidates: list[Candidate]) -> list[Candidate]:
        return [
            candidate._replace(defect="prompt_example") if wording(candidate.text) in self._examples else candidate
            for candidate in candidates
        ]


def _untried(candidates: list[Candidate], rejected: list[Rewrite]) -> list[Candidate]:
    """The rewriter often draws the same sentence again, and the guard would only say the same of it."""
    tried = {((rewrite.shift,), rewrite.rewrite) for rewrite in rejected}
    distinct = {(candidate.shifts, tidy(candidate.text)): candidate for candidate in candidates}
    return [candidate for key, candidate in distinct.items() if key not in tried]


def _without_spare_defects(candidates: list[Candidate]) -> list[Candidate]:
    """One defective draw a persona is enough to say why its slot is open. All of them would swamp the rejects."""
    defective = {candidate.shifts: candidate for candidate in candidates if candidate.defect}
    return [*defective.values(), *(candidate for candidate in candidates if not candidate.defect)]
