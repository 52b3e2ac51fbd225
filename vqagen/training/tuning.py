"""Equal tuning: every method is tried with as many settings as the others, on photos held out of training."""

from collections.abc import Mapping
from itertools import product
from math import ceil
from typing import Any

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import derive_seed
from vqagen.core.settings import as_list
from vqagen.dataset.corpus import Subset
from vqagen.training.designs import Arm, LabelledView
from vqagen.training.leaks import source_questions
from vqagen.training.settings import train_settings

_VALIDATION_SHARE = 0.1
_MOST_TRIALS = 200
Values = dict[str, Any]


def trials_by_arm(arms: list[Arm], values: Values, choices: Mapping[str, str]) -> dict[str, list[Values]]:
    """`choices` has the values to try by KEY, or by METHOD.KEY for one method. `values` are the same in all trials."""
    methods = {arm.label: train_settings(values | arm.settings).method for arm in arms}
    for name, listed in choices.items():
        method, _, key = name.rpartition(".")
        if method and method not in methods.values():
            raise unknown("method of this experiment:", method, dict.fromkeys(methods.values()))
        if key in ("model", "method", "seed", "precision") or any(key in arm.settings for arm in arms):
            raise InputError(f"{key} cannot be tuned in this experiment.")
        if method and key in choices:
            raise InputError(f"--tune has both {key} and {name}. Give one of them.")
        if not as_list(listed):
            raise InputError(f"--tune {name} has no values. Give some, separated by commas.")
    trials = {label: _combinations(method, choices) for label, method in methods.items()}
    counts = {methods[label]: len(each) for label, each in trials.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{count} for {method}" for method, count in counts.items())
        raise InputError(f"--tune must give every method as many trials as the others, and gives {listed}.")
    for arm in arms:
        for trial in trials[arm.label]:
            train_settings(values | arm.settings | trial)
    return trials


def _combinations(method: str, choices: Mapping[str, str]) -> list[Values]:
    own = {name.removeprefix(f"{method}."): listed for name, listed in choices.items()}
    grid = {key: list(dict.fromkeys(as_list(listed))) for key, listed in own.items() if "." not in key}
    trials = []
    for combination in product(*grid.values()):
        trials.append(dict(zip(grid, combination, strict=True)))
        if len(trials) > _MOST_TRIALS:
            raise InputError(f"--tune gives {method} more than {_MOST_TRIALS} trials. Give fewer values.")
    return trials


def on_validation(arm: Arm) -> Arm:
    """Trained without a tenth of its photos, and tested on those. So neither test photos nor test shifts are seen."""
    corpus = arm.training.corpus
    photo_of = {row["question_id"]: row["image_id"] for row in source_questions(corpus)}
    photos = sorted(set(photo_of.values()), key=lambda photo: derive_seed(0, photo, "validation"))
    if len(photos) < 2:
        raise InputError(f"{corpus.name} has one training photo, and --tune needs some to hold out.")
    held_out = set(photos[: ceil(_VALIDATION_SHARE * len(photos))])
    rest = Subset(corpus, without=[question for question, photo in photo_of.items() if photo in held_out])
    validation = Subset(corpus, without=[question for question, photo in photo_of.items() if photo not in held_out])
    views = dict.fromkeys(test.view for test in arm.tests if test.view in corpus.views)
    tests = [LabelledView(view, validation, view) for view in views]
    return arm._replace(training=arm.training._replace(corpus=rest), tests=tests)
