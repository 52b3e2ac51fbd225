"""From a recipe file and `--set` to the settings of a build."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from vqagen.core.errors import InputError, unknown
from vqagen.core.paths import shipped
from vqagen.core.settings import EMBEDDED, GuardSettings, Recipe, as_list, describe
from vqagen.core.shift_words import with_files_as
from vqagen.core.toml_files import flatten, read_toml

BUILT_IN_RECIPES = ("full", "small")

_NO_PATHS = ("", "none", "null", "published", "compact", EMBEDDED)


def _names_a_path(key: str, value: str, path: Path) -> bool:
    if key in ("source.images", "source.annotations", "source.instances"):
        return "://" not in value
    if key.startswith("style.images.") or key.endswith((".file", ".weights", ".inception")):
        return True
    # A model is a folder if there is one of that name, and otherwise a name on Hugging Face.
    return key != "llm.model" and key.endswith("model") and path.is_dir()


def _with_absolute_paths(settings: Mapping[str, Any], base: Path) -> dict[str, Any]:
    """Workers have their own working folder, so a setting that names a file is made absolute."""

    def absolute(path: str | Path) -> Path:
        return (base / Path(path).expanduser()).absolute()

    resolved = dict(flatten(settings))
    for key, value in resolved.items():
        if key in ("image_shifts", "question_shifts") and isinstance(value, str | list | tuple):
            resolved[key] = [with_files_as(str(word), lambda file: str(absolute(file))) for word in as_list(value)]
        elif isinstance(value, str | Path) and value not in _NO_PATHS:
            path = absolute(value)
            resolved[key] = str(path if _names_a_path(key, str(value), path) else value)
    return resolved


def _recipe_settings(name: str) -> dict[str, Any]:
    if name in BUILT_IN_RECIPES:
        return dict(flatten(read_toml(shipped("recipes", f"{name}.toml"), "recipe")))
    path = Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"--recipe takes full, small or a TOML file, and there is no file {name!r}.")
    table = read_toml(path, "recipe")
    base = table.pop("extends", "full")
    if base not in BUILT_IN_RECIPES:
        raise unknown(f"recipe to extend in {path}:", str(base), BUILT_IN_RECIPES)
    return _recipe_settings(base) | _with_absolute_paths(table, path.parent)


def load_recipe(name: str = "full", overrides: Mapping[str, Any] | None = None) -> Recipe:
    known = dict(flatten(Recipe().model_dump()))
    table: dict[str, Any] = {}
    for key, value in (_recipe_settings(name) | _with_absolute_paths(overrides or {}, Path())).items():
        if key not in known and not key.startswith("style.images."):
            raise unknown("setting", key, [*known, "style.images.NAME"])
        *sections, leaf = key.split(".", 2)
        target = table
        for section in sections:
            target = target.setdefault(section, {})
        target[leaf] = value
    try:
        recipe = Recipe.model_validate(table)
        if recipe.guard.threshold < GuardSettings().threshold:
            # The default certainties ask for more than any such threshold, which would then change nothing.
            for section in ("translation", "personas"):
                table.setdefault(section, {}).setdefault("certainty", 0)
        return Recipe.model_validate(table)
    except ValidationError as error:
        raise InputError(f"Bad setting: {describe(error)}.") from None
