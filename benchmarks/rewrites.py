"""The CPU time of all a question's rewrites in a `small` build, beside the first release's."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

import vqagen
from benchmarks.measure import build_command, print_ratio
from benchmarks.release import RELEASE, ROOT, checked_out
from vqagen.core.settings import DEFAULT_CHAT_MODEL

_PHOTOS = 48


def _seconds_a_question(checkout: Path, data: str, *flags: str) -> float:
    """Of the driver and its worker, with retries, the guard and the loading of models."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        only_text = ["--recipe=small", "--split=val", f"--limit={_PHOTOS}", "--image-shifts=none", "--workers=1"]
        command = build_command(Path(data).resolve(), out, *only_text, "--yes", *flags)
        environment = os.environ | {"PYTHONPATH": str(checkout), "CUDA_VISIBLE_DEVICES": ""}
        driver = psutil.Popen(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL)
        seconds: dict[int, float] = {}
        while driver.poll() is None:
            with suppress(psutil.Error):
                for process in [driver, *driver.children(recursive=True)]:
                    used = process.cpu_times()
                    seconds[process.pid] = used.user + used.system
                driver.wait(0.2)
        questions = {sample["source_question"] for sample in vqagen.load(out, view="clean")}
    return sum(seconds.values()) / len(questions)


def beside_release(data: str) -> None:
    with checked_out(RELEASE) as release, ThreadPoolExecutor() as pool:
        peer = pool.submit(_seconds_a_question, release, data, f"--set=personas.model={DEFAULT_CHAT_MODEL}")
        ours = pool.submit(_seconds_a_question, ROOT, data)
        print_ratio("A question's 19 rewrites", ours.result(), RELEASE, peer.result())
