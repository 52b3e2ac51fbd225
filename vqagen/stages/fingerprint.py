"""Whether a rerun is the same build."""

from collections.abc import Iterable, Iterator

from vqagen.core import same_run
from vqagen.core.settings import Recipe, decisive_settings
from vqagen.dataset.folder import Dataset, split_of
from vqagen.dataset.manifest import ChosenShifts, Manifest, Receipt, scoring_of
from vqagen.dataset.origin import Origin
from vqagen.shifts.selection import select_shifts
from vqagen.sources.base import Source
from vqagen.sources.photos import photo_digests
from vqagen.stages.earlier_parts import earlier_build

_OF_THE_SOURCE = "the source's "


def chosen_shifts(recipe: Recipe) -> ChosenShifts:
    selection = select_shifts(recipe)
    return ChosenShifts(
        image_shifts=[shift.name for shift in selection.images],
        question_shifts=[shift.name for shift in selection.questions],
    )


def changed_request(stored: Manifest, recipe: Recipe, source: Source, limit: int | None) -> Iterator[str]:
    # Reading the old recipe as a new one gives any setting added since then its default.
    old = {**decisive_settings(Recipe.model_validate(stored["recipe"])), **stored["shifts"]}
    old |= {"source": stored["source"]["name"], "split": stored["splits"], "limit": stored["limit"]}
    new = {**decisive_settings(recipe), **chosen_shifts(recipe)}
    new |= {"source": source.name, "split": source.splits, "limit": limit}
    for name in earlier_build(stored).unknown_settings:
        del new[name]
    yield from same_run.changed_settings(old, new)
    yield from earlier_build(stored).changed_writer(recipe)


def changed_inputs(stored: Manifest, recipe: Recipe, digests: dict[str, str]) -> Iterator[str]:
    # What the remaining work does not need is not looked up, and so is not among the digests.
    names = digests.keys() - earlier_build(stored).digests_that_may_differ(recipe)
    compared = {name: digest for name, digest in stored["fingerprint"].items() if name in names}
    yield from same_run.changed_contents(compared, digests)


def source_digests(source: Source) -> dict[str, str]:
    return {f"{_OF_THE_SOURCE}{name}": digest for name, digest in source.digests().items()}


def changed_source(stored: Manifest, digests: dict[str, str]) -> Iterator[str]:
    earlier = {name: digest for name, digest in stored["fingerprint"].items() if name.startswith(_OF_THE_SOURCE)}
    yield from same_run.changed_contents(earlier, digests)
    yield from (f"{name} is new" for name in digests if name not in earlier)


def changed_scoring(stored: Manifest, source: Source) -> Iterator[str]:
    """A preset goes by a file's name, so the same rows under another name could be scored in another way."""
    yield from (
        f"the {change}" for change in same_run.changed_settings(scoring_of(stored)._asdict(), source.scoring._asdict())
    )


def changed_photos(receipts: dict[str, Receipt], source: Source) -> Iterator[str]:
    """Only photos that are already in a shard matter; one that was skipped or is still to come may be repaired."""
    for shard, receipt in receipts.items():
        files = source.photo_files(split_of(shard))
        # The first release recorded only sizes.
        earlier: dict[str, int | str] = dict(receipt["photo_sizes"])
        current: dict[str, int | str] = {name: files[name].size for name in earlier if name in files}
        if "photo_digests" in receipt:
            used = [
                each for each in receipt["photo_digests"] if each["image_id"] not in receipt.get("absent_photos", ())
            ]
            earlier = {photo["file_name"]: photo["sha256"] for photo in used}
            current |= photo_digests({name: files[name] for name in current})
        yield from (f"the photo {change}" for change in same_run.changed_contents(earlier, current))


def refuse_other_build(dataset: Dataset, changes: Iterable[str]) -> None:
    same_run.refuse_to_resume(f"{dataset.url} holds a different build", changes)


def refuse_other_parts(origin: Origin, recipe: Recipe, digests: dict[str, str]) -> None:
    """A style's picture, a model and the like must be those that made the origin. Risks are flagged anew."""
    parts = {name: digest for name, digest in digests.items() if not name.startswith("the risk rules")}
    advice = "Give what it was made with, or build anew, without --from."
    changes = changed_inputs(origin.manifest, recipe, parts)
    same_run.refuse_changes(f"{origin.name} was made with other files or models", changes, advice)
