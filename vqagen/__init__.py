"""Benchmarks of joint image and question shifts for visual question answering.

The names in `__all__` are the public interface; every submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vqagen.core.errors import BuildStopped, InputError

if TYPE_CHECKING:
    from vqagen.core.metrics.accuracy import vqa_accuracy
    from vqagen.dataset.loader import load
    from vqagen.shifts.corruption import corrupt
    from vqagen.shifts.on_the_fly import ImageShift
    from vqagen.stages.build import build

__version__ = "0.1.0"
__all__ = ["BuildStopped", "ImageShift", "InputError", "build", "corrupt", "load", "vqa_accuracy"]

# Imported on first use, so that `vqagen --help` is quick and corruption workers never load torch.
_HOMES = {
    "ImageShift": "vqagen.shifts.on_the_fly",
    "build": "vqagen.stages.build",
    "corrupt": "vqagen.shifts.corruption",
    "load": "vqagen.dataset.loader",
    "vqa_accuracy": "vqagen.core.metrics.accuracy",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vqagen' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
