"""Which GPUs can really be used. PyTorch counts cards that its build or their driver cannot run on."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from vqagen.core.errors import InputError, first_line

_ADVICE = "Update the driver, or install a PyTorch that is built for this card; see docs/clusters.md."
log = logging.getLogger("vqagen")


class GPUIsFull(InputError):
    """A model does not fit in what is free."""


def _cuda_problem(device: str = "cuda") -> str | None:
    import torch

    try:
        ones = torch.ones(8, 8, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # A PyTorch without CUDA asserts.
        return first_line(error)
    return None


@cache
def best_device() -> str:
    import torch

    if not torch.cuda.device_count():
        return "cpu"
    if problem := _cuda_problem():
        log.warning("PyTorch cannot use the GPU (%s), so models run on the CPU. %s", problem, _ADVICE)
        return "cpu"
    return "cuda"


def usable_devices() -> list[str]:
    """Every GPU that works, for one process to use. Without any, the CPU."""
    import torch

    if torch.cuda.device_count() < 2:
        return [best_device()]
    problems = {f"cuda:{index}": _cuda_problem(f"cuda:{index}") for index in range(torch.cuda.device_count())}
    return _without_problems(problems) or ["cpu"]


def _without_problems(problems: dict[str, str | None]) -> list[str]:
    for gpu, problem in problems.items():
        if problem:
            log.warning("Leaving out GPU %s, which PyTorch cannot use (%s). %s", gpu, problem, _ADVICE)
    return [gpu for gpu, problem in problems.items() if not problem]


def _problem_of(gpu: str) -> str | None:
    """Tried in a process of its own, which takes its share of the card's memory with it when it ends."""
    command = [sys.executable, "-P", "-m", __name__]
    trial = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu}, capture_output=True, text=True)
    return (trial.stdout.strip() or f"exit status {trial.returncode}") if trial.returncode else None


def visible_gpus() -> list[str]:
    """Those on which a sum succeeds, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    count, chosen = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = chosen.split(",")[:count] if chosen else [str(index) for index in range(count)]
    with ThreadPoolExecutor() as pool:
        return _without_problems(dict(zip(gpus, pool.map(_problem_of, gpus), strict=True)))


def device_name(device: str) -> str:
    import torch

    return device if device == "cpu" else f"{device} ({torch.cuda.get_device_name(device)})"


def text_model_dtype(device: str) -> str:
    """Never float16, whose narrow range gives Marian and T5 NaNs. bfloat16 has the range of float32."""
    import torch

    has_bfloat16 = device != "cpu" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bfloat16" if has_bfloat16 else "float32"


def move_model(model: Any, name: str, device: Any, dtype: Any = None) -> Any:
    import torch

    try:
        return model.to(device, dtype)
    except torch.OutOfMemoryError as error:
        raise GPUIsFull(
            f"The GPU has too little free memory to load {name}. Stop what else uses it, choose a smaller model, or "
            "name another GPU in CUDA_VISIBLE_DEVICES (empty for the CPU)."
        ) from error


if __name__ == "__main__":
    if found := _cuda_problem():
        print(found)
        sys.exit(1)
