"""Writing one shard, from its photos' work files and its texts' rewrites."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from vqagen.core.codec import BadPhoto
from vqagen.core.records import NONE, Photo, Skipped
from vqagen.dataset.folder import Dataset, receipt_file, rewrites_file, shard_file
from vqagen.dataset.manifest import PhotoDigest, ShardMaking, skipped_item
from vqagen.dataset.origin import Origin, open_origin
from vqagen.dataset.schema import Row, schema_of
from vqagen.dataset.shard_files import write_rows
from vqagen.dataset.stored_rewrites import read_accepted
from vqagen.shifts.selection import chosen_families, photo_families
from vqagen.stages.bundles import Bundle, bundle_file, bundle_folder, read_bundles
from vqagen.stages.job import Job, families_of, once_per_worker, output_of, selection_of
from vqagen.stages.origin_rows import OriginRows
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
    to_make = selection_of(job, shard.split)
    bundled = photo_families(families_of(job), to_make)
    rewritten = [name for name in families_of(job) if name not in (*bundled, NONE) and to_make.names(name)]
    families = once_per_worker(job, "every family", lambda: chosen_families(job.recipe, reused_too=True))
    making = _nothing_yet()
    maker = RowMaker(job, shard.split, families, _rewrites(dataset, shard, rewritten, photos), making)
    origin = OriginRows(_origin_of(job), shard.name, families, making) if job.origin else None

    def rows() -> Iterator[Row]:
        for position, photo in enumerate(photos):
            if origin and photo.location is None:
                yield from origin.without_images(photo)
                continue
            try:
                bundle = read_bundles(dataset, [bundle_file(job, shard.name, position, name) for name in bundled])
            except BadPhoto as problem:
                making["skipped"].append(skipped_item(Skipped(shard.split, photo.image_id, None, str(problem))))
                continue
            _note(making, photo, bundle)
            if origin:
                earlier = origin.of(photo)
                bundle = origin.with_reused(bundle, earlier)
                if job.keeps_rows:
                    yield from origin.as_they_were(bundle, earlier)
                    continue
            for question in photo.questions:
                yield from maker.rows(photo, question, bundle)

    with dataset.staged(shard_file(shard.name)) as path:
        receipt = {**write_rows(path, schema_of(job.format_version), rows()), **making}
        if not dataset.exists(shard_plan_file(job, shard.name)):
            raise FileNotFoundError(f"the plan of {shard.name} is gone")
        # The receipt goes first, so that a shard in data/ is always a finished one.
        dataset.write_json(receipt_file(shard.name), receipt)


def _origin_of(job: Job) -> Origin:
    return once_per_worker(job, f"origin {job.origin}", lambda: open_origin(job.origin or ""))


def _rewrites(dataset: Dataset, shard: ShardPlan, families: list[str], photos: list[Photo]) -> Rewrites:
    texts = {question.text for photo in photos for question in photo.questions}
    files = [rewrites_file(family, batch) for family in families for batch in shard.text_batches]
    return {(outcome.original, outcome.shift): outcome for outcome in read_accepted(dataset, files, texts)}


def _nothing_yet() -> ShardMaking:
    return ShardMaking(
        dropped_for_risk=0,
        not_rewritten=0,
        slots=Counter(),
        accepted=Counter(),
        declined=defaultdict(Counter),
        skipped=[],
        rejected=[],
        photo_sizes={},
        photo_digests=[],
        small_text=[],
    )


def _note(making: ShardMaking, photo: Photo, bundle: Bundle) -> None:
    assert photo.location is not None
    making["photo_sizes"][photo.file_name] = photo.location.size
    making["photo_digests"].append(
        PhotoDigest(image_id=photo.image_id, file_name=photo.file_name, sha256=bundle.source_digest)
    )
    making["small_text"] += [question.question_id for question in photo.questions if question.has_small_text]
    for shift, _, reason in bundle.declined:
        making["declined"][shift][reason] += 1
