"""Tar shards in which each sample is an image and a JSON file."""

import io
import json
import tarfile
import uuid
from collections.abc import Iterator
from itertools import count

import pyarrow as pa

from vqagen.core.codec import extension
from vqagen.dataset.exports.stream import Export
from vqagen.dataset.schema import SCHEMA, TEXT_COLUMNS, Row, dotless

SHARD_BYTES = 500_000_000


def _add(archive: tarfile.TarFile, name: str, content: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def write_webdataset(job: Export) -> None:
    # `datasets` refuses a shard whose samples differ in extension. Decoders go by content, so the first one's serves.
    suffix = None
    for split in job.counts:
        rows: Iterator[Row] = job.rows(split)
        row, numbers = next(rows, None), count()
        while row:
            suffix = suffix or extension(row["image"])
            with tarfile.open(job.folder / f"{split}-{next(numbers):05d}.tar", "w") as archive:
                while row and archive.offset < SHARD_BYTES:
                    key = dotless(row["id"]) if job.view == "clean" else row["id"]
                    _add(archive, f"{key}.{suffix}", row["image"])
                    _add(archive, f"{key}.json", json.dumps({name: row[name] for name in TEXT_COLUMNS}).encode())
                    row = next(rows, None)
    (job.folder / "README.md").write_text(_card(job, str(suffix)), encoding="utf-8")


def _card(job: Export, suffix: str) -> str:
    """Declares the columns, which `datasets` would otherwise guess from five samples that may hold only nulls."""
    fields = [
        {"name": field.name} | ({"list": "string"} if pa.types.is_list(field.type) else {"dtype": str(field.type)})
        for field in map(SCHEMA.field, TEXT_COLUMNS)
    ]
    features = [{"name": suffix, "dtype": "image"}, {"name": "json", "struct": fields}]
    features += [{"name": name, "dtype": "string"} for name in ("__key__", "__url__")]
    files = [{"split": split, "path": f"{split}-*.tar"} for split in job.counts]
    # `datasets` keys its cache by the folder's name and this header, so two exports must not share one.
    config = {"config_name": "default", "description": uuid.uuid4().hex, "data_files": files}
    header = {"configs": [config], "dataset_info": {"features": features}}
    lines = [f"{key}: {json.dumps(value)}" for key, value in header.items()]
    about = f"The {job.view} view of {job.source['name']}, shifted by vqagen. Its metric is {job.built.scoring.metric}."
    return "\n".join(["---", *lines, "---", "", about, "", job.source["credit"], ""])
