"""An origin's questions as a source, with the user's own copies of its photos."""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from vqagen.core.errors import InputError, unknown
from vqagen.core.records import NONE, Location, Photo, Question, Skipped
from vqagen.core.same_run import refuse_changes
from vqagen.core.storage import Folder
from vqagen.dataset.exclusions import Matcher, read_exclusions
from vqagen.dataset.folder import split_of
from vqagen.dataset.manifest import scoring_of, signature_of
from vqagen.dataset.origin import Origin
from vqagen.dataset.schema import ADDED_KEYS, Row
from vqagen.dataset.views import without_keys
from vqagen.sources import open_source
from vqagen.sources.base import Record, Source, SourceRequest
from vqagen.sources.file_tree import FileTree
from vqagen.sources.photos import photo_digests


class _Wanted(NamedTuple):
    shard: str
    photo: Photo
    size: int
    sha256: str | None
    is_excluded: bool


class _Found(NamedTuple):
    photos: dict[str, list[Photo]]
    """By shard."""
    unmatched: list[Skipped]


class OriginSource(Source):
    def __init__(self, origin: Origin, request: SourceRequest, allow_incomplete: bool, keeps_rows: bool) -> None:
        super().__init__(request)
        self.origin, self._allow_incomplete = origin, allow_incomplete
        self._keeps_rows = keeps_rows
        self.name, self.credit = origin.manifest["source"]["name"], origin.manifest["source"]["credit"]
        self.scoring = scoring_of(origin.manifest)
        built = list(dict.fromkeys(map(split_of, origin.shards)))
        for split in set(request.splits) - set(built):
            raise unknown(f"split of {origin.name}:", split, built)
        self.splits = [split for split in built if split in (request.splits or built)]

    @property
    def photo_count(self) -> int:
        return sum(map(len, self._files.values())) + self.unmatched_count

    @property
    def unmatched_count(self) -> int:
        return len(self._found.unmatched)

    def digests(self) -> dict[str, str]:
        return {"origin": signature_of(self.origin.manifest) or ""}

    def photo_files(self, split: str) -> dict[str, Location]:
        return self._files[split]

    def records(self, split: str) -> Iterable[Record | Skipped]:
        raise NotImplementedError("`read` keeps the origin's ids and order")

    def read(self, split: str) -> tuple[list[Photo], list[Skipped]]:
        photos = [photo for shard, each in self._found.photos.items() if split_of(shard) == split for photo in each]
        return photos, [each for each in self._found.unmatched if each.split == split]

    def in_shards(self, split: str, photos: list[Photo], size: int) -> dict[str, list[Photo]]:
        """The origin's, so that each shard is made from one of its own."""
        shards = self._found.photos.items()
        shard_of = {photo.image_id: shard for shard, each in shards if split_of(shard) == split for photo in each}
        return {shard: list(members) for shard, members in groupby(photos, lambda photo: shard_of[photo.image_id])}

    @cached_property
    def _files(self) -> dict[str, dict[str, Location]]:
        return {
            split: {photo.file_name: photo.location for photo in self.read(split)[0] if photo.location}
            for split in self.splits
        }

    @cached_property
    def _found(self) -> _Found:
        wanted = list(self._wanted())
        locations, fault_of = self._locate(wanted)
        found = _Found({}, [])
        for at, each in enumerate(wanted):
            if at in locations or (each.is_excluded and self._keeps_rows):
                found.photos.setdefault(each.shard, []).append(each.photo._replace(location=locations.get(at)))
            elif not each.is_excluded:
                reason = f"{each.photo.file_name} {fault_of[at]}"
                found.unmatched.append(Skipped(split_of(each.shard), each.photo.image_id, None, reason))
        if not (self._allow_incomplete and locations):
            heading = f"{len(found.unmatched):,} of the {len(wanted):,} photos of {self.origin.name} do not match"
            advice = "Check --data, which is the folder of photos. To go without these, add --allow-incomplete."
            refuse_changes(heading, (each.reason for each in found.unmatched), advice)
        return found

    def _wanted(self) -> Iterable[_Wanted]:
        matcher = Matcher(read_exclusions(self.origin.folder))
        for shard in (shard for shard in self.origin.shards if split_of(shard) in self.splits):
            for image_id, of_photo in groupby(self.origin.rows(shard), itemgetter("image_id")):
                rows = list(of_photo)
                questions = [_question(next(each)) for _, each in groupby(rows, itemgetter("question_id"))]
                photo = Photo(image_id, rows[0]["photo_file"], None, questions)
                is_excluded = all(matcher.taking(row, split_of(shard)) for row in rows)
                yield _Wanted(shard, photo, rows[0]["photo_bytes"], rows[0]["photo_sha256"], is_excluded)

    def _locate(self, wanted: list[_Wanted]) -> tuple[dict[int, Location], dict[int, str]]:
        """By position: the file of each photo that has one, and for the others, what is wrong."""
        locations: dict[int, Location] = {}
        faults = dict.fromkeys(range(len(wanted)), "is missing")
        for find in (self._among_loose_files, self._in_the_source):
            lacking = {at: each for at, each in enumerate(wanted) if at not in locations}
            candidates = find(lacking) if lacking else {}
            tried = {f"{at} {n}": file for at, files in candidates.items() for n, file in enumerate(files)}
            digests = photo_digests(
                {key: file for key, file in tried.items() if _may_be(file, wanted[int(key.split()[0])])}
            )
            for key, file in tried.items():
                at = int(key.split()[0])
                if key in digests and wanted[at].sha256 in (None, digests[key]):
                    locations.setdefault(at, file)
                faults[at] = f"has other bytes, at {file}"
        return locations, faults

    def _among_loose_files(self, wanted: dict[int, _Wanted]) -> dict[int, list[Location]]:
        place = self.request.settings.images or self.request.data
        if not place or not (place.endswith(".zip") or Folder(place).fs.isdir(Folder(place).root)):
            return {}
        tree = FileTree(place)
        return {at: tree.named(posixpath.basename(each.photo.file_name)) for at, each in wanted.items()}

    def _in_the_source(self, wanted: dict[int, _Wanted]) -> dict[int, list[Location]]:
        """For photos that are inside a source's own archives or tables."""
        try:
            source = open_source(self.name, self.request.data, None, self.request.settings)
            by_split = [] if source.pending_download else [source.photo_files(split) for split in source.splits]
        except InputError:
            # --data is then no more than a folder of photos, and those that it lacks are named.
            return {}
        by_name: dict[str, list[Location]] = {}
        for name, file in (item for files in by_split for item in files.items()):
            by_name.setdefault(posixpath.basename(name), []).append(file)
        return {at: by_name.get(posixpath.basename(each.photo.file_name), []) for at, each in wanted.items()}


def _may_be(file: Location, wanted: _Wanted) -> bool:
    """Without a checksum, the size is all there is to go by."""
    return wanted.sha256 is not None or file.size == wanted.size


def _question(row: Row) -> Question:
    metadata = row["metadata"]
    for side, keys in ADDED_KEYS.items():
        metadata = metadata if row[f"{side}_shift"] == NONE else without_keys(metadata, keys)
    return Question(
        question_id=row["question_id"],
        text=row["source_question"],
        answer=row["source_answer"],
        answers=row["source_answers"],
        answer_type=row["answer_type"],
        question_type=row["question_type"],
        metadata=metadata,
        choices=row["choices"],
        context=row["context"],
        has_small_text=row["has_small_text"],
    )
