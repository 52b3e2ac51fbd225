"""A worker's models: loaded once, used by one thread at a time, and noted in the dataset with their device."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from vqagen.core.memory import keep_freed_memory
from vqagen.dataset.manifest import Placement
from vqagen.dataset.placements import UNRECORDED, note_placement
from vqagen.models.devices import best_device, device_name
from vqagen.stages.job import Job, check_version, family_of, once_per_worker, output_of

GUARD = "guard"

_turn = threading.RLock()


class _Loaded(NamedTuple):
    user: Any
    """A family, or the guard."""
    precisions: dict[str, str]


def _load(job: Job, name: str) -> _Loaded:
    keep_freed_memory()
    if name == GUARD:
        from vqagen.checks.guard import Guard

        guard = Guard(job.models, job.recipe.guard.threshold, best_device())
        return _Loaded(guard, guard.precisions)
    family = family_of(job, name)
    return _Loaded(family, family.load(job.models, best_device()))


@contextmanager
def _loaded(job: Job, name: str) -> Iterator[_Loaded]:
    import torch

    # Tokenizers and caches are not thread-safe.
    with _turn:
        check_version(job)
        # Sums come out differently on more threads, and rows must not depend on the number of workers.
        torch.set_num_threads(1)
        yield once_per_worker(job, f"models of {name}", lambda: _load(job, name))


def try_models(job: Job, name: str) -> str:
    """Returns the device. The output folder is not yet claimed, so nothing is noted."""
    with _loaded(job, name):
        return best_device()


@contextmanager
def with_models(job: Job, name: str) -> Iterator[Any]:
    """Yields the family of that name, or the guard, with its models loaded."""

    def note() -> None:
        for role, precision in loaded.precisions.items():
            if job.follows_unrecorded_work:
                note_placement(output_of(job), role, UNRECORDED)
            note_placement(output_of(job), role, Placement(device=device_name(best_device()), precision=precision))

    with _loaded(job, name) as loaded:
        once_per_worker(job, f"placement of {name}", note)
        yield loaded.user
