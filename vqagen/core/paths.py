"""Where shipped files and downloads are."""

import os
from importlib.resources import files
from pathlib import Path

MODEL_DESCRIPTION = "vqagen-model.json"
ADAPTER_CONFIG, ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"


def shipped(package: str, name: str) -> Path:
    return Path(str(files(f"vqagen.{package}"))) / name


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "vqagen"
    return Path(os.environ.get("VQAGEN_CACHE") or default).expanduser()


def is_trained_model(spec: str | Path) -> bool:
    return Path(spec, MODEL_DESCRIPTION).is_file()
