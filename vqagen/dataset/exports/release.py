"""A release: all of a dataset but its pixels, laid out as the dataset is. `vqagen build --from` makes them again."""

import json
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core.errors import InputError
from vqagen.core.hashing import file_digest
from vqagen.core.progress import track
from vqagen.core.shift_words import with_files_as
from vqagen.dataset.card import render_card
from vqagen.dataset.exports.staging import staged_folder
from vqagen.dataset.folder import AUDITS, CARD, EXCLUSIONS, excluded_file, shard_file
from vqagen.dataset.manifest import Manifest
from vqagen.dataset.origin import RELEASE, RELEASE_FORMAT, RELEASE_VERSION, BuiltOrigin, Origin, open_origin
from vqagen.dataset.schema import PLACE, SCHEMA, TEXT_COLUMNS, Row
from vqagen.dataset.shard_files import file_rows

# The user's own files that are text, by the section of the recipe that names each.
TEXT_FILES = {"personas": "personas.toml", "risk": "risk.toml"}
_COLUMNS = pa.schema(
    [
        *map(SCHEMA.field, TEXT_COLUMNS),
        ("image_sha256", pa.string()),
        ("photo_file", pa.string()),
        ("photo_bytes", pa.int64()),
        ("photo_sha256", pa.string()),
        ("has_small_text", pa.bool_()),
    ]
)
_PATH_OR_URL = re.compile(r"/|[A-Za-z]:\\|[a-z0-9+]+://")
log = logging.getLogger("vqagen")


def export_release(out: str, target: Path) -> dict[str, int]:
    """Returns the rows of each split."""
    origin = open_origin(out)
    if not isinstance(origin, BuiltOrigin):
        raise InputError(f"{out} is a release already.")
    manifest = _for_others(origin.manifest)
    with staged_folder(target.resolve()) as folder:
        paths = [
            _write_shard(origin, shard, folder)
            for shard in track(origin.shards, "release", len(origin.shards), "shards")
        ]
        if path := next(filter(None, paths), None):
            log.warning(
                "Its photos' ids show your folders, as in %s. To avoid that, build with an image_id column.", path
            )
        if "excluded" in manifest:
            log.warning("The excluded rows' text and your reasons are in the release too, apart from its rows.")
        checksums = {
            path.relative_to(folder).as_posix(): file_digest(path) for path in sorted(folder.rglob("*.parquet"))
        }
        _copy_records(origin, folder)
        described = {"format": RELEASE_FORMAT, "format_version": RELEASE_VERSION, "files": checksums, "build": manifest}
        (folder / RELEASE).write_text(json.dumps(described, indent=1) + "\n", encoding="utf-8")
        (folder / CARD).write_text(render_card(manifest, is_release=True), encoding="utf-8")
    return manifest["counts"]["splits"]


def _write_shard(origin: Origin, shard: str, folder: Path) -> str | None:
    """Returns an id that is a path or a URL, if there is one."""
    excluded = {row["id"] for row in file_rows(origin.folder, excluded_file(shard), with_images=False)}
    names = [*_COLUMNS.names, PLACE]
    rows = [{name: row[name] for name in names} for row in origin.rows_with_images(shard)]
    for row in rows:
        row["photo_file"] = _without_folders(row["photo_file"])
    _write([row for row in rows if row["id"] not in excluded], _COLUMNS, folder / shard_file(shard))
    with_places = _COLUMNS.append(pa.field(PLACE, pa.int32()))
    _write([row for row in rows if row["id"] in excluded], with_places, folder / excluded_file(shard))
    return next((row["image_id"] for row in rows if _PATH_OR_URL.match(row["image_id"])), None)


def _write(rows: list[Row], schema: pa.Schema, path: Path) -> None:
    if rows:
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows, schema), path, compression="zstd", compression_level=15)


def _copy_records(origin: Origin, folder: Path) -> None:
    audits = [f"{AUDITS}/{name}" for name in origin.folder.sizes(AUDITS)]
    for name in filter(origin.folder.exists, [EXCLUSIONS, *audits]):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(origin.folder.read(name))
    for section, name in TEXT_FILES.items():
        if file := origin.manifest["recipe"][section]["file"]:
            if not Path(file).is_file():
                raise InputError(f"A release includes the build's {section}.file, and {file} is gone. Put it back.")
            shutil.copyfile(file, folder / name)


def _without_folders(text: str) -> str:
    return os.path.basename(text.rstrip("/")) if _PATH_OR_URL.match(text) else text


def _for_others(manifest: Manifest) -> Manifest:
    """Without the builder's folders and addresses."""

    def cleaned(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cleaned(name, each) for name, each in value.items()}
        if isinstance(value, list):
            return [cleaned(key, each) for each in value]
        if not isinstance(value, str) or key == "credit":
            return value
        if key in ("image_shifts", "question_shifts"):
            return with_files_as(value, os.path.basename)
        return "http://withheld.invalid" if key == "url" else _without_folders(value)

    return cast(Manifest, cleaned("", manifest))
