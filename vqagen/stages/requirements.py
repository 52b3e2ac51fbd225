"""Finding all that the chosen shifts need, before any work."""

from collections.abc import Collection
from typing import NamedTuple

from vqagen.checks.guard_models import GUARD_FINGERPRINT, GUARD_MODELS, guard_digest
from vqagen.checks.risk import DETAIL_FINGERPRINT, RiskRules, detail_rules, rules_digest
from vqagen.core.settings import Recipe
from vqagen.dataset.manifest import Manifest
from vqagen.models.hub import ModelRef, find_model
from vqagen.shifts.needs import Needs
from vqagen.shifts.selection import all_shifts, chosen_families, rewriting_families, select_shifts


class Requirements(NamedTuple):
    recipe: Recipe
    """With the name of the LLM that will really answer."""
    models: dict[str, ModelRef]
    digests: dict[str, str]
    warnings: list[str]


def needs_english(recipe: Recipe) -> bool:
    return recipe.guard.enabled or any(family.needs_english for family in rewriting_families(recipe))


def uses_llm(recipe: Recipe, only: Collection[str] | None = None) -> bool:
    """`only` names the families that still have work."""
    families = [family for family in rewriting_families(recipe) if only is None or family.name in only]
    return any(family.asks_endpoint or recipe.guard.judge for family in families)


def find_requirements(recipe: Recipe, stored: Manifest | None, llm_needed: bool, work_is_left: bool) -> Requirements:
    """A resumed build keeps the model revisions that it began with, but takes today's guard and rewriters."""
    earlier_models = stored["models"] if stored else {}
    needs = Needs({(role, model["name"]): model["revision"] for role, model in earlier_models.items()})
    for family in chosen_families(recipe).values():
        family.find(needs)
    if recipe.guard.enabled and rewriting_families(recipe) and work_is_left:
        for model in GUARD_MODELS:
            with needs.needing(model.role, "a machine that reaches Hugging Face, or --set guard.enabled=false"):
                needs.models[model.role] = find_model(model.base)
        needs.digests[GUARD_FINGERPRINT] = guard_digest()
    rules = RiskRules(recipe, all_shifts(recipe).images, select_shifts(recipe).images).rules
    needs.digests["the risk rules"] = rules_digest(rules)
    # A build that was begun without these ends without them, so that its shards agree.
    if stored is None or DETAIL_FINGERPRINT in stored["fingerprint"]:
        needs.digests[DETAIL_FINGERPRINT] = rules_digest(detail_rules())
    if uses_llm(recipe) and llm_needed:
        from vqagen.models.llm.endpoint import check_endpoint

        with needs.needing("LLM", "--recipe small without --llm-url, or other --question-shifts"):
            recipe = with_llm_model(recipe, check_endpoint(recipe.llm))
    needs.require_all()
    return Requirements(recipe, needs.models, needs.digests, needs.warnings)


def with_llm_model(recipe: Recipe, model: str) -> Recipe:
    return recipe.model_copy(update={"llm": recipe.llm.model_copy(update={"model": model})})
