"""What a long command says on stderr: progress, and its questions."""

import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypedDict, TypeVar

from rich import progress as bars
from rich.console import Console

from vqagen.core.errors import InputError

_SECONDS_BETWEEN_LOG_LINES = 30
T = TypeVar("T")


def confirm(what: str, yes: bool) -> None:
    print(what, file=sys.stderr)
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError("That needs confirming, and there is no terminal. Add --yes (in Python, yes=True).")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("Not confirmed, so nothing was done.")


class _Rate(bars.ProgressColumn):
    def render(self, task: bars.Task) -> str:
        speed, unit = task.finished_speed or task.speed, task.fields["unit"]
        if not speed:
            return unit
        return f"{unit}, {speed:.1f}/s" if speed >= 1 else f"{unit}, {speed * 60:.1f}/min"


class StageProgress(TypedDict):
    done: int
    total: int
    unit: str


class Progress:
    """Bars on a terminal, and a line now and then in a log."""

    def __init__(self, display: bars.Progress) -> None:
        self._display, self._last_line = display, time.monotonic()
        self._stages: dict[str, bars.Task] = {}

    def expect(self, stage: str, count: int, unit: str) -> None:
        if stage not in self._stages:
            self._display.add_task(stage, total=0, unit=unit)
            self._stages[stage] = self._display.tasks[-1]
        task = self._stages[stage]
        self._display.update(task.id, total=(task.total or 0) + count)
        self._display.advance(task.id, 0)
        task.finished_time = None

    def advance(self, stage: str, count: int) -> None:
        self._display.advance(self._stages[stage].id, count)
        due = time.monotonic() - self._last_line > _SECONDS_BETWEEN_LOG_LINES
        if due and not (self._display.disable or self._display.console.is_terminal):
            self._display.console.print(self._display.get_renderable())
            self._last_line = time.monotonic()

    def stages(self) -> dict[str, StageProgress]:
        return {
            name: StageProgress(done=int(task.completed), total=int(task.total or 0), unit=task.fields["unit"])
            for name, task in self._stages.items()
        }


@contextmanager
def show_progress(visible: bool) -> Iterator[Progress]:
    columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), _Rate()
    time_left = bars.TimeRemainingColumn(elapsed_when_finished=True)
    # Batches finish in bursts, many minutes apart, so a short window would give the rate within one burst.
    options = {"console": Console(stderr=True), "disable": not visible, "speed_estimate_period": math.inf}
    with bars.Progress(*columns, time_left, redirect_stdout=False, refresh_per_second=2, **options) as display:  # type: ignore[arg-type]
        yield Progress(display)


def track(items: Iterable[T], stage: str, count: int, unit: str) -> Iterator[T]:
    with show_progress(visible=True) as progress:
        progress.expect(stage, count, unit)
        for item in items:
            yield item
            progress.advance(stage, 1)
