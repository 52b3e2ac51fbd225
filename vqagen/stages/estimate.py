"""What a build will take: rows, disk, requests, tokens and money."""

from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np
from rich.filesize import decimal

from vqagen.checks.judge import judge_prompt
from vqagen.core.codec import BadPhoto, decode, encode
from vqagen.core.records import Location
from vqagen.core.settings import Recipe
from vqagen.shifts.corruption import corrupt
from vqagen.shifts.persona.definitions import load_personas
from vqagen.shifts.persona.endpoint import persona_prompt, split_request
from vqagen.shifts.registry import QUESTION_FAMILIES, Shift, select_shifts
from vqagen.shifts.slots import OpenSlots
from vqagen.sources.base import Download
from vqagen.sources.photos import read_photo
from vqagen.stages.pairing import images_per_photo, rows_per_question, severities_of
from vqagen.stages.plan import ShardPlan, TextBatch

_PATCH, _PATCHES_A_SIDE = 64, 5
# Means of COCO photos and VQA v2 questions, for a source that is not downloaded yet.
_TYPICAL_SOURCE_BYTES, _TYPICAL_SHIFTED_BYTES, _TYPICAL_CHARACTERS = 165_000, {"jpeg": 200_000, "png": 560_000}, 31


def _measured_sizes(recipe: Recipe, sample: list[Location], shifts: list[Shift]) -> tuple[float, dict[str, float]]:
    """Mean bytes of a source file, and of each shift's files, from shifting a mosaic of the sample's centres."""
    patches, areas = [], []
    for location in sample:
        with suppress(BadPhoto):
            pixels = decode(read_photo(location, location.url)).pixels
            top, left = (max(0, side - _PATCH) // 2 for side in pixels.shape[:2])
            patch = pixels[top : top + _PATCH, left : left + _PATCH]
            patches.append(np.pad(patch, [(0, _PATCH - side) for side in patch.shape[:2]] + [(0, 0)], mode="symmetric"))
            areas.append(pixels.shape[0] * pixels.shape[1])
    if not patches:
        return 0, {shift.name: 0 for shift in shifts}
    side = range(_PATCHES_A_SIDE)
    mosaic = np.vstack([np.hstack([patches[(y * len(side) + x) % len(patches)] for x in side]) for y in side])

    def size(shift: Shift, severity: int | None) -> float:
        shifted = corrupt(mosaic, shift.name, severity) if severity else mosaic
        return (
            len(encode(shifted, recipe.output.image_format, recipe.output.jpeg_quality))
            * fmean(areas)
            * 3
            / mosaic.size
        )

    sizes = {shift.name: sum(size(shift, level) for level in severities_of(shift, recipe.severity)) for shift in shifts}
    return fmean(location.size for location in sample), sizes


def estimate_disk(recipe: Recipe, shards: list[ShardPlan], sample: list[Location]) -> dict[str, int]:
    shifts = select_shifts(recipe).images
    typical = _TYPICAL_SHIFTED_BYTES[recipe.output.image_format]
    source, sizes = _TYPICAL_SOURCE_BYTES, {s.name: typical * len(severities_of(s, recipe.severity)) for s in shifts}
    if sample:
        source, sizes = _measured_sizes(recipe, sample, shifts)  # type: ignore[assignment]
    stored = expanded = 0.0
    for split in {shard.split for shard in shards}:
        selection, members = select_shifts(recipe, split), [shard for shard in shards if shard.split == split]
        shifted = sum(sizes[shift.name] for shift in selection.images)
        stored += sum(shard.photos for shard in members) * (source + shifted)
        expanded += sum(shard.rows for shard in members) * (
            source + shifted / images_per_photo(selection, recipe.severity)
        )
    totals = {"photos": sum(shard.photos for shard in shards), "rows": sum(shard.rows for shard in shards)}
    return totals | {"bytes": round(stored), "expanded_bytes": round(expanded)}


def estimate_llm(recipe: Recipe, batches: list[tuple[str, TextBatch]]) -> dict[str, Any]:
    """For first attempts, with nothing cached."""
    personas, settings = load_personas(recipe.personas.file), recipe.llm
    selections = {split: select_shifts(recipe, split) for split in {s for _, batch in batches for s in batch.splits}}
    requests = input_tokens = output_tokens = 0
    for family, batch in batches:
        shifts = list(dict.fromkeys(name for split in batch.splits for name in selections[split].names(family)))
        text = "x" * (batch.characters // batch.texts)
        prompts = [judge_prompt(text, text * 2)] * len(shifts) if recipe.guard.judge else []
        if shifts and family == "persona" and recipe.personas.backend == "openai":
            parts = split_request(OpenSlots(text, shifts, []), settings.personas_per_request)
            prompts += [persona_prompt(personas, part, 0) for part in parts]
        requests += batch.texts * len(prompts)
        input_tokens += batch.texts * sum(prompt.expected_input_tokens for prompt in prompts)
        output_tokens += batch.texts * sum(prompt.expected_output_tokens for prompt in prompts)
    cost = None
    if settings.input_price is not None and settings.output_price is not None:
        cost = round((input_tokens * settings.input_price + output_tokens * settings.output_price) / 1e6, 4)
    counts = {"requests": requests, "input_tokens": input_tokens, "output_tokens": output_tokens}
    return counts | {"cost": cost, "attempts": recipe.rewrites.attempts}


def estimate_from_published_size(recipe: Recipe, download: Download, limit: int | None) -> dict[str, Any]:
    shards, batches = [], []
    for split, (photos, questions) in download.photos_and_questions.items():
        taken = min(photos, limit or photos)
        questions = round(questions * taken / photos)
        rows = round(questions * rows_per_question(select_shifts(recipe, split), recipe.severity))
        shards.append(ShardPlan(split, split, taken, rows, []))
        batches += [
            (family, TextBatch(questions, questions * _TYPICAL_CHARACTERS, [split])) for family in QUESTION_FAMILIES
        ]
    return estimate_disk(recipe, shards, []) | {"llm": estimate_llm(recipe, batches), "download_bytes": download.bytes}


def describe_llm(estimate: dict[str, Any]) -> str:
    price = "Set llm.input_price and llm.output_price (for a million tokens) to see the cost"
    if estimate["cost"] is not None:
        price = f"At your prices that costs {estimate['cost']:,.2f}"
    return (
        f"LLM: {estimate['requests']:,} requests, about {estimate['input_tokens']:,} tokens in and "
        f"{estimate['output_tokens']:,} out. {price}. Cached replies are free; rejected rewrites are tried up to "
        f"{estimate['attempts']} times in all."
    )


def describe_estimate(estimate: dict[str, Any]) -> str:
    lines = [
        f"To build: {estimate['rows']:,} rows from {estimate['photos']:,} photos.",
        f"Disk: about {decimal(estimate['bytes'])}, or {decimal(estimate['expanded_bytes'])} more "
        "if opened by datasets without streaming.",
    ]
    if estimate["download_bytes"]:
        lines.append(f"Download: about {decimal(estimate['download_bytes'])}. Until then, these are published counts.")
    return "\n".join([*lines, *([describe_llm(estimate["llm"])] if estimate["llm"]["requests"] else [])])
