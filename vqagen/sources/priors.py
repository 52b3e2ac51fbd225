"""`--protocol changing_priors`: a source split anew, so that train and test answer a type of question differently."""

import math
from collections.abc import Iterable
from functools import cached_property

from vqagen.core.errors import InputError
from vqagen.core.hashing import derive_seed
from vqagen.core.metrics.priors import CHANGED, SAME, TRAIN, Group, group_of
from vqagen.core.records import Location, Photo, Question, Skipped
from vqagen.sources.base import Record, Source
from vqagen.sources.prior_groups import groups_for_test

_HELD_OUT_SHARE = 0.1


class ChangedPriors(Source):
    """Pools the source's splits. Val has the priors of train, so that test has something to be compared with."""

    def __init__(self, source: Source, seed: int) -> None:
        super().__init__(source.request)
        self._source, self._seed = source, seed
        self.name, self.credit, self.scoring = source.name, source.credit, source.scoring
        self.pending_download = source.pending_download
        self.splits = [TRAIN, SAME, CHANGED]

    def download(self) -> None:
        self._source.download()
        self.pending_download = None

    def digests(self) -> dict[str, str]:
        return self._source.digests() | {"choice of splits": ",".join(self._source.splits)}

    def photo_files(self, split: str) -> dict[str, Location]:
        return self._files

    def records(self, split: str) -> Iterable[Record | Skipped]:
        return self._records[split]

    def has_small_text(self, question: Question) -> bool:
        return question.has_small_text

    @cached_property
    def _files(self) -> dict[str, Location]:
        """A name that an earlier split has for another file gets its own split before it."""
        files: dict[str, Location] = {}
        for split in self._source.splits:
            for name, location in self._source.photo_files(split).items():
                if files.setdefault(name, location) != location:
                    files[f"{split}/{name}"] = location
        return files

    def _pooled_name(self, split: str, photo: Photo) -> str:
        return photo.file_name if self._files.get(photo.file_name) == photo.location else f"{split}/{photo.file_name}"

    def _pooled(self) -> tuple[list[Record], list[Skipped]]:
        records, skipped = [], []
        file_of_id: dict[str, str] = {}
        for split in self._source.splits:
            photos, unusable = self._source.read(split)
            skipped += unusable
            for photo in photos:
                name = self._pooled_name(split, photo)
                is_own_id = file_of_id.setdefault(photo.image_id, name) == name
                image_id = photo.image_id if is_own_id else f"{photo.image_id}~{split}"
                for question in photo.questions:
                    if question.answer is None:
                        skipped.append(Skipped(split, image_id, question.question_id, "it has no answer to group by"))
                    else:
                        records.append(Record(image_id, name, question))
        return records, skipped

    @cached_property
    def _records(self) -> dict[str, list[Record | Skipped]]:
        records, skipped = self._pooled()
        groups: list[Group] = [group_of(record.question) for record in records]
        tested = groups_for_test(groups, self._seed)
        test = [record for record, group in zip(records, groups, strict=True) if group in tested]
        rest = [record for record, group in zip(records, groups, strict=True) if group not in tested]
        if not test or len(rest) < 2:
            raise InputError(
                "--protocol changing_priors needs labelled questions, and a type of question with several answers. "
                f"{self.name} has {len(records):,} labelled questions, which cannot be split so. Check --split."
            )
        rest.sort(key=lambda record: derive_seed(self._seed, record.question.question_id, "held out"))
        held_out = math.ceil(_HELD_OUT_SHARE * len(rest))
        return {TRAIN: [*rest[held_out:], *skipped], SAME: [*rest[:held_out]], CHANGED: [*test]}
