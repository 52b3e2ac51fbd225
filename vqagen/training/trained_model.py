"""A folder from `vqagen train`, as a model for `predict`."""

from functools import partial
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.hashing import file_digest
from vqagen.core.metrics.replies import Answer
from vqagen.core.paths import ADAPTER_CONFIG
from vqagen.core.user_code import code_digests, names_python_object
from vqagen.models.adapters import find_adapter, is_adapter
from vqagen.models.answering.interface import Generation, Model
from vqagen.models.answering.local import Answerer, local_model, on_each_device
from vqagen.models.devices import move_model
from vqagen.training import checkpoint
from vqagen.training.checkpoint import Tensors
from vqagen.training.learner import PreparedRows, described_learner
from vqagen.training.settings import MODELS


class _Copy(Answerer):
    def __init__(self, description: dict[str, Any], weights: Tensors, name: str, device: str) -> None:
        self.device = device
        self._learner = described_learner(description)
        self._learner.network.load_state_dict(weights)
        move_model(self._learner.network, name, device)

    def prepare(self, files: list[bytes], questions: list[str]) -> PreparedRows:
        return self._learner.prepare(files, questions)

    def run(self, prepared: PreparedRows) -> list[Answer]:
        return list(map(Answer, self._learner.answer(prepared)))


def trained_model(
    folder: Path, generation: Generation, own_class: str | None = None, features: str | None = None
) -> Model:
    """A folder never decides which code is run, so a user's own class must be named again."""
    description = checkpoint.read_description(folder)
    if "base" in description:
        return _adapted_model(folder, description, generation)
    state = _finished_state(folder, description)
    plan = description["architecture"]
    if plan["model"] not in MODELS:
        if not own_class:
            raise InputError(f"{folder} holds a model of your own. Name its class: --model-class {plan['model']}")
        plan["model"] = own_class
    plan["features"] = plan["features"] and (features or plan["features"])
    copies = on_each_device(partial(_Copy, description, state.part("model"), str(folder)))
    about = {"name": folder.name, "revision": file_digest(folder / checkpoint.STATE), "kind": "trained"}
    return local_model(copies, about, outside_digests(plan["model"], plan["features"]))


def _finished_state(folder: Path, description: dict[str, Any]) -> checkpoint.State:
    state, steps = checkpoint.read_state(folder), description["settings"]["steps"]
    if state.step < steps:
        raise InputError(f"{folder} has {state.step} of its {steps} steps. Run its training again.")
    return state


def _adapted_model(folder: Path, description: dict[str, Any], generation: Generation) -> Model:
    from vqagen.models.answering.pretrained import pretrained_model

    if not is_adapter(folder):
        _finished_state(folder, description)
        raise InputError(f"{folder} has no {ADAPTER_CONFIG}. Run its training again, which writes it.")
    adapter = find_adapter(folder)
    if adapter.base.revision != description["base"]["revision"]:
        raise InputError(f"{adapter.base.name} is not as it was when {folder} was trained on it.")
    return pretrained_model(adapter.base, generation, adapter)


def outside_digests(model: str, features: str | None) -> dict[str, str]:
    """Of what decides a model's answers, and is not in its folder."""
    digests = code_digests(model) if names_python_object(model) else {}
    if features and Path(features).is_file():
        digests["the file of region features"] = file_digest(Path(features))
    return digests
