"""What every task is told about its build, and what a worker keeps between tasks."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import vqagen
from vqagen.core.errors import BuildStopped, InputError, first_line
from vqagen.core.hashing import digest, file_digest
from vqagen.core.records import Location
from vqagen.core.settings import Recipe
from vqagen.core.storage import file_system
from vqagen.dataset.folder import WORK, Dataset
from vqagen.models.hub import ModelRef
from vqagen.shifts.family import Family
from vqagen.shifts.selection import Selection, chosen_families, shifts_to_make

T = TypeVar("T")


class Job(NamedTuple):
    build_id: str
    out: str
    recipe: Recipe
    models: dict[str, ModelRef]
    strict: bool
    code_version: str
    format_version: int
    follows_unrecorded_work: bool = False
    flags_lost_detail: bool = True
    origin: str | None = None
    """The URL of the build or release that it is made from."""
    keeps_rows: bool = False
    """Whether it has just the origin's rows, so that nothing is paired anew."""

    def work(self, name: str) -> str:
        """Work files are filed by build, so that a task left over from an overwritten one can do no harm."""
        return f"{WORK}/{self.build_id}/{name}"


@cache
def code_version() -> str:
    """Installs from different commits share a version number, so the code is hashed too."""
    sources = sorted(Path(vqagen.__file__).parent.rglob("*.py"))
    return f"{vqagen.__version__}+{digest([file_digest(path) for path in sources])[:8]}"


_kept: dict[tuple[str, str], Any] = {}
_keeping = threading.RLock()


def once_per_worker(job: Job, name: str, make: Callable[[], T]) -> T:
    with _keeping:
        if any(build_id != job.build_id for build_id, _ in _kept):
            _kept.clear()
        if (job.build_id, name) not in _kept:
            _kept[job.build_id, name] = make()
        return _kept[job.build_id, name]


def families_of(job: Job) -> dict[str, Family]:
    """The worker's one instance of each, which keeps its models."""
    return once_per_worker(job, "families", lambda: chosen_families(job.recipe))


def family_of(job: Job, name: str) -> Any:
    return families_of(job)[name]


def selection_of(job: Job, split: str) -> Selection:
    """The shifts that are to be made."""
    return once_per_worker(job, f"shifts of {split}", lambda: shifts_to_make(job.recipe, split))


def check_version(job: Job) -> None:
    if code_version() != job.code_version:
        raise InputError(
            f"A worker has vqagen {code_version()} and this build has {job.code_version}. Install the same."
        )


def check_reach(job: Job, photo: Location | None) -> None:
    check_version(job)
    if photo is not None:
        fs, path = file_system(photo.url)
        if not fs.exists(path):
            raise InputError(f"A worker cannot see {photo.url}. Give --data a path or URL that all workers share.")


def output_of(job: Job) -> Dataset:
    """The output folder, checked on first use, since a worker may join at any time."""

    def check() -> None:
        check_version(job)
        try:
            manifest = dataset.find_manifest()
            if manifest is None or manifest["build_id"] != job.build_id:
                raise FileNotFoundError("this build's manifest is not there")
            dataset.write(job.work("probe"), b"")
        except OSError as error:
            advice = "Give --out a path or URL that all workers share, with room to spare."
            raise BuildStopped(f"A worker cannot write to {job.out}: {first_line(error)}. {advice}") from error

    dataset = Dataset(job.out)
    once_per_worker(job, f"output {job.out}", check)
    return dataset


def check_output(job: Job) -> None:
    output_of(job)
