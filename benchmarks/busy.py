"""Whether a build keeps a GPU busy, shown with a stand-in that only sleeps."""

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
from benchmarks.measure import pictures
from benchmarks.stand_ins import timed_build, with_sleeping_families

_PHOTOS, _QUESTIONS = 1500, 8100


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


def sleeping_device(data: str) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_source(folder / "source", {"train": (_PHOTOS, _QUESTIONS)}, pictures(data, 40))
        environment = with_sleeping_families(folder) | {"SLEEP_LOG": str(folder / "slept")}
        flags = [
            "--image-shifts=corruption,sleeping_style",
            "--question-shifts=sleeping_persona",
            "--set=guard.enabled=false",
        ]
        with _cluster(environment, cpu_workers=2) as address:
            started = time.monotonic()
            work = timed_build(folder / "source", folder, environment, *flags, f"--scheduler={address}")
            whole = time.monotonic() - started
        slept = sum(map(float, (folder / "slept").read_text().split()))
    print(f"Busy for {slept:.0f} s: {slept / work.wall:.1%} of the work, {slept / whole:.1%} of the command.")
