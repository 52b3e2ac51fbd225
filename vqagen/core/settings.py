"""Every setting of a build, with its type and default. docs/settings.md describes them."""

import re
from numbers import Integral
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from vqagen.core.metrics.keys import Metric
from vqagen.core.shift_words import shift_name
from vqagen.core.toml_files import flatten

DEFAULT_LLM = "gpt-6-luna"
EMBEDDED = "embedded"
DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
_MOST_PIVOTS = 4


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, Integral) else value


def _endpoint(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("give a URL such as http://localhost:8080/v1")
    if "@" in parts.netloc or parts.query:
        raise ValueError("the URL is recorded in the manifest, so put credentials in OPENAI_API_KEY instead")
    return url.rstrip("/")


def _pivots(value: Any) -> str:
    codes = as_list(value)
    if not (isinstance(codes, list | tuple) and codes and all(re.fullmatch(r"[A-Za-z][\w+-]*", str(c)) for c in codes)):
        raise ValueError("give a language code such as fr, or several such as fr,de")
    if len(set(codes)) < len(codes) or "en" in codes or len(codes) > _MOST_PIVOTS:
        raise ValueError(f"give at most {_MOST_PIVOTS} languages, each once, and not en")
    return ",".join(codes)


Names = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Unsettable = BeforeValidator(lambda value: None if value in ("none", "null", "") else value)
Count = Annotated[int, Field(ge=1)]
Severities = Annotated[
    tuple[Annotated[int, Field(ge=1, le=5)], ...],
    BeforeValidator(as_list),
    Field(min_length=1),
    AfterValidator(lambda levels: tuple(sorted(set(levels)))),
]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ColumnSettings(Settings):
    image: str | None = None
    question: str | None = None
    answer: str | None = None
    answers: str | None = None
    question_id: str | None = None
    image_id: str | None = None
    split: str | None = None
    answer_type: str | None = None
    question_type: str | None = None
    choices: str | None = None
    context: str | None = None


class SourceSettings(Settings):
    images: str | None = None
    annotations: str | None = None
    instances: str | None = None
    labelled: bool = True
    config: str | None = None
    encoding: str | None = None
    answer_separator: str | None = Field(default=None, min_length=1)
    columns: ColumnSettings = ColumnSettings()
    answer_as: Literal["letter", "index", "index_from_1", "text"] | None = None
    metric: Metric | None = None
    content: Literal["photos", "documents"] | None = None
    preset: str | None = None


class CorruptionSettings(Settings):
    engine: Literal["fast", "reference"] = "fast"


class StyleSettings(Settings):
    weights: str = "published"
    alpha: float = Field(default=1.0, gt=0, le=1)
    keep_colors: bool = True
    max_side: int = Field(default=1024, ge=64)
    images: dict[str, str] = {}


class TranslationSettings(Settings):
    pivot: Annotated[str, BeforeValidator(_pivots)] = "fr"
    forward_model: str = "Helsinki-NLP/opus-mt-en-{pivot}"
    backward_model: str = "Helsinki-NLP/opus-mt-{pivot}-en"
    beams: int = Field(default=4, ge=2, le=16)
    engine: Literal["auto", "ctranslate2", "transformers"] = "auto"
    int8: bool = True
    certainty: float = Field(default=0.99, ge=0, lt=1)

    @property
    def pivots(self) -> list[str]:
        return self.pivot.split(",")


class PersonaSettings(Settings):
    backend: Literal["openai", "local"] = "openai"
    model: str = EMBEDDED
    temperature: float = Field(default=0.7, gt=0, le=2)
    certainty: float = Field(default=0.98, ge=0, lt=1)
    file: Annotated[str | None, Unsettable] = None


class LLMSettings(Settings):
    url: Annotated[Annotated[str, AfterValidator(_endpoint)] | None, Unsettable] = None
    model: str = DEFAULT_LLM
    api_key_env: str = Field(default="OPENAI_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    temperature: Annotated[Annotated[float, Field(ge=0, le=2)] | None, Unsettable] = 0.7
    reasoning_effort: str = "none"
    max_tokens: Count = 2048
    max_tokens_name: Literal["max_completion_tokens", "max_tokens"] = "max_completion_tokens"
    personas_per_request: Count = 15
    concurrency: Count = 8
    requests_per_minute: Annotated[Count | None, Unsettable] = None
    tokens_per_minute: Annotated[Count | None, Unsettable] = None
    timeout: float = Field(default=120, gt=0)
    retries: int = Field(default=6, ge=0)
    token_budget: Annotated[Count | None, Unsettable] = None
    input_price: Annotated[Annotated[float, Field(ge=0)] | None, Unsettable] = None
    output_price: Annotated[Annotated[float, Field(ge=0)] | None, Unsettable] = None
    batch: bool = False
    batch_queue_tokens: Count = 2_000_000
    batch_poll_seconds: float = Field(default=60, gt=0)


class RewriteSettings(Settings):
    attempts: int = Field(default=3, ge=1, le=10)
    batch_texts: Count = 128


class GuardSettings(Settings):
    enabled: bool = True
    threshold: float = Field(default=0.6, ge=0, le=1)
    judge: bool = False
    skip: Annotated[Names, AfterValidator(lambda names: tuple(sorted(set(map(shift_name, names)))))] = ()


class LabelSettings(Settings):
    agreement: float = Field(default=1, gt=0.5, le=1)


class RiskSettings(Settings):
    action: Literal["flag", "drop"] = "flag"
    file: Annotated[str | None, Unsettable] = None


class OutputSettings(Settings):
    image_format: Literal["jpeg", "png"] = "jpeg"
    jpeg_quality: int = Field(default=95, ge=1, le=100)
    shard_images: Count = 100


class AnalysisSettings(Settings):
    image_model: Annotated[str | None, Unsettable] = "microsoft/resnet-101"
    text_model: Annotated[str | None, Unsettable] = "google-bert/bert-base-uncased"
    inception: Annotated[str | None, Unsettable] = "published"


class ClusterSettings(Settings):
    worker_wait_seconds: float = Field(default=120, gt=0)
    check_free_disk: bool = True


class Reused(Settings):
    """What `--from` supplies, and so is not made again."""

    question_shifts: tuple[str, ...] = ()
    image_shifts: tuple[str, ...] = ()
    severities: tuple[int, ...] = ()


class Recipe(Settings):
    seed: int = Field(default=0, ge=0)
    severity: Severities = (3,)
    protocol: Literal["all", "unseen", "changing_priors"] = "all"
    image_shifts: Names = Field(default=("all",), min_length=1)
    question_shifts: Names = Field(default=("all",), min_length=1)
    source: SourceSettings = SourceSettings()
    corruption: CorruptionSettings = CorruptionSettings()
    style: StyleSettings = StyleSettings()
    translation: TranslationSettings = TranslationSettings()
    personas: PersonaSettings = PersonaSettings()
    llm: LLMSettings = LLMSettings()
    rewrites: RewriteSettings = RewriteSettings()
    guard: GuardSettings = GuardSettings()
    labels: LabelSettings = LabelSettings()
    risk: RiskSettings = RiskSettings()
    output: OutputSettings = OutputSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    cluster: ClusterSettings = ClusterSettings()
    # No setting: it is neither stored nor given by users.
    reused: Reused = Field(default=Reused(), exclude=True)

    def severities_to_make(self, shift: str) -> list[int]:
        at_hand = self.reused.severities if shift in self.reused.image_shifts else ()
        return [severity for severity in self.severity if severity not in at_hand]


def describe(error: ValidationError) -> str:
    """Name each bad field. Values are left out, since one might be a key."""
    problems = ((".".join(map(str, item["loc"])), item["msg"]) for item in error.errors())
    return "; ".join(f"{name}: {message.removeprefix('Value error, ')}" for name, message in problems)


# These change how the work is done, not the rows.
_OPERATIONAL = (
    "cluster.",
    "analysis.",
    "llm.url",
    "llm.api_key_env",
    "llm.max_tokens",
    "llm.concurrency",
    "llm.timeout",
    "llm.retries",
    "llm.batch",
    "llm.requests_per_minute",
    "llm.tokens_per_minute",
    "llm.token_budget",
    "llm.input_price",
    "llm.output_price",
)
# These name files, models or sets of shifts. What they stand for is compared instead, so that a file may move.
_BY_CONTENT = (
    "source.",
    "style.weights",
    "style.images.",
    "translation.forward_model",
    "translation.backward_model",
    "personas.model",
    "personas.file",
    "risk.file",
    "image_shifts",
    "question_shifts",
)


def decisive_settings(recipe: Recipe) -> dict[str, Any]:
    """Those that a resumed build must keep."""
    everything = flatten(recipe.model_dump(mode="json"))
    decisive = {key: value for key, value in everything if not key.startswith(_OPERATIONAL + _BY_CONTENT)}
    of_the_source = recipe.source.model_dump(include={"labelled", "metric", "content"})
    return decisive | {f"source.{name}": value for name, value in of_the_source.items()}
