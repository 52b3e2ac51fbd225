"""The plan as work files, which workers read, and from which a resumed build goes on."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from vqagen.core.records import Location, Photo, Question
from vqagen.dataset.folder import Dataset
from vqagen.sources.base import Source
from vqagen.stages.job import Job
from vqagen.stages.plan import Outline, Plan, photos_digest


def shard_plan_file(job: Job, shard: str) -> str:
    return job.work(f"plan/{shard}.json")


def _texts_file(job: Job, batch: int) -> str:
    return job.work(f"plan/texts_{batch:05d}.json")


def save_plan(dataset: Dataset, job: Job, plan: Plan, finished: Collection[str]) -> None:
    dataset.remove(job.work("outline.json"))
    pending = [shard for shard in plan.outline.shards if shard.name not in finished]
    files: dict[str, Any] = {shard_plan_file(job, shard.name): plan.photos[shard.name] for shard in pending}
    files |= {_texts_file(job, batch): plan.texts[batch] for shard in pending for batch in shard.text_batches}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(dataset.write_json, files, files.values()))
    dataset.write_json(job.work("outline.json"), plan.outline.model_dump())


def saved_outline(dataset: Dataset, job: Job, source: Source, finished: Collection[str]) -> Outline | None:
    """The earlier run's outline, if its plan still covers all that is left to do."""
    if not dataset.exists(job.work("outline.json")):
        return None
    outline = Outline.model_validate(dataset.read_json(job.work("outline.json")))
    planned = dataset.sizes(job.work("plan"))
    covered = all(shard.name in finished or f"{shard.name}.json" in planned for shard in outline.shards)
    return outline if covered and outline.photos_digest == photos_digest(source) else None


def read_photos(dataset: Dataset, job: Job, shard: str) -> list[Photo]:
    listed = (Photo(*fields) for fields in dataset.read_json(shard_plan_file(job, shard)))
    return [
        photo._replace(
            location=photo.location and Location(*photo.location),
            questions=[Question(*fields) for fields in photo.questions],
        )
        for photo in listed
    ]


def read_texts(dataset: Dataset, job: Job, batch: int) -> dict[str, list[str]]:
    return dataset.read_json(_texts_file(job, batch))
