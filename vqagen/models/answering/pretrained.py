"""Loading a transformers model that answers questions, once for each device."""

import json
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError
from vqagen.models.adapters import Adapter, add_adapter
from vqagen.models.answering.blip import Blip
from vqagen.models.answering.chat_models import ChatModel
from vqagen.models.answering.interface import Generation, Model
from vqagen.models.answering.local import local_model, on_each_device
from vqagen.models.answering.transformers_base import Pretrained
from vqagen.models.answering.vilt import ViltClassifier
from vqagen.models.hub import ModelRef, load_model, load_processor

_KINDS: dict[str, type[Pretrained]] = {"vilt": ViltClassifier, "blip": Blip}


def model_type(ref: ModelRef) -> str:
    return json.loads(Path(ref.folder, "config.json").read_bytes()).get("model_type")


def load_pretrained(ref: ModelRef, device: str, dtype: str) -> Any:
    kind = model_type(ref)
    model = load_model(_KINDS.get(kind, ChatModel).auto_class, ref, device, dtype)
    if kind in _KINDS and not any("QuestionAnswering" in name for name in model.config.architectures or ()):
        raise InputError(f"{ref.name} was not trained to answer questions, and would answer at random.")
    return model


def pretrained_model(ref: ModelRef, generation: Generation, adapter: Adapter | None = None) -> Model:
    kind = _KINDS.get(model_type(ref), ChatModel)

    def load(device: str) -> Pretrained:
        model = load_pretrained(ref, device, "float32" if device == "cpu" else "auto")
        if adapter:
            add_adapter(model, adapter)
        processor = load_processor(adapter.own if adapter and adapter.has_processor else ref)
        return kind(model, processor, generation, device)

    copies, named = on_each_device(load), adapter.own if adapter else ref
    description = {"name": named.name, "revision": named.revision, "precision": copies[0].precision}
    return local_model(copies, description | copies[0].description)._replace(instruction=copies[0].instruction)
