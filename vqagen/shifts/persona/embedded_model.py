"""What the embedded rewriter is made of. Nothing here imports torch."""

from pathlib import Path
from typing import NamedTuple

from vqagen.core.paths import shipped

ROLE = "personas.embedded"
BASE = "google/flan-t5-base@7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"


def adapter_path() -> Path:
    return shipped("styles", "persona_rewriter.safetensors")


def rewriter_prompt(persona: str, question: str) -> str:
    region, kind, *_ = persona.split("_")
    return f"{region.capitalize()} {kind}: {question}"


class Order(NamedTuple):
    """One rewrite to write."""

    persona: str
    question: str
    seed: int
    attempt: int = 0
