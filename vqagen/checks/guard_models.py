"""What the guard is made of. Nothing here imports torch."""

from pathlib import Path
from typing import NamedTuple

from vqagen.core.hashing import digest, file_digest
from vqagen.core.paths import shipped
from vqagen.models.hub import ModelRef, find_model

# The order is that of the adapters' outputs.
REASONS = (
    "other_question",
    "extra_demand",
    "answer_type",
    "changed_object",
    "changed_number",
    "changed_color",
    "changed_negation",
    "changed_quantifier",
    "changed_relation",
    "changed_roles",
    "antonym",
    "changed_detail",
    "ungrammatical",
    "malformed",
    "not_english",
)


class GuardModel(NamedTuple):
    role: str
    """Its name among a manifest's models."""
    base: str
    adapter_file: str

    @property
    def adapter(self) -> Path:
        return shipped("styles", self.adapter_file)


QUICK = GuardModel(
    role="guard.quick",
    base="cross-encoder/nli-deberta-v3-xsmall@a150876415327c80daeff35ca6f68f5ed8cf5c24",
    adapter_file="guard_quick.safetensors",
)
CAREFUL = GuardModel(
    role="guard.entailment",
    base="MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli@6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    adapter_file="guard_careful.safetensors",
)
GUARD_MODELS = (QUICK, CAREFUL)
GUARD_FINGERPRINT = "the guard"


def find_guard_models() -> dict[str, ModelRef]:
    return {model.role: find_model(model.base) for model in GUARD_MODELS}


def guard_digest() -> str:
    return digest([[model.base, file_digest(model.adapter)] for model in GUARD_MODELS])
