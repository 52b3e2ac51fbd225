"""A shard's rows with their images: writing and counting them, and reading them back, excluded ones too."""

import hashlib
import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vqagen.core.hashing import file_digest
from vqagen.dataset.folder import Dataset, excluded_file, shard_file
from vqagen.dataset.manifest import ShardContents
from vqagen.dataset.schema import IMAGE_COLUMNS, PLACE, SCHEMA, TEXT_COLUMNS, VIEWS, Row
from vqagen.dataset.strength import stored_tallies
from vqagen.dataset.views import view_of
from vqagen.dataset.writer import ShardWriter, expanded_bytes


def write_rows(path: Path, schema: pa.Schema, rows: Iterable[Row]) -> ShardContents:
    """Without a row, it leaves no file."""
    contents = ShardContents(
        rows=0,
        bytes=0,
        sha256=None,
        views={},
        photos=0,
        questions=0,
        expanded_bytes=0,
        relabelled=0,
        with_options=0,
        image_shifts=Counter(),
        question_shifts=Counter(),
        answer_risks=Counter(),
    )
    with closing(ShardWriter(path, schema)) as writer:
        for _, of_photo in itertools.groupby(rows, itemgetter("image_id")):
            rows_by_question = [list(each) for _, each in itertools.groupby(of_photo, itemgetter("question_id"))]
            _count(contents, rows_by_question)
            writer.add_photo(rows_by_question)
    with pq.ParquetFile(path) as file:
        contents["views"] = {view: len(view_of(file, view, [])) for view in VIEWS}
        contents["strength"] = stored_tallies(file)
    if contents["rows"]:
        contents["bytes"], contents["sha256"] = path.stat().st_size, file_digest(path)
    else:
        path.unlink()
    return contents


def _count(contents: ShardContents, rows_by_question: list[list[Row]]) -> None:
    rows = list(itertools.chain.from_iterable(rows_by_question))
    contents["rows"] += len(rows)
    contents["photos"] += 1
    contents["questions"] += len(rows_by_question)
    contents["with_options"] += sum(bool(first["choices"]) for first, *_ in rows_by_question)
    contents["expanded_bytes"] += expanded_bytes(rows)
    for row in rows:
        contents["image_shifts"][row["image_shift"]] += 1
        contents["question_shifts"][row["question_shift"]] += 1
        contents["relabelled"] += bool(row["relabelled_by"])
        if row["answer_risk"]:
            contents["answer_risks"][row["answer_risk"]] += 1


def checksum(dataset: Dataset, name: str) -> str | None:
    """None if there is no such file."""
    try:
        with dataset.open(name) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    except FileNotFoundError:
        return None


def file_rows(dataset: Dataset, name: str, with_images: bool) -> Iterator[Row]:
    """Of a file of rows, if it is there. Rows with the same image share one object."""
    if not dataset.exists(name):
        return
    with dataset.open(name) as stream:
        images = [f"{column}.bytes" for column in IMAGE_COLUMNS] if with_images else None
        file = pq.ParquetFile(stream, read_dictionary=images)
        texts = view_of(file, "joint").select(TEXT_COLUMNS)
        for column in (name for name in file.schema_arrow.names if name not in SCHEMA.names):
            texts = texts.append_column(column, file.read([column])[column])
        rows = iter(texts.to_pylist())
        if not with_images:
            yield from rows
            return
        for group in range(file.num_row_groups):
            for files in zip(*(images_in_group(file, group, column) for column in IMAGE_COLUMNS), strict=True):
                yield next(rows) | dict(zip(IMAGE_COLUMNS, files, strict=True))


def images_in_group(file: pq.ParquetFile, group: int, column: str) -> list[bytes]:
    """For each of its rows. The file must be opened with the column's bytes as a dictionary."""
    images = file.read_row_group(group, [column])[column].combine_chunks().field("bytes")
    files = images.dictionary.to_pylist()
    return [files[at] for at in images.indices.to_pylist()]


def rows_as_built(dataset: Dataset, shard: str, with_images: bool) -> Iterator[Row]:
    """The kept rows and the excluded ones, in their first order, each with its `PLACE` in that.

    While an exclusion is under way, a row may be in both files.
    """
    places = {row["id"]: row[PLACE] for row in file_rows(dataset, excluded_file(shard), with_images=False)}
    taken = set(places.values())
    free = (place for place in itertools.count() if place not in taken)
    kept = (row for row in file_rows(dataset, shard_file(shard), with_images) if row["id"] not in places)
    placed = (row | {PLACE: place} for row, place in zip(kept, free, strict=False))
    return heapq.merge(placed, file_rows(dataset, excluded_file(shard), with_images), key=itemgetter(PLACE))
