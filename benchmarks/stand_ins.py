"""Builds that may use the families of `sleeping_families.py`."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Work, build_command, work_after
from scripts.with_families import with_families


def with_sleeping_families(folder: Path) -> dict[str, str]:
    names = ["SleepingStyles", "SleepingPersonas", "SleepingTranslations"]
    return with_families(folder / "code", dict.fromkeys(names, Path(__file__).with_name("sleeping_families.py")))


def timed_build(source: Path, folder: Path, environment: dict[str, str], *flags: str) -> Work:
    with TemporaryDirectory(dir=folder) as out:
        command = build_command(source, Path(out), *flags)
        return work_after(Path(out, "manifest.json"), command, environment, cwd=folder, stderr=subprocess.DEVNULL)
