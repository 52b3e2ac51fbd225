"""`vqagen exclude`: from a user's file to the rows that it means."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from vqagen.core.errors import InputError, unknown
from vqagen.core.json_files import json_records, number_text
from vqagen.core.records import NONE
from vqagen.core.same_run import refuse_changes
from vqagen.core.text import is_unicode
from vqagen.dataset.excluding import apply_exclusions, changes_for, require_undamaged
from vqagen.dataset.exclusions import DESCRIBED_BY, KINDS, SHIFT_OF, Exclusion, Kind, keep_undone, read_exclusions
from vqagen.dataset.folder import Dataset, open_dataset, split_of
from vqagen.dataset.lock import locked
from vqagen.dataset.manifest import BUILD_KEY, SHORT_SIGNATURE, Manifest, signature_of
from vqagen.dataset.schema import Row
from vqagen.dataset.shard_files import rows_as_built

MOST_REASON_CHARACTERS = 1000
_COLUMN_OF: dict[Kind, str] = {"row": "id", "question": "question_id", "photo": "image_id"}


class Outcome(NamedTuple):
    rows_before: int
    rows: int
    excluded_rows: int
    exclusions: int


class _Request(NamedTuple):
    place: str
    id: str
    kind: Kind | None
    reason: str
    split: str | None
    where: Any
    """Only a line of a dataset's own list has it."""


class _BadRequest(Exception):
    pass


def exclude(out: str, file: Path | None, undo: bool = False, dry_run: bool = False) -> Outcome:
    """Without a file, it finishes an earlier call that was stopped."""
    dataset, _ = open_dataset(out)
    with locked(dataset):
        _, manifest = open_dataset(out)
        _require_whole(dataset, manifest)
        listed = {each.key: each for each in read_exclusions(dataset)}
        named = _exclusions_in(file, dataset, manifest, listed if undo else None) if file else []
        undone = [listed.pop(each.key) for each in named if undo and each.key in listed]
        listed |= {each.key: each for each in named if not undo}
        exclusions = list(listed.values())
        changes = changes_for(dataset, manifest, exclusions)
        if not manifest.get("excluding"):
            require_undamaged(dataset, manifest, changes.shards)
        if not dry_run and (named or changes.shards or manifest.get("excluding")):
            keep_undone(dataset, undone)
            apply_exclusions(dataset, manifest, exclusions, changes)
    return Outcome(manifest["counts"]["rows"], changes.kept_rows, changes.excluded["rows"], len(exclusions))


def _require_whole(dataset: Dataset, manifest: Manifest) -> None:
    if not manifest["complete"]:
        raise InputError(f"{dataset.url} is unfinished. Run its build again first.")
    if not manifest.get("excluding") and len(dataset.finished_shards(manifest)) < len(manifest["planned_shards"]):
        raise InputError(f"{dataset.url} has a missing or damaged shard. Run its build again first.")


def _exclusions_in(
    file: Path, dataset: Dataset, manifest: Manifest, to_undo: dict[str, Exclusion] | None
) -> list[Exclusion]:
    """All the faults of a file are named at once, and then none of it is used."""
    requests, faults = [], []
    for place, record in json_records(file, parse_float=number_text):
        try:
            requests.append(_request(place, record, manifest, needs_reason=to_undo is None))
        except _BadRequest as fault:
            faults.append(f"{place}: {fault}")
    if not requests and not faults:
        raise InputError(f"{file} lists nothing.")
    rows = _rows_named(dataset, manifest, {request.id for request in requests})
    exclusions = []
    for request in requests:
        try:
            found = list(_resolved(request, rows[request.id], "priors" in manifest, to_undo or {}))
            if to_undo is not None and not any(each.key in to_undo for each in found):
                raise _BadRequest(f"the list of exclusions has no {found[0].kind} {request.id}")
            exclusions += found
        except _BadRequest as fault:
            faults.append(f"{request.place}: {fault}")
    refuse_changes(f"Cannot use {file}", faults, "Nothing was changed.")
    return exclusions


