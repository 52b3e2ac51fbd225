"""A training run's folder: its description, and one file with all that it needs to go on."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from vqagen.core.errors import InputError, first_line
from vqagen.core.paths import MODEL_DESCRIPTION
from vqagen.core.storage import Folder

FORMAT_VERSION = 2
DESCRIPTION, STATE, METRICS = MODEL_DESCRIPTION, "checkpoint.safetensors", "metrics.jsonl"
Tensors = dict[str, Tensor]


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(f"{prefix}."): t for name, t in tensors.items() if name.startswith(f"{prefix}.")}


class State(NamedTuple):
    step: int
    tensors: Tensors

    def part(self, prefix: str) -> Tensors:
        return under(prefix, self.tensors)


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> Tensors:
    states = optimizer.state_dict()["state"].items()
    return {f"{number}.{name}": tensor for number, state in states for name, tensor in state.items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    states: dict[int, Tensors] = {}
    for key, tensor in tensors.items():
        number, _, name = key.partition(".")
        states.setdefault(int(number), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})


def read_description(folder: Path) -> dict[str, Any]:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
    except ValueError as error:
        raise InputError(f"{folder / DESCRIPTION} is not valid JSON: {error}.") from error
    if description["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {description['format_version']}. Upgrade vqagen to open it.")
    return description


def read_state(folder: Path) -> State:
    try:
        with safe_open(folder / STATE, "pt") as file:
            names = file.keys()
            return State(int(file.metadata()["step"]), {name: file.get_tensor(name) for name in names})
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot read {folder / STATE} ({first_line(error)}). Train the model again.") from error


def write_state(folder: Path, state: State) -> None:
    tensors = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in state.tensors.items()}
    with Folder(folder).staged(STATE) as path:
        save_file(tensors, path, {"step": str(state.step)})
        path.chmod((folder / DESCRIPTION).stat().st_mode)
