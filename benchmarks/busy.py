"""Whether a build can keep its workers busy: a stand-in for a GPU, and the driver's share of the work."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.generated import write_source
from benchmarks.measure import CORRUPTIONS_ONLY, Work, build_command, pictures, work_after
from scripts.with_families import with_families
from tests.llm_server import LLMServer

_PHOTOS, _QUESTIONS = 1500, 8100
_FAMILIES = dict.fromkeys(
    ["SleepingStyles", "SleepingPersonas", "Idling"], Path(__file__).with_name("sleeping_families.py")
)


@contextmanager
def _cluster(environment: dict[str, str], cpu_workers: int) -> Iterator[str]:
    """With one worker that is labelled as a GPU's."""
    from distributed import Client

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address, dask = f"tcp://127.0.0.1:{port}", str(Path(sys.executable).with_name("dask"))
    local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    worker = [dask, "worker", address, "--no-nanny", "--nthreads=1", "--memory-limit=0", *local]
    commands = [[dask, "scheduler", f"--port={port}", *local], [*worker, "--resources=GPU=1"], *[worker] * cpu_workers]
    with ExitStack() as stack:
        for command in commands:
            process = stack.enter_context(
                subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(1 + cpu_workers)
        yield address


def _build(source: str | Path, folder: Path, environment: dict[str, str], *flags: str) -> Work:
    with TemporaryDirectory(dir=folder) as out:
        command = build_command(source, Path(out), *flags)
        return work_after(Path(out, "manifest.json"), command, environment, cwd=folder, stderr=subprocess.DEVNULL)


def sleeping_device(data: str) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_source(folder / "source", {"train": (_PHOTOS, _QUESTIONS)}, pictures(data, 40))
        environment = with_families(folder / "code", _FAMILIES) | {"SLEEP_LOG": str(folder / "slept")}
        flags = [
            "--image-shifts=corruption,sleeping_style",
            "--question-shifts=sleeping_persona",
            "--set=guard.enabled=false",
        ]
        with _cluster(environment, cpu_workers=2) as address:
            started = time.monotonic()
            work = _build(folder / "source", folder, environment, *flags, f"--scheduler={address}")
            whole = time.monotonic() - started
        slept = sum(map(float, (folder / "slept").read_text().split()))
    print(f"Busy for {slept:.0f} s: {slept / work.wall:.1%} of the work, {slept / whole:.1%} of the command.")
    print(f"The driver takes {1000 * work.driver / _QUESTIONS:.2f} ms a question.")


def driver_share(data: str) -> None:
    """The driver, with the scheduler in its process, has one core. Only what grows with the work limits a cluster."""
    with TemporaryDirectory() as name, LLMServer() as endpoint:
        folder, real = Path(name), Path(data).resolve()
        write_source(folder / "source", {"train": (_PHOTOS, _QUESTIONS)}, pictures(data, 40))
        idle_flags = ["--image-shifts=idling", "--question-shifts=none", "--split=train", "--limit=1", "--workers=2"]
        idle = _build(real, folder, with_families(folder / "code", _FAMILIES), *idle_flags)
        print(f"Waiting takes {idle.driver / idle.wall:.2%} of a core.")
        small = ["--recipe=small", "--split=train", "--limit=100"]
        builds = {
            "Corruptions only": (folder / "source", CORRUPTIONS_ONLY),
            "The small recipe": (real, small),
            "The same with personas from an endpoint": (real, [*small, f"--llm-url={endpoint.url}"]),
        }
        for label, (source, flags) in builds.items():
            work = _build(source, folder, {}, *flags, "--workers=2")
            for_work = work.driver - work.wall * idle.driver / idle.wall
            shares = (
                f"{work.workers:.0f} s on workers, and {work.driver:.2f} s on the driver, {for_work:.2f} s of it work"
            )
            print(f"{label}: {shares}. That allows {work.workers / for_work:.0f} cores.", flush=True)
