"""Persona definitions: the built-in ones, and those of the user's file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, ValidationError

from vqagen.core.errors import InputError
from vqagen.core.paths import shipped
from vqagen.core.settings import Settings, describe
from vqagen.core.text import wording
from vqagen.core.toml_files import read_toml


class Persona(NamedTuple):
    description: str
    examples: list[tuple[str, str]]
    held_back: bool


class _Entry(Settings):
    description: str = Field(min_length=1)
    examples: list[str] = Field(default_factory=list)
    held_back: bool = False


class _File(Settings):
    example_questions: list[str] = Field(default_factory=list)
    personas: dict[str, _Entry]


def _read(path: Path) -> dict[str, Persona]:
    try:
        file = _File.model_validate(read_toml(path, "persona file"))
    except ValidationError as error:
        raise InputError(f"In the persona file {path}, {describe(error)}.") from None
    personas = {}
    for name, entry in file.personas.items():
        if entry.examples and len(entry.examples) != len(file.example_questions):
            raise InputError(f"In {path}, {name} needs one example for each of example_questions.")
        examples = list(zip(file.example_questions, entry.examples, strict=False))
        personas[name] = Persona(entry.description, examples, entry.held_back)
    return personas


def built_in_personas() -> dict[str, Persona]:
    return _read(shipped("styles", "personas.toml"))


def users_personas(user_file: str | None) -> dict[str, Persona]:
    return _read(Path(user_file)) if user_file else {}


def load_personas(user_file: str | None = None) -> dict[str, Persona]:
    return built_in_personas() | users_personas(user_file)


def example_wordings(personas: Iterable[Persona]) -> set[str]:
    """Of both sides of each example, since a small model may repeat either."""
    return {wording(text) for persona in personas for example in persona.examples for text in example}
