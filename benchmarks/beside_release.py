"""A whole `small` build, and BLIP's predictions on it, beside the first release's. The two run side by side."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import VQAGEN, Work, build_command, print_ratio, work_after
from benchmarks.release import RELEASE, ROOT, checked_out

_PREDICTED_QUESTIONS = 5


def _on_cpu(checkout: Path, first_file: Path, command: list[str | Path]) -> Work:
    environment = {"PYTHONPATH": str(checkout), "CUDA_VISIBLE_DEVICES": ""}
    return work_after(first_file, command, environment, cwd=checkout, stderr=subprocess.DEVNULL)


def _build(data: str, checkout: Path, out: Path) -> Work:
    command = build_command(Path(data).resolve(), out, "--recipe=small", "--split=val", "--workers=1")
    return _on_cpu(checkout, out / "manifest.json", command)


def _predict(dataset: Path, checkout: Path, file: Path) -> Work:
    flags = ["--model=Salesforce/blip-vqa-base", f"--sample={_PREDICTED_QUESTIONS}", f"--out={file}"]
    return _on_cpu(checkout, file.with_name(f"{file.name}.meta.json"), [*VQAGEN, "predict", dataset, *flags])


def _answers(file: Path) -> dict[tuple[str, str], str]:
    return {(line["view"], line["id"]): line["answer"] for line in map(json.loads, file.read_text().splitlines())}


def build_and_predict(data: str) -> None:
    with checked_out(RELEASE) as release, TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        checkouts, outs = [ROOT, release], [Path(name, "ours"), Path(name, "peer")]
        ours, peer = pool.map(partial(_build, data), checkouts, outs)
        print_ratio("A small build of val", ours.cpu, RELEASE, peer.cpu)
        # Both answer the release's dataset, since it cannot open ours.
        files = [out.with_suffix(".jsonl") for out in outs]
        ours, peer = pool.map(partial(_predict, outs[1]), checkouts, files)
        our_answers, peer_answers = map(_answers, files)
        same = len(our_answers.items() & peer_answers.items())
        print_ratio(f"BLIP on four views, {same} of {len(peer_answers)} answers the same", ours.cpu, RELEASE, peer.cpu)
