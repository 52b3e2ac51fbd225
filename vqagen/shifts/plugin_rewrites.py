"""The question shifts that other packages register, as the `custom` family."""

import numpy as np

from vqagen.core import plugins
from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.family import RewritingFamily
from vqagen.shifts.needs import Needs
from vqagen.shifts.slots import Candidate, OpenSlots


class PluginRewrites(RewritingFamily):
    name = "custom"
    needs_english = False

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(name, cls.name, chosen_by="name") for name in plugins.registered(plugins.QUESTION_SHIFTS)]

    def find(self, needs: Needs) -> None:
        for name in self.chosen:
            needs.plugin(plugins.QUESTION_SHIFTS, name)

    def finish(self, wanted: list[OpenSlots], attempt: int, result: None) -> list[list[Candidate]]:
        return [[self._candidate(slots.text, shift, attempt) for shift in slots.shifts] for slots in wanted]

    def _candidate(self, text: str, shift: str, attempt: int) -> Candidate:
        rng = np.random.default_rng(derive_seed(self.recipe.seed, text, shift, attempt))
        rewrite = plugins.load(plugins.QUESTION_SHIFTS, shift)(text, rng)
        if not isinstance(rewrite, str):
            raise InputError(f"The question shift {shift} must return a string.")
        return Candidate(rewrite, (shift,))
