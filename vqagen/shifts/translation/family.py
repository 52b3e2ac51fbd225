"""Round trips as a family."""

from collections.abc import Mapping
from typing import NamedTuple

from vqagen.checks.screening import GuardStandard
from vqagen.core.errors import InputError
from vqagen.core.records import Question, Rewrite, Shift
from vqagen.core.settings import Recipe
from vqagen.models.hub import ModelRef
from vqagen.shifts.family import QuestionVariant, RewritingFamily
from vqagen.shifts.needs import Needs
from vqagen.shifts.rewriters_version import REWRITERS_FINGERPRINT, rewriters_digest
from vqagen.shifts.slots import Candidate, OpenSlots
from vqagen.shifts.translation.form import changes_form
from vqagen.shifts.translation.pivots import TRANSLATIONS, routes

_RoundTrips = dict[str, dict[str, list[str]]]
"""By pivot, then by text."""


class _ToTranslate(NamedTuple):
    texts_by_pivot: dict[str, list[str]]
    attempt: int


class Translations(RewritingFamily):
    name = "translation"
    sections = (*RewritingFamily.sections, "translation")
    uses_device = True
    texts_per_cpu_task = 24

    def __init__(self, recipe: Recipe, chosen: list[str]) -> None:
        super().__init__(recipe, chosen)
        self._routes = routes(recipe.translation)
        for route in self._routes:
            if set(chosen).isdisjoint(route.shifts):
                raise InputError(
                    f"No chosen shift goes through {route.pivot}. "
                    f"Add {route.shifts[0]} to --question-shifts, or take {route.pivot} out of translation.pivot."
                )
        # Small models slip so often that the guard's usual standard would let too many slips through.
        certainty = recipe.translation.certainty
        self.standard = GuardStandard(certainty, both_ways=certainty > 0)

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, chosen_by="all", held_back=None) for name in TRANSLATIONS]

    def find(self, needs: Needs) -> None:
        for route in self._routes:
            for role, setting in ((route.forward_role, "forward_model"), (route.backward_role, "backward_model")):
                spec = getattr(self.recipe.translation, setting).replace("{pivot}", route.pivot)
                needs.model(role, spec, f"--set translation.{setting}=NAME_OR_FOLDER, or --recipe small")
        needs.digests[REWRITERS_FINGERPRINT] = rewriters_digest()

    def load(self, models: Mapping[str, ModelRef], device: str) -> dict[str, str]:
        from vqagen.shifts.translation.round_trips import load_back_translators

        self._translators = load_back_translators(models, self.recipe.translation, device)
        precisions = {}
        for route in self._routes:
            precisions[route.forward_role] = self._translators[route.pivot].forward.precision
            precisions[route.backward_role] = self._translators[route.pivot].backward.precision
        return precisions

    def slots(self, shifts: list[str]) -> list[str]:
        """translation_3 is the third choice, whether or not the first two are asked for."""
        return list(TRANSLATIONS[: TRANSLATIONS.index(max(shifts)) + 1])

    def prepare(self, wanted: list[OpenSlots], attempt: int) -> _ToTranslate:
        texts_by_pivot = {
            route.pivot: [slots.text for slots in wanted if not set(slots.shifts).isdisjoint(route.shifts)]
            for route in self._routes
        }
        return _ToTranslate(texts_by_pivot, attempt)

    def run(self, prepared: _ToTranslate) -> _RoundTrips:
        return {
            pivot: dict(zip(texts, self._translators[pivot].candidates(texts, prepared.attempt), strict=True))
            for pivot, texts in prepared.texts_by_pivot.items()
        }

    def finish(self, wanted: list[OpenSlots], attempt: int, result: _RoundTrips) -> list[list[Candidate]]:
        return [self._candidates(slots.text, result) for slots in wanted]

    def _candidates(self, text: str, result: _RoundTrips) -> list[Candidate]:
        candidates = []
        for route in self._routes:
            for round_trip in result[route.pivot].get(text, []):
                is_faulty = self.recipe.guard.enabled and changes_form(text, round_trip)
                candidates.append(
                    Candidate(round_trip, route.shifts, "changed_form" if is_faulty else None, route.pivot)
                )
        return candidates

    def variant(self, question: Question, rewrite: Rewrite) -> QuestionVariant:
        """With one pivot the manifest names it, and a row's metadata stays the source's own."""
        pivot = rewrite.pivot if len(self._routes) > 1 else None
        return super().variant(question, rewrite)._replace(pivot=pivot)
