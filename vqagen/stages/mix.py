"""Stage 4: pair one shard's images with its rewrites, and write it."""

import json
from collections import Counter
from contextlib import closing
from typing import Any

import pyarrow.parquet as pq

from vqagen.checks.leaks import leaks_answer
from vqagen.checks.risk import RiskRules
from vqagen.core.codec import BadPhoto
from vqagen.core.errors import BuildStopped
from vqagen.core.hashing import file_digest
from vqagen.core.records import NONE, Photo, Question, Rewrite, Skipped
from vqagen.core.text import wording
from vqagen.dataset import strength
from vqagen.dataset.folder import PHOTO_DIGESTS, Dataset, Receipt, receipt_file, rewrites_file, shard_file
from vqagen.dataset.schema import VIEWS, dotless
from vqagen.dataset.views import view_of
from vqagen.dataset.writer import ShardWriter, expanded_bytes
from vqagen.shifts.registry import QUESTION_FAMILIES, UNSHIFTED, select_shifts
from vqagen.shifts.translation.pivots import with_pivot
from vqagen.stages.images import Bundle, bundle_folder, families_for, image_key, read_bundles
from vqagen.stages.job import Job, output_of
from vqagen.stages.pairing import pair_shifts, severities_of
from vqagen.stages.plan import ShardPlan, read_photos, shard_plan_file


def mix_shard(job: Job, shard: ShardPlan) -> None:
    dataset = output_of(job)
    try:
        if not _is_written(dataset, shard.name):
            _write_shard(dataset, job, shard)
    except FileNotFoundError:
        # A task that outlived a killed driver may have finished this shard, and removed its work files.
        if not _is_written(dataset, shard.name):
            raise
    dataset.remove(shard_plan_file(job, shard.name))
    dataset.remove_tree(bundle_folder(job, shard.name))


def _is_written(dataset: Dataset, shard: str) -> bool:
    if not dataset.exists(receipt_file(shard)):
        return False
    return dataset.exists(shard_file(shard)) or not dataset.read_json(receipt_file(shard))["rows"]


def _write_shard(dataset: Dataset, job: Job, shard: ShardPlan) -> None:
    photos, families = read_photos(dataset, job, shard.name), families_for(job, shard.split)
    mixer = _Mixer(job, shard.split, _read_rewrites(dataset, job, shard, photos))
    with dataset.staged(shard_file(shard.name)) as path:
        with closing(ShardWriter(path)) as writer:
            for position, photo in enumerate(photos):
                try:
                    writer.add_photo(mixer.mix(photo, read_bundles(dataset, job, shard.name, position, families)))
                except BadPhoto as problem:
                    mixer.skipped.append(Skipped(shard.split, photo.image_id, None, str(problem)))
        with pq.ParquetFile(path) as file:
            views = {view: len(view_of(file, view, [])) for view in VIEWS}
            tallies = strength.receipt_entry(file)
        receipt = mixer.receipt() | {"views": views, strength.RECEIPT_KEY: tallies, "bytes": 0, "sha256": None}
        if receipt["rows"]:
            receipt |= {"bytes": path.stat().st_size, "sha256": file_digest(path)}
        else:
            path.unlink()
        if not dataset.exists(shard_plan_file(job, shard.name)):
            raise FileNotFoundError(f"the plan of {shard.name} is gone")
        # The receipt goes first, so that a shard in data/ is always a finished one.
        dataset.write_json(receipt_file(shard.name), receipt)


def read_outcomes(dataset: Dataset, name: str) -> list[Rewrite]:
    try:
        return [Rewrite(**json.loads(line)) for line in dataset.read(name).splitlines()]
    except (ValueError, TypeError) as error:
        raise BuildStopped(f"{dataset.url}/{name} is damaged. Delete it, and it will be made again.") from error


def _read_rewrites(dataset: Dataset, job: Job, shard: ShardPlan, photos: list[Photo]) -> dict[str, dict[str, Rewrite]]:
    """The accepted rewrites of this shard's texts, by text and shift."""
    rewrites: dict[str, dict[str, Rewrite]] = {question.text: {} for photo in photos for question in photo.questions}
    for family in filter(select_shifts(job.recipe, shard.split).names, QUESTION_FAMILIES):
        for batch in shard.text_batches:
            for outcome in read_outcomes(dataset, rewrites_file(family, batch)):
                if outcome.reason is None and outcome.original in rewrites:
                    rewrites[outcome.original][outcome.shift] = outcome
    return rewrites


