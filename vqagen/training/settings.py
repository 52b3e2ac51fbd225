"""What decides a training run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from vqagen.core.errors import InputError, unknown
from vqagen.core.settings import Count, Settings, describe
from vqagen.core.user_code import names_python_object

MODELS = ("relnet", "mac", "vilt", "lxmert")
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]

_ONLY_FOR_CLASSIFIERS = ("init", "image_size", "width", "layers", "max_tokens", "max_answers", "word_dropout")
_ONLY_FOR_GENERATIVE_MODELS = ("lora_rank", "lora_alpha")
_GENERATIVE_BATCH = 8

VERSION_1_DEFAULTS = {
    "word_dropout": 0.0,
    "mask_token": "[MASK]",
    "epsilon": 1.0,
    "epsilon_unit": "absolute",
    "sigma": 0.5,
    "generator_gain": 1.0,
    "train_first_generators": False,
    "generator_every": 20,
    "generator_learning_rate": 1e-5,
}
"""A run that was begun in format version 1 goes on with these, wherever its command chose nothing else."""


class TrainSettings(Settings):
    model: str = "relnet"
    method: Literal["standard", "gaussian", "pgd", "mango"] = "standard"
    steps: Count = 1000
    seed: int = Field(default=0, ge=0)
    init: str | None = None

    batch_size: Count = 32
    accumulation: Count = 1
    gradient_checkpointing: bool = False
    learning_rate: Positive | None = None
    warmup: Share = 0.1
    weight_decay: float = Field(default=0.01, ge=0)
    precision: Literal["auto", "bf16", "no"] = "auto"
    checkpoint_every: Count = 200
    block_mb: Count = 1500

    image_size: Annotated[int, Field(ge=32, le=1024, multiple_of=32)] | None = None
    width: int = Field(default=64, ge=8, multiple_of=8)
    layers: Count = 2
    max_tokens: int = Field(default=48, ge=4, le=512)
    max_answers: Count = 3129
    word_dropout: Share = 0.02
    backbone: str | None = None
    features: str | None = None

    lora_rank: Count = 16
    lora_alpha: Count = 32

    noise: Literal["both", "image", "text"] = "both"
    epsilon: float = Field(default=0.1, ge=0)
    epsilon_unit: Literal["embedding", "absolute"] = "embedding"
    sigma: Positive | None = None
    gaussian_share: Share = 0.5
    beta: float = Field(default=1.0, ge=0)
    kl: bool = True
    pgd_steps: Count = 3
    pgd_step_size: Positive = 0.5
    pgd_masking: bool = False
    generator_layers: int = Field(default=3, ge=1, le=8)
    generator_gain: Positive = 0.01
    train_first_generators: bool = True
    generator_every: Count = 1
    generator_learning_rate: Positive = 1e-3
    retrain_every: int = Field(default=400, ge=0)
    retrain_steps: Count = 20
    retrain_learning_rate: Positive = 1e-4
    image_mask: Share = 0.15
    text_mask: Share = 0.15
    mask_token: str | None = None

    @property
    def is_generative(self) -> bool:
        """Then `model` is a pretrained model's name or folder."""
        return self.model not in MODELS and not names_python_object(self.model)

    @property
    def starts_trained(self) -> bool:
        return self.is_generative or bool(self.init)

    @property
    def peak_learning_rate(self) -> float:
        return self.learning_rate or (2e-4 if self.is_generative else 8e-5 if self.init else 2e-3)

    @property
    def noisy_sides(self) -> tuple[str, ...]:
        return ("image", "text") if self.noise == "both" else (self.noise,)

    def with_version_1_defaults(self) -> "TrainSettings":
        return TrainSettings.model_validate(VERSION_1_DEFAULTS | self.model_dump(exclude_unset=True))


def train_settings(values: Mapping[str, Any]) -> TrainSettings:
    for key in values.keys() - TrainSettings.model_fields.keys():
        raise unknown("setting", key, TrainSettings.model_fields)
    try:
        settings = TrainSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"Bad setting: {describe(error)}.") from None
    _check_model(settings, [key for key, value in values.items() if value is not None])
    settled: dict[str, Any] = {"features": settings.features and str(Path(settings.features).absolute())}
    if settings.is_generative and "batch_size" not in values:
        settled["batch_size"] = _GENERATIVE_BATCH
    return settings.model_copy(update=settled)


def _check_model(settings: TrainSettings, chosen: list[str]) -> None:
    model = settings.model
    if settings.is_generative and "/" not in model and not Path(model).is_dir():
        raise unknown("model", model, [*MODELS, "FILE.py:CLASS", "HUB_NAME_OR_FOLDER"])
    if model != "lxmert" and (settings.backbone or settings.features):
        raise InputError("backbone and features are settings of --model lxmert.")
    if settings.backbone and settings.features:
        raise InputError("Give lxmert either a backbone or features, not both.")
    if settings.gradient_checkpointing and model != "vilt" and not settings.is_generative:
        raise InputError("gradient_checkpointing is a setting of vilt and of generative models.")
    for key in chosen:
        if settings.is_generative and key in _ONLY_FOR_CLASSIFIERS:
            raise InputError(f"{key} does not apply to {model}, which brings its own weights, sizes and words.")
        if not settings.is_generative and key in _ONLY_FOR_GENERATIVE_MODELS:
            raise InputError(f"{key} is a setting of generative models. All the weights of {model} are trained.")
