"""Timing calls and commands, and the real inputs that they run on."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cv2
import psutil

from vqagen.core.codec import Pixels, decode
from vqagen.core.records import Photo
from vqagen.sources import open_source
from vqagen.sources.files import read_bytes

T = TypeVar("T")
VQAGEN = [sys.executable, "-m", "vqagen"]
CORRUPTIONS_ONLY = ["--image-shifts=corruption", "--question-shifts=none"]


def source_photos(data: str) -> list[Photo]:
    source = open_source("vqa_v2", data, None)
    return [photo for split in source.splits for photo in source.read(split)[0] if photo.location]


def spread(items: list[T], count: int) -> list[T]:
    return items[:: max(1, len(items) // count)][:count]


def pictures(data: str, count: int) -> list[Pixels]:
    return [decode(read_bytes(photo.location)).pixels for photo in spread(source_photos(data), count)]


def questions(data: str, count: int) -> list[str]:
    return spread(list(dict.fromkeys(q.text for photo in source_photos(data) for q in photo.questions)), count)


def cpu_seconds(work: Callable[[], T]) -> tuple[float, T]:
    started = time.process_time()
    result = work()
    return time.process_time() - started, result


def print_ratio(work: str, ours: float, peer_name: str, peer: float, unit: str = "s") -> None:
    print(f"{work}: {peer / ours:.1f}x ({ours:.3g} {unit}; {peer_name}: {peer:.3g} {unit})", flush=True)


class Usage(NamedTuple):
    seconds: float
    driver_mb: float
    worker_mb: float
    """The largest child process, at its peak."""
    work_files_mb: float

    def __str__(self) -> str:
        memory = f"driver {self.driver_mb:,.0f} MB, largest worker {self.worker_mb:,.0f} MB"
        return f"{self.seconds:.1f} s, {memory}, image work files {self.work_files_mb:,.0f} MB"


def _peak_mb(process: psutil.Process) -> float:
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000
    return 0


def run_measured(command: list[str | Path], out: Path | None = None) -> Usage:
    started, driver, worker, files = time.monotonic(), 0.0, 0.0, 0.0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            driver = max(driver, _peak_mb(watched))
            worker = max([worker, *map(_peak_mb, watched.children())])
            if out:
                files = max(files, sum(file.stat().st_size for file in out.glob(".work/*/images/*/*")) / 1e6)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        raise SystemExit(f"Exit status {process.returncode} from: {' '.join(map(str, command))}")
    return Usage(time.monotonic() - started, driver, worker, files)


def build_command(data: str | Path, out: Path, *flags: str) -> list[str | Path]:
    return [*VQAGEN, "build", "--source=vqa_v2", f"--data={data}", f"--out={out}", *flags]


class Work(NamedTuple):
    """Seconds, from the start of the work to the end of the command."""

    wall: float
    driver: float
    workers: float

    @property
    def cpu(self) -> float:
        return self.driver + self.workers


def work_after(first_file: Path, command: list[str | Path], environment: dict[str, str], **options: Any) -> Work:
    """Leaves out all that comes before `first_file`, which a command writes once it has loaded its models."""
    process = psutil.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL, **options)
    seconds: dict[int, float] = {}
    before, started = None, time.monotonic()
    while process.poll() is None:
        with suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)]:
                used = each.cpu_times()
                seconds[each.pid] = used.user + used.system
        if before is None and first_file.exists():
            before, started = dict(seconds), time.monotonic()
        time.sleep(0.1)
    if process.returncode or before is None:
        raise SystemExit(f"Exit status {process.returncode} from: {' '.join(map(str, command))}")
    spent = {pid: total - before.get(pid, 0) for pid, total in seconds.items()}
    driver = spent.pop(process.pid)
    return Work(time.monotonic() - started, driver, sum(spent.values()))


def tiny_pictures(data: str, size: tuple[int, int] = (64, 48)) -> list[Pixels]:
    return [cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in pictures(data, 20)]