class _Mixer:
    def __init__(self, job: Job, split: str, rewrites: dict[str, dict[str, Rewrite]]) -> None:
        self._recipe, self._rewrites = job.recipe, rewrites
        self._selection, self._risks = select_shifts(job.recipe, split), RiskRules(job.recipe)
        self.skipped: list[Skipped] = []
        self._rejected: list[dict[str, Any]] = []
        self._photo_sizes: dict[str, int] = {}
        self._photo_digests: list[dict[str, str]] = []
        self._totals = Counter(rows=0, photos=0, questions=0, expanded_bytes=0, dropped_for_risk=0)
        names = ("image_shifts", "question_shifts", "answer_risks", "slots", "accepted")
        self._tallies: dict[str, Counter[str]] = {name: Counter() for name in names}

    def receipt(self) -> Receipt:
        left_out = {"skipped": [item._asdict() for item in self.skipped], "rejected": self._rejected}
        photos = {"photo_sizes": self._photo_sizes, PHOTO_DIGESTS: self._photo_digests}
        return {**self._totals, **self._tallies, **left_out, **photos}

    def mix(self, photo: Photo, bundle: Bundle) -> list[list[dict[str, Any]]]:
        assert photo.location is not None
        self._photo_sizes[photo.file_name] = photo.location.size
        self._photo_digests.append(
            {"image_id": photo.image_id, "file_name": photo.file_name, "sha256": bundle.source_digest}
        )
        images = bundle.files
        rows_by_question = [rows for question in photo.questions if (rows := self._rows(photo, question, images))]
        rows = [row for question_rows in rows_by_question for row in question_rows]
        self._totals.update(
            rows=len(rows), photos=int(bool(rows)), questions=len(rows_by_question), expanded_bytes=expanded_bytes(rows)
        )
        for column in ("image_shift", "question_shift", "answer_risk"):
            self._tallies[f"{column}s"].update(row[column] for row in rows if row[column])
        return rows_by_question

    def _accepted(self, question: Question) -> dict[str, Rewrite]:
        """The rewrite of each shift that survives the checks needing the answer, or both families."""
        accepted: dict[str, Rewrite] = {}
        wordings = set()
        for shift in self._selection.questions:
            if shift == UNSHIFTED:
                continue
            self._tallies["slots"][shift.name] += 1
            if (found := self._rewrites[question.text].get(shift.name)) is None:
                continue
            leaks = self._recipe.guard.enabled and leaks_answer(question.text, found.rewrite, question.answer)
            if leaks or wording(found.rewrite) in wordings:
                rejected = found._replace(score=0.0, reason="leaks_answer" if leaks else "duplicate")
                self._rejected.append(rejected._asdict() | {"question_id": question.question_id})
            else:
                accepted[shift.name] = found
                wordings.add(wording(found.rewrite))
        self._tallies["accepted"].update(accepted.keys())
        return accepted

    def _metadata(self, question: Question, rewrite: Rewrite | None) -> str | None:
        """With one pivot the manifest names it, and a row's metadata stays the source's own."""
        if rewrite and rewrite.pivot and len(self._recipe.translation.pivots) > 1:
            return with_pivot(question.metadata, rewrite.pivot)
        return question.metadata

    def _rows(self, photo: Photo, question: Question, images: dict[str, bytes]) -> list[dict[str, Any]]:
        accepted, rules = self._accepted(question), self._risks.about(question.text)
        id_stem = dotless(question.question_id)
        pairs = pair_shifts(self._selection, accepted, self._recipe.seed, question.question_id)
        rows = []
        for number, (image_shift, question_shift) in enumerate(pairs):
            rewrite = accepted.get(question_shift.name)
            for severity in severities_of(image_shift, self._recipe.severity):
                risk = self._risks.risk(rules, image_shift, severity)
                if risk and self._recipe.risk.action == "drop":
                    self._totals["dropped_for_risk"] += 1
                    continue
                rows.append(
                    {
                        "id": f"{id_stem}-{number:02d}" + (f"s{severity}" if severity else ""),
                        "question_id": question.question_id,
                        "image_id": photo.image_id,
                        "image": images[image_key(image_shift.name, severity)],
                        "source_image": images[NONE],
                        "question": rewrite.rewrite if rewrite else question.text,
                        "source_question": question.text,
                        "answer": question.answer,
                        "answers": question.answers,
                        "answer_type": question.answer_type,
                        "question_type": question.question_type,
                        "metadata": self._metadata(question, rewrite),
                        "image_shift": image_shift.name,
                        "image_family": image_shift.family,
                        "question_shift": question_shift.name,
                        "question_family": question_shift.family,
                        "severity": severity,
                        "answer_risk": risk,
                    }
                )
        return rows
