"""What workers do for the question stage: run the local models and the guard."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vqagen.core import plugins
from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Rewrite, Verdict
from vqagen.core.text import tidy
from vqagen.models.devices import best_device
from vqagen.shifts.persona import embedded_model
from vqagen.shifts.persona.definitions import load_personas
from vqagen.shifts.slots import Candidate, OpenSlots
from vqagen.shifts.translation.form import changes_form
from vqagen.shifts.translation.pivots import Route, routes
from vqagen.stages.job import Job, using_model

if TYPE_CHECKING:
    from vqagen.checks.guard import Guard
    from vqagen.shifts.persona.chat_model import LocalPersonas
    from vqagen.shifts.persona.embedded import EmbeddedPersonas
    from vqagen.shifts.translation.round_trips import BackTranslator

# With several draws at hand, a slot seldom has to settle for a wrapper or a doubtful sentence.
_FIRST_DRAWS, _LATER_DRAWS = 3, 6


class Standard(NamedTuple):
    """What a family's rewrites must meet beyond the guard's threshold."""

    certainty: float = 0
    both_ways: bool = False


def _load_translators(job: Job) -> dict[str, "BackTranslator"]:
    from vqagen.shifts.translation.round_trips import load_back_translators

    return load_back_translators(job.models, job.recipe.translation, best_device())


def _load_embedded(job: Job) -> "EmbeddedPersonas":
    from vqagen.shifts.persona.embedded import EmbeddedPersonas

    return EmbeddedPersonas(job.models[embedded_model.ROLE], job.recipe.personas.temperature, best_device())


def _load_chat_model(job: Job) -> "LocalPersonas":
    from vqagen.shifts.persona.chat_model import LocalPersonas

    settings = job.recipe.personas
    personas = load_personas(settings.file)
    return LocalPersonas(job.models["personas.model"], personas, settings.temperature, best_device())


def _load_guard(job: Job) -> "Guard":
    from vqagen.checks.guard import Guard

    return Guard(job.models, job.recipe.guard.threshold, best_device())


_LOADERS = {
    "translator": _load_translators,
    "rewriter": _load_embedded,
    "personas": _load_chat_model,
    "guard": _load_guard,
}


def check_model(job: Job, name: str) -> str:
    with using_model(job, name, partial(_LOADERS[name], job)):
        return best_device()


def translate(job: Job, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
    def candidate(text: str, round_trip: str, route: Route) -> Candidate:
        is_faulty = job.recipe.guard.enabled and changes_form(text, round_trip)
        return Candidate(round_trip, route.shifts, "changed_form" if is_faulty else None, route.pivot)

    candidates: dict[str, list[Candidate]] = {request.text: [] for request in requests}
    with using_model(job, "translator", partial(_load_translators, job)) as translators:
        for route in routes(job.recipe.translation):
            texts = [request.text for request in requests if not set(request.shifts).isdisjoint(route.shifts)]
            for text, found in zip(texts, translators[route.pivot].candidates(texts, attempt), strict=True):
                candidates[text] += [candidate(text, round_trip, route) for round_trip in found]
    return list(candidates.values())


def rewrite_by_embedded(job: Job, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
    from vqagen.shifts.persona.embedded import Order

    seed = partial(derive_seed, job.recipe.seed)
    orders = [
        Order(persona, request.text, seed(request.text, persona, attempt, draw), attempt)
        for request in requests
        # Of two personas that write the same sentence the first keeps it, so no region is always first.
        for persona in sorted(request.shifts, key=partial(seed, request.text))
        for draw in range(_LATER_DRAWS if attempt else _FIRST_DRAWS)
    ]
    with using_model(job, "rewriter", partial(_load_embedded, job)) as model:
        written = model.rewrite(orders)
    candidates: dict[str, list[Candidate]] = {request.text: [] for request in requests}
    for order, candidate in zip(orders, written, strict=True):
        candidates[order.question].append(candidate)
    return [_without_spare_defects(_untried(candidates[request.text], request.rejected)) for request in requests]


def _untried(candidates: list[Candidate], rejected: list[Rewrite]) -> list[Candidate]:
    """The rewriter often draws the same sentence again, and the guard would only say the same of it."""
    tried = {((rewrite.shift,), rewrite.rewrite) for rewrite in rejected}
    distinct = {(candidate.shifts, tidy(candidate.text)): candidate for candidate in candidates}
    return [candidate for key, candidate in distinct.items() if key not in tried]


def _without_spare_defects(candidates: list[Candidate]) -> list[Candidate]:
    """One defective draw a persona is enough to say why its slot is open. All of them would swamp the rejects."""
    defective = {candidate.shifts: candidate for candidate in candidates if candidate.defect}
    return [*defective.values(), *(candidate for candidate in candidates if not candidate.defect)]


def rewrite_by_chat_model(job: Job, persona: str, texts: list[str], attempt: int) -> list[Candidate]:
    seeds = [derive_seed(job.recipe.seed, text, persona, attempt) for text in texts]
    with using_model(job, "personas", partial(_load_chat_model, job)) as model:
        rewrites = model.rewrite(persona, texts, seeds)
    return [Candidate(text, (persona,), None if ended else "truncated") for text, ended in rewrites]


def rewrite_by_plugins(job: Job, requests: list[OpenSlots], attempt: int) -> list[list[Candidate]]:
    def candidate(text: str, shift: str) -> Candidate:
        rng = np.random.default_rng(derive_seed(job.recipe.seed, text, shift, attempt))
        if not isinstance(rewrite := plugins.load(plugins.QUESTION_SHIFTS, shift)(text, rng), str):
            raise InputError(f"The question shift {shift} must return a string.")
        return Candidate(rewrite, (shift,))

    return [[candidate(request.text, shift) for shift in request.shifts] for request in requests]


def guard_pairs(job: Job, pairs: list[tuple[str, str]], standard: Standard) -> list[Verdict]:
    with using_model(job, "guard", partial(_load_guard, job)) as guard:
        check = guard.check_both_ways if standard.both_ways else guard.check
        return check(pairs, standard.certainty)
