"""The dataset card, which is also what tells `datasets` the files of each split."""

import re
from typing import Any

from jinja2 import Environment, StrictUndefined
from rich.filesize import decimal

from vqagen.checks.strength import wrapper_warnings
from vqagen.core.hashing import digest
from vqagen.core.paths import shipped
from vqagen.core.settings import TranslationSettings
from vqagen.dataset.folder import CARD, MANIFEST, Dataset, shard_file, split_of
from vqagen.dataset.made_from import origin_lines
from vqagen.dataset.manifest import Manifest
from vqagen.dataset.placements import in_words, mixing_warnings
from vqagen.shifts.translation.pivots import routes

_NOT_IN_THE_FIRST_RELEASE: dict[str, Any] = {"strength": {"shifts": {}, "families": {}}, "devices": {}}


def publish_manifest(dataset: Dataset, manifest: Manifest) -> None:
    """The manifest claims the folder first and declares it whole last, so that a kill in between is resumable."""
    is_whole = manifest["complete"] and not manifest.get("excluding")
    if not is_whole:
        dataset.write_json(MANIFEST, manifest, indent=1)
    dataset.write(CARD, render_card(manifest).encode())
    if is_whole:
        dataset.write_json(MANIFEST, manifest, indent=1)


def _as_text(text: str) -> str:
    """Users' words, such as a reason, stay words on the Hub's page."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", " ".join(text.split()))


def render_card(manifest: Manifest, is_release: bool = False) -> str:
    # Files are listed by name, so `datasets` fails on an unfinished set instead of opening part of it.
    files: dict[str, list[str]] = {}
    for shard in manifest["planned_shards"]:
        if not manifest["complete"] or manifest["shards"][shard]["rows"]:
            files.setdefault(split_of(shard), []).append(shard_file(shard))
    if manifest.get("excluding"):
        files = {split: ["data/run_vqagen_exclude_again.parquet"] for split in files}
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    environment.filters.update(size=decimal, as_text=_as_text, number="{:,}".format, percent="{:.0%}".format)
    environment.globals.update(
        wrapper_warnings=wrapper_warnings, mixing_warnings=mixing_warnings, in_words=in_words, origin_lines=origin_lines
    )
    template = environment.from_string(shipped("dataset", "card.md.jinja").read_text(encoding="utf-8"))
    translation = TranslationSettings.model_construct(**manifest["recipe"]["translation"])
    contents = digest(manifest.get("shards"))[:16]
    return (
        template.render(
            _NOT_IN_THE_FIRST_RELEASE | manifest,
            files=files,
            is_release=is_release,
            contents=contents,
            routes=routes(translation),
        )
        + "\n"
    )
