"""Planning: cutting the source into shards of photos, and its distinct question texts into batches."""

import logging
import math
from itertools import islice
from typing import NamedTuple

from pydantic import BaseModel

from vqagen.core.codec import BadPhoto, decode
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.core.metrics.priors import PROTOCOL, PriorFigures, prior_figures
from vqagen.core.records import Location, Photo, Question, Skipped
from vqagen.core.settings import Recipe
from vqagen.core.text import can_be_rewritten
from vqagen.shifts.family import PhotoFamily
from vqagen.shifts.selection import chosen_families, rewriting_families, select_shifts
from vqagen.sources.base import Source, source_id
from vqagen.sources.photos import read_photo
from vqagen.stages.pairing import rows_per_question

_SAMPLE_PHOTOS = 24
log = logging.getLogger("vqagen")


class ShardPlan(NamedTuple):
    name: str
    split: str
    photos: int
    rows: int
    text_batches: list[int]


class TextBatch(NamedTuple):
    texts: int
    characters: int
    splits: list[str]


class Outline(BaseModel):
    """The part of a plan that a resumed build needs, without the questions."""

    shards: list[ShardPlan]
    text_batches: list[TextBatch]
    questions: int
    skipped: list[Skipped]
    sample_photos: list[Location]
    photos_digest: str
    priors: PriorFigures | None = None


class Plan(NamedTuple):
    outline: Outline
    photos: dict[str, list[Photo]]
    texts: list[dict[str, list[str]]]
    """For each batch: its texts, each with the splits that it occurs in."""


def photos_digest(source: Source) -> str:
    return digest([sorted(source.photo_files(split).values(), key=str) for split in source.splits])


def _escaped(item: Skipped) -> Skipped:
    """What was skipped for being no Unicode must still be listed."""
    return Skipped(*(text and text.encode(errors="backslashreplace").decode() for text in item))  # type: ignore[arg-type]


def _require_a_readable_photo(photos: list[Photo]) -> None:
    problems = []
    for photo in filter(lambda photo: photo.location, photos):
        try:
            decode(read_photo(photo.location, photo.file_name))
            return
        except BadPhoto as problem:
            problems.append(f"{photo.file_name}: {problem}")
    if not problems:
        raise InputError(f"None of the questions' photos is there; the first is {photos[0].file_name}. Check --data.")
    raise InputError(f"No row could be made, since no photo can be used. The first is {problems[0]}.")


def _warn_of_renamed_ids(photos: list[Photo]) -> None:
    questions = (question for photo in photos for question in photo.questions)
    renamed = [question for question in questions if source_id(question.question_id, question.metadata)]
    if renamed:
        log.warning(
            "%d questions repeat an id, so they are renamed, such as %s to %s. Their metadata has source_question_id.",
            len(renamed),
            source_id(renamed[0].question_id, renamed[0].metadata),
            renamed[0].question_id,
        )


def _usable_photos(source: Source, split: str, limit: int | None) -> tuple[list[Photo], list[Skipped]]:
    photos, skipped = source.read(split)
    if limit is not None:
        beyond = {photo.image_id for photo in photos[limit:]}
        photos, skipped = photos[:limit], [item for item in skipped if item.image_id not in beyond]
    usable = []
    for photo in photos:
        questions = []
        for question in photo.questions:
            if defect := source.defect(photo, question):
                skipped.append(Skipped(split, photo.image_id, question.question_id, defect))
            else:
                questions.append(question)
        if questions:
            usable.append(photo._replace(questions=questions))
    skipped = list(map(_escaped, skipped))
    if not usable:
        raise InputError(f"The {split} split has no usable question" + (f"; first, {skipped[0]}." if skipped else "."))
    return usable, skipped


def _studied(photos: list[Photo], families: list[PhotoFamily]) -> list[Photo]:
    found = {family.name: family.study(photos) for family in families}
    return [
        photo._replace(studies={name: each[at] for name, each in found.items() if each[at] is not None} or None)
        for at, photo in enumerate(photos)
    ]


def _described(batch: dict[str, list[str]]) -> TextBatch:
    splits = {split for splits in batch.values() for split in splits}
    return TextBatch(texts=len(batch), characters=sum(map(len, batch)), splits=sorted(splits))


def make_plan(source: Source, recipe: Recipe, limit: int | None) -> Plan:
    shards, skipped = [], []
    photos_by_shard: dict[str, list[Photo]] = {}
    batches: list[dict[str, list[str]]] = []
    batch_of: dict[str, int] = {}
    questions: dict[str, list[Question]] = {}
    families = [family for family in chosen_families(recipe).values() if isinstance(family, PhotoFamily)]

    def batch_for(text: str, split: str) -> int:
        # Batches follow the order of first appearance, so early shards need only early batches.
        if text not in batch_of:
            if not batches or len(batches[-1]) == recipe.rewrites.batch_texts:
                batches.append({})
            batch_of[text] = len(batches) - 1
            batches[-1][text] = []
        if split not in (splits := batches[batch_of[text]][text]):
            splits.append(split)
        return batch_of[text]

    for split in source.splits:
        selection = select_shifts(recipe, split)
        rewritten = bool(rewriting_families(recipe, split))
        photos, unusable = _usable_photos(source, split, limit)
        photos = _studied(photos, [family for family in families if selection.names(family.name)])
        questions[split] = [question for photo in photos for question in photo.questions]
        skipped += unusable
        for name, members in source.in_shards(split, photos, recipe.output.shard_images).items():
            photos_by_shard[name] = members
            texts = [question.text for photo in members for question in photo.questions]
            needed = sorted({batch_for(text, split) for text in texts if can_be_rewritten(text)}) if rewritten else []
            rows = round(len(texts) * rows_per_question(selection, recipe.severity))
            shards.append(ShardPlan(name, split, len(members), rows, needed))

    photos = [photo for members in photos_by_shard.values() for photo in members]
    _require_a_readable_photo(photos)
    _warn_of_renamed_ids(photos)
    present = [photo.location for photo in photos if photo.location]
    outline = Outline(
        shards=shards,
        text_batches=list(map(_described, batches)),
        questions=sum(map(len, questions.values())),
        skipped=skipped,
        sample_photos=list(islice(present, 0, None, math.ceil(len(present) / _SAMPLE_PHOTOS))),
        photos_digest=photos_digest(source),
        priors=prior_figures(questions, source.scoring)
        if recipe.protocol == PROTOCOL and len(questions) == 3
        else None,
    )
    return Plan(outline, photos_by_shard, batches)
