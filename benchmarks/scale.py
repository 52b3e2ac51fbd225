"""Builds of generated sources: growth with size, planning at VQA v2's size, and kills at random moments."""

import json
import random
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.generated import write_source
from benchmarks.measure import CORRUPTIONS_ONLY, build_command, run_measured, tiny_pictures
from vqagen.sources.vqa_v2 import OFFICIAL


def tenfold(data: str) -> None:
    per_photo = []
    for photos in (2_600, 26_000):
        with TemporaryDirectory() as name:
            source, out = Path(name, "source"), Path(name, "out")
            write_source(source, {"train": (photos, 5 * photos)}, tiny_pictures(data))
            usage = run_measured(build_command(source, out, *CORRUPTIONS_ONLY, "--workers=2"), out)
        per_photo.append(usage.seconds / photos)
        print(f"{photos:,} photos of 64x48: {usage}", flush=True)
    print(f"Time a photo at ten times the size: {per_photo[1] / per_photo[0]:.2f}x")


def planning(data: str) -> None:
    with TemporaryDirectory() as name:
        source, out = Path(name, "source"), Path(name, "out")
        write_source(
            source, {split: (size.photos, size.questions) for split, size in OFFICIAL.items()}, tiny_pictures(data)
        )
        flags = ["--split=train,val,test", "--recipe=small", "--image-shifts=corruption"]
        print(f"Planning all of VQA v2: {run_measured(build_command(source, out, *flags, '--dry-run'))}", flush=True)
        command = build_command(source, out, *flags, "--question-shifts=none", "--set=cluster.check_free_disk=false")
        started, driver = time.monotonic(), subprocess.Popen(command, stderr=subprocess.DEVNULL)
        while not any(out.glob("data/*")) and driver.poll() is None:
            time.sleep(0.2)
        driver.kill()
        print(f"From the command to its first shard: {time.monotonic() - started:.1f} s", flush=True)
        print(f"Finding what is left on resume: {run_measured([*command, '--dry-run'])}")


def random_kills(data: str) -> None:
    """Each round starts a build, kills it at a random moment of an unbroken one's length, and resumes it."""
    rng, same, redone, caught = random.Random(0), 0, 0, []

    def checksums(out: Path) -> dict[str, str]:
        return {
            name: shard["sha256"] for name, shard in json.loads((out / "manifest.json").read_text())["shards"].items()
        }

    def times(out: Path) -> set[tuple[Path, int]]:
        return {(shard, shard.stat().st_mtime_ns) for shard in out.glob("data/*.parquet")}

    with TemporaryDirectory() as name:
        source, flags = Path(name, "source"), [*CORRUPTIONS_ONLY, "--workers=2", "--shard-images=4"]
        write_source(source, {"train": (160, 480)}, tiny_pictures(data, (256, 192)))
        seconds = run_measured(build_command(source, Path(name, "unbroken"), *flags)).seconds
        for number in range(20):
            command = build_command(source, out := Path(name, str(number)), *flags)
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(command, capture_output=True, timeout=rng.uniform(0.1, 1) * seconds)
            finished = times(out)
            caught.append(len(finished))
            run_measured(command)
            same += checksums(out) == checksums(Path(name, "unbroken"))
            redone += len(finished - times(out))
    print(f"20 kills, with {sorted(caught)} of 40 shards written: {same} ended byte for byte the same, {redone} redone")
