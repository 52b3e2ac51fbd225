"""Real processes: the command, and a Dask cluster to point it at."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from distributed import Client

BIN = Path(sys.executable).parent


def start_vqagen(*arguments, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([BIN / "vqagen", *map(str, arguments)], text=True, **pipes | options)


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=300)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_vqagen(*arguments, **options):
    return finish(start_vqagen(*arguments, **options))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def free_ports(count):
    """All are held until the last is chosen, or the system might offer one twice."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def free_port():
    return free_ports(1)[0]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class DaskCluster:
    def __init__(self, folder):
        self.folder, self.port, self.workers = folder, free_port(), []
        self.address = f"tcp://127.0.0.1:{self.port}"

    def _start(self, *arguments, environment=None):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"} | (environment or {})
        return subprocess.Popen(
            [BIN / "dask", *arguments, *local], cwd=self.folder, env=environment, stderr=subprocess.DEVNULL
        )

    def __enter__(self):
        self.scheduler = self._start("scheduler", f"--port={self.port}")
        wait_for(lambda: is_listening(self.port))
        self.client = Client(self.address, set_as_default=False)
        return self

    def add_workers(self, count=1, *options, environment=None):
        known = set(self.client.nthreads())
        arguments = ["worker", self.address, "--no-nanny", "--nthreads=1", "--memory-limit=0", *options]
        self.workers += [self._start(*arguments, environment=environment) for _ in range(count)]
        wait_for(lambda: len(set(self.client.nthreads()) - known) == count)
        return sorted(set(self.client.nthreads()) - known)

    def tasks_run_by(self, worker):
        """The names of the functions that a worker has run."""
        log = self.client.run(lambda dask_worker: list(dask_worker.state.log), workers=[worker])[worker]
        return {entry[0].partition("-")[0] for entry in log if entry[1] == "compute-task"}

    def __exit__(self, *_):
        if self.scheduler.poll() is None:
            self.client.close()
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()
