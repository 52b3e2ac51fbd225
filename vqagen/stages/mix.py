"""Writing one shard, from its photos' work files and its texts' rewrites."""

from collections import Counter, defaultdict
from contextlib import closing
from itertools import chain

import pyarrow.parquet as pq

from vqagen.core.codec import BadPhoto
from vqagen.core.hashing import file_digest
from vqagen.core.records import Photo, Skipped
from vqagen.dataset.folder import Dataset, receipt_file, rewrites_file, shard_file
from vqagen.dataset.manifest import PhotoDigest, Receipt, skipped_item
from vqagen.dataset.schema import VIEWS, Row, schema_of
from vqagen.dataset.stored_rewrites import read_accepted
from vqagen.dataset.strength import stored_tallies
from vqagen.dataset.views import view_of
from vqagen.dataset.writer import ShardWriter, expanded_bytes
from vqagen.shifts.selection import photo_families
from vqagen.stages.bundles import Bundle, bundle_file, bundle_folder, read_bundles
from vqagen.stages.job import Job, families_of, output_of, selection_of
from vqagen.stages.plan import ShardPlan
from vqagen.stages.plan_files import read_photos, shard_plan_file
from vqagen.stages.row_maker import Rewrites, RowMaker


def mix_shard(job: Job, shard: ShardPlan) -> None:
    dataset = output_of(job)
    try:
        if not dataset.has_written(shard.name):
            _write_shard(dataset, job, shard)
    except FileNotFoundError:
        # A task that outlived a killed driver may have finished this shard, and removed its work files.
        if not dataset.has_written(shard.name):
            raise
    dataset.remove(shard_plan_file(job, shard.name))
    dataset.remove_tree(bundle_folder(job, shard.name))


def _write_shard(dataset: Dataset, job: Job, shard: ShardPlan) -> None:
    photos = read_photos(dataset, job, shard.name)
    families, selection = families_of(job), selection_of(job, shard.split)
    bundled = photo_families(families, selection)
    rewritten = [name for name in families if name not in bundled and selection.names(name)]
    receipt = _empty_receipt()
    maker = RowMaker(job.recipe, selection, families, _rewrites(dataset, shard, rewritten, photos), receipt)
    with dataset.staged(shard_file(shard.name)) as path:
        with closing(ShardWriter(path, schema_of(job.format_version))) as writer:
            for position, photo in enumerate(photos):
                try:
                    bundle = read_bundles(dataset, [bundle_file(job, shard.name, position, name) for name in bundled])
                except BadPhoto as problem:
                    receipt["skipped"].append(skipped_item(Skipped(shard.split, photo.image_id, None, str(problem))))
                    continue
                rows_by_question = [
                    rows for question in photo.questions if (rows := maker.rows(photo, question, bundle))
                ]
                _count(receipt, photo, bundle, rows_by_question)
                writer.add_photo(rows_by_question)
        with pq.ParquetFile(path) as file:
            receipt["views"] = {view: len(view_of(file, view, [])) for view in VIEWS}
            receipt["strength"] = stored_tallies(file)
        if receipt["rows"]:
            receipt["bytes"], receipt["sha256"] = path.stat().st_size, file_digest(path)
        else:
            path.unlink()
        if not dataset.exists(shard_plan_file(job, shard.name)):
            raise FileNotFoundError(f"the plan of {shard.name} is gone")
        # The receipt goes first, so that a shard in data/ is always a finished one.
        dataset.write_json(receipt_file(shard.name), receipt)


def _rewrites(dataset: Dataset, shard: ShardPlan, families: list[str], photos: list[Photo]) -> Rewrites:
    texts = {question.text for photo in photos for question in photo.questions}
    files = [rewrites_file(family, batch) for family in families for batch in shard.text_batches]
    return {(outcome.original, outcome.shift): outcome for outcome in read_accepted(dataset, files, texts)}


def _empty_receipt() -> Receipt:
    return Receipt(
        rows=0,
        bytes=0,
        sha256=None,
        views={},
        photos=0,
        questions=0,
        expanded_bytes=0,
        dropped_for_risk=0,
        relabelled=0,
        with_options=0,
        not_rewritten=0,
        image_shifts=Counter(),
        question_shifts=Counter(),
        answer_risks=Counter(),
        slots=Counter(),
        accepted=Counter(),
        declined=defaultdict(Counter),
        skipped=[],
        rejected=[],
        photo_sizes={},
        photo_digests=[],
    )


def _count(receipt: Receipt, photo: Photo, bundle: Bundle, rows_by_question: list[list[Row]]) -> None:
    assert photo.location is not None
    rows = list(chain.from_iterable(rows_by_question))
    receipt["photo_sizes"][photo.file_name] = photo.location.size
    receipt["photo_digests"].append(
        PhotoDigest(image_id=photo.image_id, file_name=photo.file_name, sha256=bundle.source_digest)
    )
    receipt["rows"] += len(rows)
    receipt["photos"] += bool(rows)
    receipt["questions"] += len(rows_by_question)
    receipt["with_options"] += sum(bool(first["choices"]) for first, *_ in rows_by_question)
    receipt["expanded_bytes"] += expanded_bytes(rows)
    for shift, _, reason in bundle.declined:
        receipt["declined"][shift][reason] += 1
    for row in rows:
        receipt["image_shifts"][row["image_shift"]] += 1
        receipt["question_shifts"][row["question_shift"]] += 1
        receipt["relabelled"] += bool(row["relabelled_by"])
        if row["answer_risk"]:
            receipt["answer_risks"][row["answer_risk"]] += 1