def _request(place: str, record: Any, manifest: Manifest, needs_reason: bool) -> _Request:
    if not isinstance(record, dict):
        raise _BadRequest("give an object, with an id and a reason")
    if record.get(BUILD_KEY) not in (None, (signature_of(manifest) or "")[:SHORT_SIGNATURE]):
        raise _BadRequest("it was marked in the report of another build, whose ids name other rows")
    named = next((kind for kind, column in _COLUMN_OF.items() if record.get(column) is not None), None)
    if named is None or type(given := record[_COLUMN_OF[named]]) not in (str, int):
        raise _BadRequest("it has no id")
    kind: Any = str(record.get("kind") or "").strip().lower() or (None if named == "row" else named)
    if kind not in (None, *KINDS):
        raise _BadRequest(unknown("kind", str(kind), KINDS))
    reason = record.get("reason")
    is_text = isinstance(reason, str) and is_unicode(reason) and 0 < len(reason.strip()) <= MOST_REASON_CHARACTERS
    if needs_reason and not is_text:
        raise _BadRequest(f"it needs a reason, in text of at most {MOST_REASON_CHARACTERS:,} characters")
    split = str(record["split"]) if record.get("split") else None
    return _Request(place, str(given).strip(), kind, str(reason).strip(), split, record.get("where"))


_Named = dict[tuple[Kind, str], Row]
"""A row of each thing that has some id, by its kind and split."""


def _rows_named(dataset: Dataset, manifest: Manifest, ids: set[str]) -> dict[str, _Named]:
    found: dict[str, _Named] = defaultdict(dict)
    for shard in manifest["planned_shards"]:
        for row in rows_as_built(dataset, shard, with_images=False):
            for kind, column in _COLUMN_OF.items():
                if row[column] in ids:
                    found[row[column]].setdefault((kind, split_of(shard)), row | {"split": split_of(shard)})
    return found


def _described(request: _Request) -> Exclusion:
    try:
        return Exclusion.model_validate(request._asdict())
    except ValidationError:
        raise _BadRequest('its "where" is not as vqagen wrote it') from None


def _resolved(
    request: _Request, named: _Named, shares_photos: bool, listed: dict[str, Exclusion]
) -> Iterator[Exclusion]:
    """`shares_photos` says that an image id names one photo in every split."""
    # Under more shifts ids name other rows, so a line of a dataset's own list goes by its description.
    if request.where is not None:
        yield _described(request)
        return
    if own := [each for each in listed.values() if each.id == request.id and request.kind in (None, "row", each.kind)]:
        yield from own
        return
    named = {key: row for key, row in named.items() if request.split in (None, key[1])}
    kinds = {kind for kind, _ in named}
    if not kinds:
        raise _BadRequest(f"no row, question or photo has the id {request.id!r}")
    if request.kind is None and len(kinds) > 1:
        raise _BadRequest(f'{request.id!r} is the id of a {" and of a ".join(sorted(kinds))}. Say which, with "kind"')
    kind = request.kind or kinds.pop()
    # A row's id serves for any kind, and a question's for its photo.
    by = next(
        (each for each in (kind, "row", "question" if kind == "photo" else "row") if any(k == each for k, _ in named)),
        None,
    )
    if by is None:
        raise _BadRequest(f"{request.id!r} is no row's id, which the kind {kind} needs")
    rows = [row for (of, _), row in named.items() if of == by]
    if len(rows) > 1 and not shares_photos:
        raise _BadRequest(f'{" and ".join(row["split"] for row in rows)} each have a photo {request.id!r}. Add "split"')
    if kind in SHIFT_OF and rows[0][SHIFT_OF[kind]] == NONE:
        raise _BadRequest(f"the row {request.id} has no shifted {'image' if kind == 'image' else 'question'}")
    where = {column: rows[0][column] for column in DESCRIBED_BY[kind] if not (column == "split" and shares_photos)}
    yield Exclusion(id=request.id, kind=kind, reason=request.reason, where=where)
