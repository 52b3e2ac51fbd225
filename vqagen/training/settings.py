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


class TrainSettings(Settings):
    model: str = "relnet"
    method: Literal["standard", "gaussian", "pgd", "mango"] = "standard"
    steps: Count = 1000
    seed: int = Field(default=0, ge=0)
    init: str | None = None

    batch_size: Count = 32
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
    backbone: str | None = None
    features: str | None = None

    noise: Literal["both", "image", "text"] = "both"
    sigma: Positive = 0.5
    gaussian_share: Share = 0.5
    epsilon: float = Field(default=1.0, ge=0)
    beta: float = Field(default=1.0, ge=0)
    kl: bool = True
    pgd_steps: Count = 3
    pgd_step_size: Positive = 0.5
    generator_every: Count = 20
    generator_learning_rate: Positive = 1e-5
    retrain_every: int = Field(default=400, ge=0)
    retrain_steps: Count = 20
    retrain_learning_rate: Positive = 1e-4
    image_mask: Share = 0.15
    text_mask: Share = 0.15

    @property
    def peak_learning_rate(self) -> float:
        return self.learning_rate or (8e-5 if self.init else 2e-3)

    @property
    def noisy_sides(self) -> tuple[str, ...]:
        return ("image", "text") if self.noise == "both" else (self.noise,)


def train_settings(values: Mapping[str, Any]) -> TrainSettings:
    for key in values.keys() - TrainSettings.model_fields.keys():
        raise unknown("setting", key, TrainSettings.model_fields)
    try:
        settings = TrainSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"Bad setting: {describe(error)}.") from None
    if settings.model not in MODELS and not names_python_object(settings.model):
        raise unknown("model", settings.model, [*MODELS, "FILE.py:CLASS"])
    if settings.model != "lxmert" and (settings.backbone or settings.features):
        raise InputError("backbone and features are settings of --model lxmert.")
    if settings.backbone and settings.features:
        raise InputError("Give lxmert either a backbone or features, not both.")
    return settings.model_copy(update={"features": settings.features and str(Path(settings.features).absolute())})
