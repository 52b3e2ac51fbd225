"""Whether a rerun is the same build."""

from collections.abc import Iterable, Iterator
from typing import Any

from vqagen.errors import InputError
from vqagen.guard.models import FINGERPRINT_NAME as GUARD
from vqagen.questions import embedded_model
from vqagen.questions.personas import built_in_personas, users_personas
from vqagen.questions.version import FINGERPRINT_NAME as REWRITERS
from vqagen.recipe import EMBEDDED, Recipe, flatten
from vqagen.shards.dataset import Dataset, Manifest, Receipt, split_of
from vqagen.shifts import select_shifts
from vqagen.sources.base import Source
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
_FIRST_DEFAULT_WRITER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _decisive_settings(recipe: Recipe) -> dict[str, Any]:
    ignored = (*_OPERATIONAL, *_BY_CONTENT, "image_shifts", "question_shifts")
    return {key: value for key, value in flatten(recipe.model_dump(mode="json")) if not key.startswith(ignored)}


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
    for key, value in new.items():
        if old[key] != value:
            yield f"{key} was {_brief(old[key])} and is now {_brief(value)}"
    if recipe.personas.backend == "local" and select_shifts(recipe).names("persona"):
        yield from _changed_writer(stored, recipe.personas.model)


def _changed_writer(stored: Manifest, model: str) -> Iterator[str]:
    """Chat models are compared by content, which cannot tell that the embedded rewriter has taken one's place."""
    earlier = stored["recipe"]["personas"]["model"]
    was_the_default = earlier == _FIRST_DEFAULT_WRITER and REWRITERS not in stored["fingerprint"]
    if (earlier == EMBEDDED) != (model == EMBEDDED) and not was_the_default:
        yield f"personas.model was {earlier} and is now {model}"


def _brief(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else "unset" if value is None else str(value)


def changed_inputs(stored: Manifest, recipe: Recipe, digests: dict[str, str]) -> Iterator[str]:
    """That vqagen's own guard or rewriters have improved is no obstacle: see `earlier_parts`."""
    ours = {GUARD, REWRITERS}
    if rewriters_have_changed(stored):
        ours.add(f"the model {embedded_model.ROLE}")
        ours |= {f"the persona {name}" for name in built_in_personas().keys() - users_personas(recipe.personas.file)}
    for name, digest in stored["fingerprint"].items():
        if name not in ours and digests.get(name, digest) != digest:
            yield f"{name} changed"


def changed_photos(receipts: dict[str, Receipt], source: Source) -> Iterator[str]:
    """Only photos that are already in a shard matter; one that was skipped or is still to come may be repaired."""
    for shard, receipt in receipts.items():
        files = source.photo_files(split_of(shard))
        for name, size in receipt["photo_sizes"].items():
            if name not in files or files[name].size != size:
                yield f"the photo {name} {'changed' if name in files else 'is gone'}"


def refuse_changes(dataset: Dataset, changes: Iterable[str]) -> None:
    if changes := list(changes):
        listed = [f"- {change}" for change in changes[:10]] + ["- and more"] * (len(changes) > 10)
        advice = "Undo that to resume, choose another --out, or add --overwrite to start again."
        raise InputError("\n".join([f"{dataset.url} holds a different build:", *listed, advice]))
