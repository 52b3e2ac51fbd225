"""Whether a rerun is the same build."""

from collections.abc import Iterable, Iterator
from typing import Any

from vqagen.checks.guard_models import FINGERPRINT_NAME as GUARD
from vqagen.core import same_run
from vqagen.core.settings import EMBEDDED, Recipe
from vqagen.core.toml_files import flatten
from vqagen.dataset.folder import PHOTO_DIGESTS, Dataset, Manifest, Receipt, split_of
from vqagen.shifts.persona import embedded_model
from vqagen.shifts.persona.definitions import built_in_personas, users_personas
from vqagen.shifts.registry import select_shifts
from vqagen.shifts.rewriters_version import FINGERPRINT_NAME as REWRITERS
from vqagen.sources.base import Source
from vqagen.sources.photos import photo_digests
from vqagen.stages.earlier_parts import rewriters_have_changed

# These change how the work is done, not the rows.
_OPERATIONAL = (
    "cluster.",
    "analysis.",
    *(f"llm.{name}" for name in ("url", "api_key_env", "max_tokens", "concurrency", "timeout", "retries", "batch")),
    *(f"llm.{name}" for name in ("requests_per_minute", "tokens_per_minute", "token_budget")),
    *(f"llm.{name}" for name in ("input_price", "output_price")),
)
# These name files or models, whose content is compared instead, so that they may move.
_BY_CONTENT = (
    "source.",
    "style.weights",
    "style.images.",
    "translation.forward_model",
    "translation.backward_model",
    "personas.model",
    "personas.file",
    "risk.file",
)
_OF_THE_SOURCE = "the source's "
_FIRST_DEFAULT_WRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _decisive_settings(recipe: Recipe) -> dict[str, Any]:
    ignored = (*_OPERATIONAL, *_BY_CONTENT, "image_shifts", "question_shifts")
    settings = {key: value for key, value in flatten(recipe.model_dump(mode="json")) if not key.startswith(ignored)}
    return settings | {"source.labelled": recipe.source.labelled}


def chosen_shifts(recipe: Recipe) -> dict[str, list[str]]:
    images, questions = ([shift.name for shift in shifts] for shifts in select_shifts(recipe))
    return {"image_shifts": images, "question_shifts": questions}


def changed_settings(stored: Manifest, recipe: Recipe, source: Source, limit: int | None) -> Iterator[str]:
    # Reading the old recipe as a new one gives any setting added since then its default.
    old = _decisive_settings(Recipe.model_validate(stored["recipe"])) | stored["shifts"]
    old |= {"source": stored["source"]["name"], "split": stored["splits"], "limit": stored["limit"]}
    new = (
        _decisive_settings(recipe)
        | chosen_shifts(recipe)
        | {"source": source.name, "split": source.splits, "limit": limit}
    )
    if "certainty" not in stored["recipe"]["translation"]:
        # The first release had no such settings, so the rest of its build may take any.
        del new["translation.certainty"], new["personas.certainty"]
    yield from same_run.changed_settings(old, new)
    if recipe.personas.backend == "local" and select_shifts(recipe).names("persona"):
        yield from _changed_writer(stored, recipe.personas.model)


def _changed_writer(stored: Manifest, model: str) -> Iterator[str]:
    """Chat models are compared by content, which cannot tell that the embedded rewriter has taken one's place."""
    earlier = stored["recipe"]["personas"]["model"]
    was_the_default = earlier == _FIRST_DEFAULT_WRITER and REWRITERS not in stored["fingerprint"]
    if (earlier == EMBEDDED) != (model == EMBEDDED) and not was_the_default:
        yield f"personas.model was {earlier} and is now {model}"


def changed_inputs(stored: Manifest, recipe: Recipe, digests: dict[str, str]) -> Iterator[str]:
    """That vqagen's own guard or rewriters have improved is no obstacle: see `earlier_parts`."""
    ours = {GUARD, REWRITERS}
    if rewriters_have_changed(stored):
        ours.add(f"the model {embedded_model.ROLE}")
        ours |= {f"the persona {name}" for name in built_in_personas().keys() - users_personas(recipe.personas.file)}
    # What the remaining work does not need is not looked up, and so is not among the digests.
    compared = {name: digest for name, digest in stored["fingerprint"].items() if name in digests and name not in ours}
    yield from same_run.changed_contents(compared, digests)


def source_digests(source: Source) -> dict[str, str]:
    return {f"{_OF_THE_SOURCE}{name}": digest for name, digest in source.digests().items()}


def changed_source(stored: Manifest, digests: dict[str, str]) -> Iterator[str]:
    earlier = {name: digest for name, digest in stored["fingerprint"].items() if name.startswith(_OF_THE_SOURCE)}
    yield from same_run.changed_contents(earlier, digests)
    yield from (f"{name} is new" for name in digests if name not in earlier)


def changed_photos(receipts: dict[str, Receipt], source: Source) -> Iterator[str]:
    """Only photos that are already in a shard matter; one that was skipped or is still to come may be repaired."""
    for shard, receipt in receipts.items():
        files = source.photo_files(split_of(shard))
        # The first release recorded only sizes.
        earlier: dict[str, int | str] = dict(receipt["photo_sizes"])
        current: dict[str, int | str] = {name: files[name].size for name in earlier if name in files}
        if PHOTO_DIGESTS in receipt:
            earlier = {photo["file_name"]: photo["sha256"] for photo in receipt[PHOTO_DIGESTS]}
            current |= photo_digests({name: files[name] for name in current})
        yield from (f"the photo {change}" for change in same_run.changed_contents(earlier, current))


def refuse_changes(dataset: Dataset, changes: Iterable[str]) -> None:
    same_run.refuse_to_resume(f"{dataset.url} holds a different build", changes)
