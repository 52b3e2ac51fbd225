"""Whether a rerun is the same build."""

from collections.abc import Iterable, Iterator
from typing import Any

from vqagen.errors import InputError
from vqagen.guard.models import FINGERPRINT_NAME
from vqagen.recipe import Recipe, flatten
from vqagen.shards.dataset import Dataset, Manifest, Receipt, split_of
from vqagen.shifts import select_shifts
from vqagen.sources.base import Source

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
    for key, value in new.items():
        if old[key] != value:
            yield f"{key} was {_brief(old[key])} and is now {_brief(value)}"


def _brief(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else "unset" if value is None else str(value)


def changed_inputs(stored: Manifest, digests: dict[str, str]) -> Iterator[str]:
    """Another guard is no obstacle: see `earlier_parts`."""
    for name, digest in stored["fingerprint"].items():
        if name != FINGERPRINT_NAME and digests.get(name, digest) != digest:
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
