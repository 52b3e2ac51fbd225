"""LoRA adapters in the format of `peft`: finding their base model, and putting them on it."""

import json
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from vqagen.core.errors import InputError, first_line
from vqagen.core.extras import needs_extra
from vqagen.core.hashing import digest, file_digest
from vqagen.core.paths import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from vqagen.models.hub import ModelRef, find_model


class Adapter(NamedTuple):
    own: ModelRef
    base: ModelRef
    config: dict[str, Any]

    @property
    def has_processor(self) -> bool:
        """If so, it was trained with that one, which may differ from its base's."""
        return any(Path(self.own.folder).glob("*processor_config.json"))


def is_adapter(spec: str | Path) -> bool:
    return Path(spec, ADAPTER_CONFIG).is_file()


def find_adapter(folder: Path) -> Adapter:
    needs_extra("train", "peft")
    config_path, weights = folder / ADAPTER_CONFIG, folder / ADAPTER_WEIGHTS
    try:
        config = json.loads(config_path.read_bytes())
    except ValueError as error:
        raise InputError(f"{config_path} is not valid JSON: {error}.") from error
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise InputError(f"{config_path} does not describe a LoRA adapter. Merge it into its model, and give that.")
    if not weights.is_file():
        raise InputError(f"{folder} has no {ADAPTER_WEIGHTS}.")
    name = config.get("base_model_name_or_path")
    if not name or not isinstance(name, str):
        raise InputError(f"{config_path} names no model. Put its name or folder in base_model_name_or_path.")
    try:
        base = find_model(name, config.get("revision"))
    except InputError as error:
        raise InputError(f"{error} If the model has moved, change base_model_name_or_path in {config_path}.") from error
    # Where the base is kept decides no answer.
    config.pop("base_model_name_or_path")
    revision = f"sha256:{digest(config, file_digest(weights), base.revision)}"
    return Adapter(ModelRef(str(folder), revision, str(folder)), base, config)


def add_adapter(model: Any, adapter: Adapter) -> None:
    """It is not merged into the weights, where half precision would round much of it away."""
    import peft
    from safetensors import safe_open

    folder = adapter.own.folder
    try:
        with warnings.catch_warnings(action="ignore"):
            config = peft.PeftConfig.from_peft_type(**adapter.config)
            adapted = peft.PeftModel.from_pretrained(model, folder, config=config, torch_device="cpu")
        with safe_open(Path(folder, ADAPTER_WEIGHTS), "pt") as file:
            stored = set(file.keys())
    except Exception as error:
        raise InputError(f"Cannot put the adapter {folder} on {adapter.base.name}: {first_line(error)}") from error
    # peft leaves a layer as it was if the file has it under another name.
    expected = set(peft.get_peft_model_state_dict(adapted, save_embedding_layers=False))
    unplaced = {name for name in stored - expected if ".lora_" in name}
    if odd := sorted(unplaced | (expected - stored)):
        raise InputError(f"The adapter {folder} does not fit the layers of {adapter.base.name}, such as {odd[0]}.")
    model.eval()
