"""Finding all that the chosen shifts need, before any work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from vqagen.checks.guard_models import FINGERPRINT_NAME, GUARD_MODELS, guard_digest
from vqagen.checks.risk import RiskRules
from vqagen.core import plugins
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest, file_digest
from vqagen.core.settings import DEFAULT_CHAT_MODEL, EMBEDDED, Recipe
from vqagen.core.user_code import code_digests
from vqagen.dataset.folder import Manifest
from vqagen.models.hub import ModelRef, find_model
from vqagen.shifts import rewriters_version as version
from vqagen.shifts.persona import embedded_model
from vqagen.shifts.persona.definitions import load_personas, users_personas
from vqagen.shifts.registry import QUESTION_FAMILIES, read_style_picture, select_shifts, style_pictures
from vqagen.shifts.style.weights import find_weights
from vqagen.shifts.translation.pivots import routes


class Requirements(NamedTuple):
    recipe: Recipe
    """With the name of the LLM that will really answer."""
    models: dict[str, ModelRef]
    digests: dict[str, str]


def rewrites_questions(recipe: Recipe) -> bool:
    return any(map(select_shifts(recipe).names, QUESTION_FAMILIES))


def needs_english(recipe: Recipe) -> bool:
    """A plugin's shift may be for any language, so long as the guard does not have to read it."""
    selection = select_shifts(recipe)
    return recipe.guard.enabled or bool(selection.names("translation") or selection.names("persona"))


def uses_llm(recipe: Recipe) -> bool:
    asks_for_personas = recipe.personas.backend == "openai" and bool(select_shifts(recipe).names("persona"))
    return asks_for_personas or (recipe.guard.judge and rewrites_questions(recipe))


class Writers(NamedTuple):
    """The chosen personas, by the local model that writes them."""

    embedded: list[str]
    chat: list[str]


def local_writers(recipe: Recipe) -> Writers:
    settings = recipe.personas
    chosen = select_shifts(recipe).names("persona") if settings.backend == "local" else []
    # The embedded rewriter has learnt the built-in personas, and cannot read a description.
    for_chat = users_personas(settings.file) if settings.model == EMBEDDED else chosen
    return Writers(
        embedded=[name for name in chosen if name not in for_chat],
        chat=[name for name in chosen if name in for_chat],
    )


def model_specs(recipe: Recipe) -> dict[str, tuple[str, str]]:
    """Each model that the recipe names and needs, by role, with the way to do without it."""
    specs, translation = {}, recipe.translation
    for route in routes(translation) if select_shifts(recipe).names("translation") else []:
        for role, setting in ((route.forward_role, "forward_model"), (route.backward_role, "backward_model")):
            spec = getattr(translation, setting).replace("{pivot}", route.pivot)
            specs[role] = spec, f"--set translation.{setting}=NAME_OR_FOLDER, or --recipe small"
    writers, fix = local_writers(recipe), "--set personas.model=NAME_OR_FOLDER, or --llm-url"
    if writers.embedded:
        specs[embedded_model.ROLE] = embedded_model.BASE, fix
    if writers.chat:
        chat_model = DEFAULT_CHAT_MODEL if recipe.personas.model == EMBEDDED else recipe.personas.model
        specs["personas.model"] = chat_model, fix
    return specs


def find_requirements(recipe: Recipe, stored: Manifest | None, llm_needed: bool, work_is_left: bool) -> Requirements:
    """A resumed build keeps the model revisions that it began with, but takes today's guard and rewriters."""
    selection, problems = select_shifts(recipe), []
    models: dict[str, ModelRef] = {}
    digests: dict[str, str] = {}

    @contextmanager
    def needing(what: str, fix: str) -> Iterator[None]:
        try:
            yield
        except InputError as problem:
            problems.append(f"- {what}: {problem} Or use {fix}.")

    if styles := selection.names("style"):
        with needing("AdaIN weights", "--set style.weights=FOLDER, or style.weights=compact"):
            digests["the AdaIN weights"] = digest(
                [file_digest(path) for path in find_weights(recipe.style.weights).paths]
            )
        for name in styles:
            with needing(f"style {name}", f"--set style.images.{name}=PICTURE"):
                read_style_picture(style_pictures(recipe)[name])
                digests[f"the picture of style {name}"] = file_digest(style_pictures(recipe)[name])
    for role, (spec, fix) in model_specs(recipe).items():
        earlier = (stored or {}).get("models", {}).get(role, {})
        with needing(role, fix):
            models[role] = find_model(spec, earlier["revision"] if earlier.get("name") == spec else None)
            digests[f"the model {role}"] = models[role].revision
    for group, shifts in ((plugins.IMAGE_SHIFTS, selection.images), (plugins.QUESTION_SHIFTS, selection.questions)):
        for name in plugins.registered(group).keys() & {shift.name for shift in shifts}:
            plugins.load(group, name)
            digests[f"the package behind {name}"] = plugins.provider(group, name)
            digests[f"the code behind {name}"] = digest(code_digests(plugins.registered(group)[name].value))
    personas = load_personas(recipe.personas.file)
    digests |= {f"the persona {name}": digest(personas[name]) for name in selection.names("persona")}
    if selection.names("translation") or selection.names("persona"):
        digests[version.FINGERPRINT_NAME] = version.rewriters_digest()
    if recipe.guard.enabled and rewrites_questions(recipe) and work_is_left:
        for model in GUARD_MODELS:
            with needing(model.role, "a machine that reaches Hugging Face, or --set guard.enabled=false"):
                models[model.role] = find_model(model.base)
        digests[FINGERPRINT_NAME] = guard_digest()
    digests["the risk rules"] = digest([rule.model_dump(mode="json") for rule in RiskRules(recipe).rules])
    if uses_llm(recipe) and llm_needed:
        from vqagen.models.llm.endpoint import check_endpoint

        with needing("LLM", "--recipe small without --llm-url, or --question-shifts translation"):
            recipe = with_llm_model(recipe, check_endpoint(recipe.llm))
    if problems:
        raise InputError("\n".join(["The chosen shifts need what is not available:", *problems]))
    return Requirements(recipe, models, digests)


def with_llm_model(recipe: Recipe, model: str) -> Recipe:
    return recipe.model_copy(update={"llm": recipe.llm.model_copy(update={"model": model})})
