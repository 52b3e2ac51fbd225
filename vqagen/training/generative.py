"""Opening the pretrained generative model that `--model` names, for training."""

from typing import Any

from vqagen.core.errors import InputError
from vqagen.core.paths import is_trained_model
from vqagen.models.adapters import is_adapter
from vqagen.models.answering.pretrained import load_pretrained, model_type
from vqagen.models.hub import find_model, load_processor
from vqagen.training.blip import BlipStudent
from vqagen.training.chat import ChatStudent
from vqagen.training.data import TrainingSet
from vqagen.training.settings import TrainSettings
from vqagen.training.student import Student


def generative_student(rows: TrainingSet, settings: TrainSettings, in_bf16: bool, stored: dict | None) -> Student[Any]:
    spec = settings.model
    if is_adapter(spec):
        raise InputError(
            f"{spec} is an adapter. To train it further, merge it into its model with peft, and give that."
        )
    if is_trained_model(spec):
        raise InputError(f"{spec} is a training run. Give it as --out to resume it, or as --init to start from it.")
    # A run goes on with the revision that it began with, though the Hub may have a newer one.
    base = find_model(spec, stored["base"]["revision"] if stored else None)
    kind = model_type(base)
    if kind in ("vilt", "lxmert"):
        raise InputError(f"{spec} writes no text. Train it with --model {kind} --init {spec}.")
    model = load_pretrained(base, "cpu", "bfloat16" if in_bf16 else "float32")
    student = BlipStudent if kind == "blip" else ChatStudent
    return student(model, load_processor(base), base, rows, settings)
