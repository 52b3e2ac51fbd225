"""What a run finds in `--out`: nothing, itself to resume, or another run. And the log that it keeps there."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.paths import ADAPTER_CONFIG, ADAPTER_WEIGHTS, is_trained_model
from vqagen.core.same_run import changed_contents, changed_settings, refuse_to_resume
from vqagen.core.storage import Folder, json_lines
from vqagen.training import checkpoint
from vqagen.training.settings import TrainSettings

# These change how a run is carried out, and not its result.
_MAY_CHANGE = ("checkpoint_every", "gradient_checkpointing")


def is_version_1(folder: Path) -> bool:
    """A run with no checkpoint has nothing to keep, and starts again as a new one."""
    has_begun = is_trained_model(folder) and (folder / checkpoint.STATE).exists()
    return has_begun and checkpoint.read_description(folder)["format_version"] == 1


def stored_description(out: Path, request: dict[str, Any], overwrite: bool) -> dict[str, Any] | None:
    """None if the run is to start from its beginning."""
    if not is_trained_model(out):
        if out.is_file() or (out.exists() and any(entry.name != ".work" for entry in out.iterdir())):
            raise InputError(f"{out} is not empty, and is not a training run. Give --out a new or empty folder.")
        return None
    if not overwrite and (out / ADAPTER_WEIGHTS).exists() and not (out / checkpoint.STATE).exists():
        raise InputError(f"{out} holds a finished adapter. Choose another --out, or add --overwrite to replace it.")
    # A run that stopped before its first checkpoint, as when its batch did not fit, may be given other settings.
    if overwrite or not (out / checkpoint.STATE).exists():
        return None
    stored = checkpoint.read_description(out)
    # Reading the old settings as new ones gives any setting added since then its default.
    settings = TrainSettings.model_validate(stored["settings"])
    old = (settings.with_version_1_defaults() if stored["format_version"] == 1 else settings).model_dump()
    new = {name: value for name, value in request["settings"].items() if name not in _MAY_CHANGE}
    # The first release recorded no digests, and a folder that a run began from may have been deleted since.
    digests = {name: value for name, value in stored.get("digests", {}).items() if name in request["digests"]}
    changes = [
        *changed_settings(old | stored["data"], new | request["data"]),
        *changed_contents(digests, request["digests"]),
    ]
    refuse_to_resume(f"{out} holds another run", changes)
    return stored


def prepare_folder(out: Path, description: dict[str, Any], done: int) -> None:
    folder, metrics = Folder(out), out / checkpoint.METRICS
    if not done:
        for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, checkpoint.STATE):
            folder.remove(name)
        folder.write_json(checkpoint.DESCRIPTION, description)
    whole_lines = metrics.read_bytes().split(b"\n")[:-1] if metrics.exists() else []
    folder.write(checkpoint.METRICS, json_lines(line for line in map(json.loads, whole_lines) if line["step"] <= done))


def log_metrics(out: Path, step: int, recent: list[dict[str, float]], rate: float, seconds: float) -> None:
    """Each figure is a mean over the recent steps that have it."""
    figures = {name: fmean(each[name] for each in recent if name in each) for name in recent[-1]}
    line = {"step": step, **figures, "learning_rate": rate, "seconds_per_step": seconds / len(recent)}
    with (out / checkpoint.METRICS).open("ab") as file:
        file.write(json_lines([line]))
