"""On which device, and in which precision, each model of a build has run.

A worker notes it before its first result is stored, so that no kill can leave rows without their note.
"""

import re
from collections import defaultdict
from collections.abc import Mapping

from vqagen.core.hashing import digest
from vqagen.dataset.folder import DEVICES, Dataset
from vqagen.dataset.manifest import Placement

UNRECORDED = Placement(device="unrecorded", precision="unrecorded")


def note_placement(dataset: Dataset, role: str, placement: Placement) -> None:
    dataset.write_json(f"{DEVICES}/{digest(role, placement)[:16]}.json", {"model": role, **placement})


def read_placements(dataset: Dataset) -> dict[str, list[Placement]]:
    notes = dataset.read_all_json(placement_files(dataset))
    placements = defaultdict(list)
    for note in sorted(notes, key=lambda note: (note["model"], note["device"], note["precision"])):
        placements[note["model"]].append(Placement(device=note["device"], precision=note["precision"]))
    return dict(placements)


def placement_files(dataset: Dataset) -> list[str]:
    return [f"{DEVICES}/{name}" for name in dataset.sizes(DEVICES) if re.fullmatch(r"[0-9a-f]{16}\.json", name)]


def in_words(placements: list[Placement]) -> str:
    return " and ".join(
        "under a release that did not record how"
        if each == UNRECORDED
        else f"on {each['device']} in {each['precision']}"
        for each in placements
    )


def mixing_warnings(placements: Mapping[str, list[Placement]]) -> list[str]:
    return [
        f"The model {role} has run {in_words(used)}, so its rows may not all be made in quite the same way."
        for role, used in placements.items()
        if len(used) > 1
    ]
