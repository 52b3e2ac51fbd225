"""Loading a transformers model that answers questions, once for each device."""

import json
from pathlib import Path

from vqagen.core.errors import InputError
from vqagen.models.answering.blip import Blip
from vqagen.models.answering.chat_models import ChatModel
from vqagen.models.answering.interface import Generation, Model
from vqagen.models.answering.local import local_model, on_each_device
from vqagen.models.answering.transformers_base import Pretrained
from vqagen.models.answering.vilt import ViltClassifier
from vqagen.models.hub import ModelRef, load_model, load_processor

_KINDS: dict[str, type[Pretrained]] = {"vilt": ViltClassifier, "blip": Blip}


def pretrained_model(ref: ModelRef, generation: Generation) -> Model:
    model_type = json.loads(Path(ref.folder, "config.json").read_bytes()).get("model_type")
    kind = _KINDS.get(model_type, ChatModel)

    def load(device: str) -> Pretrained:
        model = load_model(kind.auto_class, ref, device, "float32" if device == "cpu" else "auto")
        if model_type in _KINDS and not any("QuestionAnswering" in name for name in model.config.architectures or ()):
            raise InputError(f"{ref.name} was not trained to answer questions, and would answer at random.")
        return kind(model, load_processor(ref), generation, device)

    copies = on_each_device(load)
    description = {"name": ref.name, "revision": ref.revision, "precision": copies[0].precision}
    return local_model(copies, description | copies[0].description)._replace(instruction=copies[0].instruction)
