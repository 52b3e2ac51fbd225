"""Whole builds of real photos, from the command line."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.generated import write_source
from benchmarks.measure import CORRUPTIONS_ONLY, Usage, build_command, pictures, print_ratio, run_measured


def _build(data: str | Path, *flags: str) -> Usage:
    with TemporaryDirectory() as out:
        return run_measured(build_command(data, Path(out), *CORRUPTIONS_ONLY, *flags), Path(out))


def corruption_build(data: str) -> None:
    _build(data, "--limit=1")  # Fills numba's cache, which a machine does once.
    ours = _build(data, "--workers=2")
    with TemporaryDirectory() as out:
        peer = run_measured([sys.executable, "-m", "benchmarks.peer_build", data, out])
    print_ratio("Corruption-only build, two workers", ours.seconds, "imagecorruptions and Pillow", peer.seconds)
    print(f"  {ours}")


def worker_scaling(data: str) -> None:
    """Three severities, so that the build is long beside the cluster's start."""
    one, two = (_build(data, f"--workers={count}", "--severity=1,3,5").seconds for count in (1, 2))
    print_ratio("Corruptions on two workers, whole process", two, "one worker", one)


def crowded_photo(data: str) -> None:
    with TemporaryDirectory() as folder:
        write_source(Path(folder), {"val": (1, 200)}, pictures(data, 1))
        print(f"One photo with 200 questions: {_build(folder)}")
