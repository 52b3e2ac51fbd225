"""What a build will take: rows, disk, requests, tokens and money."""

import itertools
from contextlib import suppress
from itertools import islice
from statistics import fmean
from typing import NamedTuple, TypedDict

import numpy as np
from rich.filesize import decimal

from vqagen.checks.judge import judge_prompt
from vqagen.core.codec import BadPhoto, Pixels, decode, encode
from vqagen.core.records import Location, Shift
from vqagen.core.settings import Recipe
from vqagen.shifts.family import ImageFamily
from vqagen.shifts.selection import chosen_families, rewriting_families, select_shifts, severities_of, shifts_to_make
from vqagen.sources.base import Download
from vqagen.sources.photos import read_photo
from vqagen.stages.pairing import images_per_photo, rows_per_question
from vqagen.stages.plan import ShardPlan, TextBatch

_PATCH, _PATCHES_A_SIDE = 64, 5
# Means of COCO photos and VQA v2 questions, for a source that is not downloaded yet.
_TYPICAL_SOURCE_BYTES, _TYPICAL_SHIFTED_BYTES, _TYPICAL_CHARACTERS = 165_000, {"jpeg": 200_000, "png": 560_000}, 31


class LLMEstimate(TypedDict):
    requests: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    attempts: int


class Estimate(TypedDict):
    photos: int
    rows: int
    bytes: int
    expanded_bytes: int
    llm: LLMEstimate
    download_bytes: int


class _Sizes(NamedTuple):
    """Mean bytes, for one photo."""

    source: float
    by_shift: dict[str, float]
    """Of all of a shift's severities."""


def _typical_sizes(recipe: Recipe) -> _Sizes:
    one = _TYPICAL_SHIFTED_BYTES[recipe.output.image_format]
    shifts = select_shifts(recipe).images
    return _Sizes(_TYPICAL_SOURCE_BYTES, {s.name: one * len(severities_of(s, recipe.severity)) for s in shifts})


