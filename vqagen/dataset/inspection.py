"""How far a build has come, and whether its shards are whole."""

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core.progress import StageProgress
from vqagen.dataset.folder import DAMAGED, DATA, WORK, Dataset, excluded_file, open_dataset, shard_file
from vqagen.dataset.lock import is_being_built
from vqagen.dataset.manifest import ShardEntry
from vqagen.dataset.schema import schema_of
from vqagen.dataset.shard_files import checksum

log = logging.getLogger("vqagen")


class Status(TypedDict):
    complete: bool
    state: str
    shards: int
    planned_shards: int
    rows: int
    planned_rows: int
    bytes: int
    stages: dict[str, StageProgress]


class Verification(TypedDict):
    ok: bool
    shards: int
    rows: int
    damaged: list[str]
    problems: list[str]


def progress_file(build_id: str) -> str:
    return f"{WORK}/{build_id}/progress.json"


def _stages(dataset: Dataset, build_id: str) -> dict[str, StageProgress]:
    """The work of the run that is under way. There is none to read until its models are loaded."""
    try:
        return dataset.read_json(progress_file(build_id))
    except FileNotFoundError:
        return {}


def status(out: str) -> Status:
    dataset, manifest = open_dataset(out)
    finished, planned = dataset.finished_shards(manifest), manifest["planned_shards"]
    was_finished = manifest["complete"] and not manifest.get("excluding")
    complete = was_finished and len(finished) == len(planned)
    unfinished_state = "damaged" if was_finished else "stopped"
    state = "complete" if complete else "running" if is_being_built(dataset) else unfinished_state
    return {
        "complete": complete,
        "state": state,
        "shards": len(finished),
        "planned_shards": len(planned),
        "rows": sum(entry["rows"] for entry in finished.values()),
        "planned_rows": sum(planned.values()),
        "bytes": sum(entry["bytes"] for entry in finished.values()),
        "stages": _stages(dataset, manifest["build_id"]) if state == "running" else {},
    }


def _defect(dataset: Dataset, shard: str, expected: ShardEntry, schema: pa.Schema) -> str | None:
    if checksum(dataset, excluded_file(shard)) != expected.get("excluded_sha256"):
        return f"its {excluded_file(shard)} is missing or differs"
    if not expected["rows"]:
        return None
    try:
        with dataset.open(shard_file(shard)) as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != expected["sha256"]:  # type: ignore[call-overload]
                return "its checksum differs"
            file = pq.ParquetFile(stream)
    except FileNotFoundError:
        return "it is missing"
    if file.metadata.num_rows != expected["rows"]:
        return f"it has {file.metadata.num_rows} rows, not {expected['rows']}"
    return None if file.schema_arrow.equals(schema) else "its schema differs"


def verify(out: str) -> Verification:
    """Check every shard, and note the damaged ones for the next build to remake."""
    dataset, manifest = open_dataset(out)
    if manifest.get("excluding"):
        problem = "rows are being excluded; if that was stopped, run the same command again"
        return {"ok": False, "shards": 0, "rows": 0, "damaged": [], "problems": [problem]}
    written = dataset.written_shards(manifest)
    shards = {shard: entry for shard, entry in written.items() if entry["rows"] or "excluded_sha256" in entry}
    schema = schema_of(manifest["format_version"])
    with ThreadPoolExecutor(8) as pool:
        defects = pool.map(lambda shard: _defect(dataset, shard, shards[shard], schema), shards)
        damaged = {shard: defect for shard, defect in zip(shards, defects, strict=True) if defect}
    problems = [f"{shard_file(shard)}: {defect}" for shard, defect in damaged.items()]
    planned = {f"{shard}.parquet" for shard in manifest["planned_shards"]}
    strays = sorted(name for name in dataset.sizes(DATA) if name.endswith(".parquet") and name not in planned)
    problems += [f"{DATA}/{name}: it is not part of this dataset" for name in strays]
    rows = sum(entry["rows"] for entry in shards.values())
    if not manifest["complete"]:
        problems.append(f"the build is unfinished: {len(shards)} of {len(planned)} shards are written")
    elif rows != manifest["counts"]["rows"]:
        problems.append(f"the shards have {rows} rows, and the manifest counts {manifest['counts']['rows']}")
    try:
        if damaged:
            dataset.write_json(DAMAGED, list(damaged))
        else:
            dataset.remove(DAMAGED)
    except OSError as error:
        if damaged:
            log.warning("Could not note the damage (%s). Delete the damaged files before you build again.", error)
    return {"ok": not problems, "shards": len(shards), "rows": rows, "damaged": list(damaged), "problems": problems}
