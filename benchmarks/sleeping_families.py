"""Families whose device only sleeps. Their work on CPUs is that of real styles and personas."""

import os
import time
from collections.abc import Mapping
from typing import Any

from vqagen.core.codec import Pixels
from vqagen.core.records import Shift
from vqagen.core.settings import Recipe
from vqagen.models.hub import ModelRef
from vqagen.shifts.family import RewritingFamily
from vqagen.shifts.needs import Needs
from vqagen.shifts.slots import Candidate, OpenSlots
from vqagen.shifts.style.family import Styles

SECONDS_A_PHOTO, SECONDS_A_TEXT = 0.12, 0.01
_SPEAKERS, _DRAWS = 15, 3


def _sleep(seconds: float) -> None:
    """Without a log to write to, the device takes no time at all."""
    if "SLEEP_LOG" in os.environ:
        time.sleep(seconds)
        with open(os.environ["SLEEP_LOG"], "a") as log:
            print(seconds, file=log)


class SleepingStyles(Styles):
    name = "sleeping_style"

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(f"look_{number}", cls.name) for number in range(4)]

    def find(self, needs: Needs) -> None:
        pass

    def load(self, models: Mapping[str, ModelRef], device: str) -> dict[str, str]:
        return {}

    def run(self, batch: list[Any]) -> list[list[Pixels]]:
        _sleep(SECONDS_A_PHOTO * len(batch))
        return [[each.picture.copy() for _ in each.styles] for each in batch]


class SleepingPersonas(RewritingFamily):
    name = "sleeping_persona"
    uses_device = True
    texts_per_cpu_task = 12

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return [Shift(f"{cls.name}_{number}", cls.name) for number in range(_SPEAKERS)]

    def prepare(self, wanted: list[OpenSlots], attempt: int) -> int:
        return len(wanted)

    def run(self, prepared: int) -> None:
        _sleep(SECONDS_A_TEXT * prepared)

    def finish(self, wanted: list[OpenSlots], attempt: int, result: None) -> list[list[Candidate]]:
        """Two of a slot's three draws are rejected, as in a `small` build."""
        return [
            [
                Candidate(f"As {shift}: {slots.text}", (shift,), "uncertain" if draw else None)
                for shift in slots.shifts
                for draw in range(_DRAWS)
            ]
            for slots in wanted
        ]


class SleepingTranslations(SleepingPersonas):
    name = "sleeping_translation"
    texts_per_cpu_task = 24

    @classmethod
    def shifts(cls, recipe: Recipe) -> list[Shift]:
        return super().shifts(recipe)[:4]
