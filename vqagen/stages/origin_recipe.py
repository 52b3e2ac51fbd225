"""The recipe of a build that is made `--from` another: the origin's, with what the flags add."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.core.recipe import load_recipe
from vqagen.core.records import NONE
from vqagen.core.same_run import changed_settings, refuse_changes
from vqagen.core.settings import Recipe, Reused, as_list, decisive_settings
from vqagen.core.shift_words import shift_name, users_functions
from vqagen.core.toml_files import flatten
from vqagen.dataset.exports.release import TEXT_FILES
from vqagen.dataset.origin import Origin
from vqagen.shifts.registry import FAMILIES
from vqagen.shifts.selection import select_shifts, shifts_to_make
from vqagen.stages.requirements import uses_llm

# An origin may be a stranger's. So its code is never run, and no key goes to its server, unless the user names them.
_NOT_INHERITED = ("llm.url", "llm.api_key_env", "source.images", "source.annotations")
_UNNAMED = "not_given"
_SIDES = ("image_shifts", "question_shifts")


class OriginRecipe(NamedTuple):
    recipe: Recipe
    added: list[str]
    """In words."""
    keeps_rows: bool


def recipe_from(origin: Origin, overrides: Mapping[str, Any]) -> OriginRecipe:
    given = dict(flatten(overrides))
    base = _inherited_settings(origin)
    for side in _SIDES:
        base[side] = _words(origin, side, [])
    earlier = load_recipe("full", base | {key: value for key, value in given.items() if key.endswith(".file")})
    merged: dict[str, list[Any]] = {
        side: _words(origin, side, list(map(str, as_list(given.get(side)) or ()))) for side in _SIDES
    }
    merged["severity"] = [*earlier.severity, *(as_list(given.get("severity")) or ())]
    recipe = load_recipe("full", base | given | merged)

    built = origin.manifest["shifts"]
    reused = Reused(
        question_shifts=tuple(built["question_shifts"]),
        image_shifts=tuple(built["image_shifts"]) if origin.has_images else (),
        severities=earlier.severity,
    )
    recipe = recipe.model_copy(update={"reused": reused})
    chosen, known = select_shifts(recipe), {*built["image_shifts"], *built["question_shifts"]}
    added = [shift.name for shift in chosen.images + chosen.questions if shift.name not in known]
    added += [f"severity {level}" for level in recipe.severity if level not in earlier.severity]
    _require_same_settings(earlier, recipe, origin)
    _require_named(recipe, origin)
    keeps_risks = recipe.risk.action == earlier.risk.action and "risk.file" not in given
    keeps_rows = keeps_risks and not added
    if origin.manifest["counts"]["dropped_for_risk"] and not keeps_rows:
        raise InputError(
            f"{origin.name} dropped its risky rows, and their images and rewrites with them, so it can be made again "
            "but not extended. Build anew, with risk.action=flag, and use --skip-risky where you read it."
        )
    return OriginRecipe(recipe, added, keeps_rows)


def _inherited_settings(origin: Origin) -> dict[str, Any]:
    stored = origin.manifest["recipe"]
    settings = {key: value for key, value in flatten(stored) if key not in _NOT_INHERITED}
    if not origin.has_images:
        settings |= {f"{key}.file": origin.folder.path(name) for key, name in TEXT_FILES.items() if stored[key]["file"]}
    return settings


def _words(origin: Origin, side: str, added: list[str]) -> list[str]:
    """The origin's shifts by name, and the added ones. Its own functions are those that the user names again."""
    named = users_functions(added)
    own = set(users_functions(origin.manifest["recipe"][side]))
    names = origin.manifest["shifts"][side]  # type: ignore[literal-required]
    parts = {part for name in names for part in name.split("+")}
    naming = _only_names(origin)
    lacking = parts - own - {NONE} - {shift.name for family in FAMILIES for shift in family.shifts(naming)}
    if lacking and side == "image_shifts":
        raise InputError(f"{origin.name} has the image shift {min(lacking)}, which vqagen lacks. Install its plugin.")
    # The rewrites of a plugin are at hand, so it need not be installed.
    own |= lacking

    def spec(part: str) -> str:
        return named.get(part, f"{_UNNAMED}:{part}") if part in own else part

    words = ["+".join(map(spec, name.split("+"))) for name in names]
    # A function that only a stack used is named to be found, and not to be added.
    words += [word for word in added if shift_name(word) not in own]
    return [word for word in dict.fromkeys(words) if word != NONE] or [NONE]


def _only_names(origin: Origin) -> Recipe:
    """With just the settings that add to the names of shifts."""
    settings = _inherited_settings(origin).items()
    return load_recipe(
        "full", {key: value for key, value in settings if key.startswith(("personas.file", "style.images."))}
    )


def _require_same_settings(earlier: Recipe, recipe: Recipe, origin: Origin) -> None:
    """Those of a family that the origin lacks are free, and so are the risk rules, which only flag."""
    chosen = select_shifts(earlier)
    used = {part.family for shift in chosen.images + chosen.questions for part in (shift, *shift.parts)}
    free = {section for family in FAMILIES for section in family.sections}
    free -= {section for family in FAMILIES if family.name in used for section in family.sections}
    free |= {"risk", "severity"}
    now = {key: value for key, value in decisive_settings(recipe).items() if key.partition(".")[0] not in free}
    # An added shift of the user's may skip the guard.
    now["guard.skip"] = [name for name in recipe.guard.skip if name in recipe.reused.question_shifts]
    then = decisive_settings(earlier)
    then["guard.skip"] = [name for name in earlier.guard.skip if name in recipe.reused.question_shifts]
    heading = f"The rows of {origin.name} were made with other settings"
    refuse_changes(heading, changed_settings(then, now), "Leave those out, or build anew, without --from.")


def _require_named(recipe: Recipe, origin: Origin) -> None:
    functions = users_functions(recipe.image_shifts)
    for shift in shifts_to_make(recipe).images:
        for part in shift.parts or [shift]:
            if functions.get(part.name, "").startswith(f"{_UNNAMED}:"):
                raise InputError(
                    f"{part.name} is a shift of the builder's own, and vqagen runs only code that you name. "
                    f"Add --image-shifts FILE.py:{part.name}."
                )
    if uses_llm(recipe) and origin.manifest["recipe"]["llm"]["url"] and not recipe.llm.url:
        raise InputError(f"{origin.name} used an endpoint, and the added shifts need one too. Give it, with --llm-url.")
