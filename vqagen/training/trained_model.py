"""A folder from `vqagen train`, as a model for `predict`."""

from functools import partial
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.hashing import file_digest
from vqagen.core.metrics.replies import Answer
from vqagen.core.user_code import code_digests
from vqagen.models.answering.interface import Model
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


def trained_model(folder: Path, own_class: str | None = None, features: str | None = None) -> Model:
    """A folder never decides which code is run, so a user's own class must be named again."""
    description, state = checkpoint.read_description(folder), checkpoint.read_state(folder)
    plan = description["architecture"]
    if plan["model"] not in MODELS:
        if not own_class:
            raise InputError(f"{folder} holds a model of your own. Name its class: --model-class {plan['model']}")
        plan["model"] = own_class
    if state.step < description["settings"]["steps"]:
        raise InputError(
            f"{folder} has {state.step} of its {description['settings']['steps']} steps. Run its training again."
        )
    plan["features"] = plan["features"] and (features or plan["features"])
    copies = on_each_device(partial(_Copy, description, state.part("model"), str(folder)))
    about = {"name": folder.name, "revision": file_digest(folder / checkpoint.STATE), "kind": "trained"}
    return local_model(copies, about, outside_digests(plan["model"], plan["features"]))


def outside_digests(model: str, features: str | None) -> dict[str, str]:
    """Of what decides a model's answers, and is not in its folder."""
    digests = {} if model in MODELS else code_digests(model)
    if features and Path(features).is_file():
        digests["the file of region features"] = file_digest(Path(features))
    return digests
