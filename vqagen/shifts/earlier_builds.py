"""How the guard and the rewriters of an earlier vqagen differ from today's, for resuming a build that it began."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from vqagen.checks.guard_models import GUARD_FINGERPRINT, guard_digest
from vqagen.core.settings import EMBEDDED, Recipe
from vqagen.shifts.persona import embedded_model
from vqagen.shifts.persona.definitions import built_in_personas, users_personas
from vqagen.shifts.persona.family import Personas
from vqagen.shifts.rewriters_version import REWRITERS_FINGERPRINT, rewriters_digest
from vqagen.shifts.selection import select_shifts

_FIRST_DEFAULT_WRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"


class EarlierBuild(NamedTuple):
    recipe: Mapping[str, Any]
    fingerprint: Mapping[str, str]

    @property
    def has_other_guard(self) -> bool:
        return GUARD_FINGERPRINT in self.fingerprint and self.fingerprint[GUARD_FINGERPRINT] != guard_digest()

    @property
    def has_other_rewriters(self) -> bool:
        if REWRITERS_FINGERPRINT in self.fingerprint:
            return self.fingerprint[REWRITERS_FINGERPRINT] != rewriters_digest()
        # The first release recorded only the rewriters' parts.
        return any(name.startswith(("the persona ", "the model translation.")) for name in self.fingerprint)

    @property
    def improved_since(self) -> list[str]:
        differs = {GUARD_FINGERPRINT: self.has_other_guard, REWRITERS_FINGERPRINT: self.has_other_rewriters}
        return [name for name, is_other in differs.items() if is_other]

    @property
    def unknown_settings(self) -> list[str]:
        """The first release had no such settings, so the rest of its build may take any."""
        return [] if "certainty" in self.recipe["translation"] else ["translation.certainty", "personas.certainty"]

    def digests_that_may_differ(self, recipe: Recipe) -> set[str]:
        """Those of vqagen's own parts. That they have improved is no obstacle to resuming."""
        names = {GUARD_FINGERPRINT, REWRITERS_FINGERPRINT}
        if self.has_other_rewriters:
            built_in = built_in_personas().keys() - users_personas(recipe.personas.file)
            names |= {f"the model {embedded_model.ROLE}", *(f"the persona {name}" for name in built_in)}
        return names

    def changed_writer(self, recipe: Recipe) -> Iterator[str]:
        """Chat models are compared by content, which cannot tell that the embedded rewriter has taken one's place."""
        if recipe.personas.backend != "local" or not select_shifts(recipe).names(Personas.name):
            return
        earlier, current = self.recipe["personas"]["model"], recipe.personas.model
        was_the_default = earlier == _FIRST_DEFAULT_WRITER and REWRITERS_FINGERPRINT not in self.fingerprint
        if (earlier == EMBEDDED) != (current == EMBEDDED) and not was_the_default:
            yield f"personas.model was {earlier} and is now {current}"