def _centre(pixels: Pixels) -> Pixels:
    top, left = (max(0, side - _PATCH) // 2 for side in pixels.shape[:2])
    patch = pixels[top : top + _PATCH, left : left + _PATCH]
    padding = [(0, _PATCH - side) for side in patch.shape[:2]]
    return np.pad(patch, [*padding, (0, 0)], mode="symmetric")


def _measured_sizes(recipe: Recipe, sample: list[Location]) -> _Sizes:
    """From shifting a mosaic of the sample's centres."""
    shifts, families = select_shifts(recipe).images, chosen_families(recipe, reused_too=True)
    patches, areas = [], []
    for location in sample:
        with suppress(BadPhoto):
            pixels = decode(read_photo(location, location.url)).pixels
            patches.append(_centre(pixels))
            areas.append(pixels.shape[0] * pixels.shape[1])
    if not patches:
        return _Sizes(0, {shift.name: 0 for shift in shifts})
    endless = itertools.cycle(patches)
    mosaic = np.vstack([np.hstack(list(islice(endless, _PATCHES_A_SIDE))) for _ in range(_PATCHES_A_SIDE)])
    mosaics_a_photo = fmean(areas) / (_PATCH * _PATCHES_A_SIDE) ** 2

    def size(shift: Shift, severity: int | None) -> float:
        family = families[shift.family]
        assert isinstance(family, ImageFamily)
        is_reused = shift.name in recipe.reused.image_shifts
        shifted = mosaic if is_reused else family.likeness(mosaic, shift.name, severity)
        return mosaics_a_photo * len(encode(shifted, recipe.output.image_format, recipe.output.jpeg_quality))

    sizes = {shift.name: sum(size(shift, level) for level in severities_of(shift, recipe.severity)) for shift in shifts}
    return _Sizes(fmean(location.size for location in sample), sizes)


def estimate_build(recipe: Recipe, shards: list[ShardPlan], sample: list[Location], llm: LLMEstimate) -> Estimate:
    sizes = _measured_sizes(recipe, sample) if sample else _typical_sizes(recipe)
    stored = expanded = 0.0
    for split in {shard.split for shard in shards}:
        selection = select_shifts(recipe, split)
        members = [shard for shard in shards if shard.split == split]
        all_shifted = sum(sizes.by_shift[shift.name] for shift in selection.images)
        one_shifted = all_shifted / images_per_photo(selection, recipe.severity)
        stored += sum(shard.photos for shard in members) * (sizes.source + all_shifted)
        expanded += sum(shard.rows for shard in members) * (sizes.source + one_shifted)
    return Estimate(
        photos=sum(shard.photos for shard in shards),
        rows=sum(shard.rows for shard in shards),
        bytes=round(stored),
        expanded_bytes=round(expanded),
        llm=llm,
        download_bytes=0,
    )


def estimate_llm(recipe: Recipe, batches: list[tuple[str, TextBatch]]) -> LLMEstimate:
    """For first attempts, with nothing cached. Each batch comes with the name of its family."""
    families = {family.name: family for family in rewriting_families(recipe)}
    selections = {split: shifts_to_make(recipe, split) for split in {s for _, batch in batches for s in batch.splits}}
    requests = input_tokens = output_tokens = 0
    for family, batch in batches:
        shifts = list(dict.fromkeys(name for split in batch.splits for name in selections[split].names(family)))
        text = "x" * (batch.characters // batch.texts)
        prompts = families[family].prompts(text, shifts) if shifts else []
        if recipe.guard.judge:
            prompts += [judge_prompt(text, text * 2)] * len(shifts)
        requests += batch.texts * len(prompts)
        input_tokens += batch.texts * sum(prompt.expected_input_tokens for prompt in prompts)
        output_tokens += batch.texts * sum(prompt.expected_output_tokens for prompt in prompts)
    cost, settings = None, recipe.llm
    if settings.input_price is not None and settings.output_price is not None:
        cost = round((input_tokens * settings.input_price + output_tokens * settings.output_price) / 1e6, 4)
    return LLMEstimate(
        requests=requests,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cost=cost,
        attempts=recipe.rewrites.attempts,
    )


def estimate_from_published_size(recipe: Recipe, download: Download, limit: int | None) -> Estimate:
    shards, batches = [], []
    for split, (photos, questions) in download.photos_and_questions.items():
        taken = min(photos, limit or photos)
        questions = round(questions * taken / photos)
        rows = round(questions * rows_per_question(select_shifts(recipe, split), recipe.severity))
        shards.append(ShardPlan(split, split, taken, rows, []))
        texts = TextBatch(questions, questions * _TYPICAL_CHARACTERS, [split])
        batches += [(family.name, texts) for family in rewriting_families(recipe)]
    estimate = estimate_build(recipe, shards, [], estimate_llm(recipe, batches))
    estimate["download_bytes"] = download.bytes
    return estimate


def describe_llm(estimate: LLMEstimate) -> str:
    price = "Set llm.input_price and llm.output_price (for a million tokens) to see the cost"
    if estimate["cost"] is not None:
        price = f"At your prices that costs {estimate['cost']:,.2f}"
    return (
        f"LLM: {estimate['requests']:,} requests, about {estimate['input_tokens']:,} tokens in and "
        f"{estimate['output_tokens']:,} out. {price}. Cached replies are free; rejected rewrites are tried up to "
        f"{estimate['attempts']} times in all."
    )


def describe_estimate(estimate: Estimate) -> str:
    lines = [
        f"To build: {estimate['rows']:,} rows from {estimate['photos']:,} photos.",
        f"Disk: about {decimal(estimate['bytes'])}, or {decimal(estimate['expanded_bytes'])} more "
        "if opened by datasets without streaming.",
    ]
    if estimate["download_bytes"]:
        lines.append(f"Download: about {decimal(estimate['download_bytes'])}. Until then, these are published counts.")
    if estimate["llm"]["requests"]:
        lines.append(describe_llm(estimate["llm"]))
    return "\n".join(lines)
