"""Finding the model that `--model` names, and giving it one interface."""

import importlib
import os
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from vqagen.errors import InputError, first_line
from vqagen.hub import find_model
from vqagen.paths import is_trained_model
from vqagen.prompts import SHORT_ANSWER
from vqagen.recipe import LLMSettings
from vqagen.shards.views import open_image

Answer = Callable[[list[bytes], list[str]], list[str]]
"""Image files and their questions in, an answer for each out."""


class Model(NamedTuple):
    answer: Answer
    description: dict[str, str | None]
    """Whatever decides its answers. A run is resumed only with the same."""


@contextmanager
def open_model(
    spec: str,
    instruction: str | None,
    endpoint: LLMSettings | None,
    own_class: str | None = None,
    features: str | None = None,
) -> Iterator[Model]:
    if endpoint:
        from vqagen.evaluation.endpoint import endpoint_model

        instruction = SHORT_ANSWER if instruction is None else instruction
        with endpoint_model(endpoint, instruction) as answer:
            yield Model(answer, {"name": spec, "kind": "endpoint", "instruction": instruction})
    elif is_trained_model(spec):
        from vqagen.training.learner import trained_model

        yield trained_model(Path(spec), own_class, features)
    elif names_python_object(spec):
        yield Model(_from_callable(spec), {"name": spec, "kind": "callable"})
    else:
        from vqagen.evaluation.pretrained import pretrained_model

        yield pretrained_model(find_model(spec), instruction)


def names_python_object(spec: str) -> bool:
    return bool(re.search(r":\w+$", spec)) and not Path(spec).exists()


def python_object(spec: str) -> Callable:
    """What `module:name` or `file.py:name` refers to."""
    place, _, name = spec.rpartition(":")
    sys.path.append(os.path.dirname(os.path.abspath(place)) if place.endswith(".py") else os.getcwd())
    try:
        found = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"Cannot load {place}: {first_line(error)}.") from error
    if not callable(found.get(name)):
        raise InputError(f"{place} has no function or class called {name}.")
    return found[name]


def _from_callable(spec: str) -> Answer:
    function = python_object(spec)

    def answer(files: list[bytes], questions: list[str]) -> list[str]:
        answers = function(list(map(open_image, files)), questions)
        fits = isinstance(answers, list | tuple) and len(answers) == len(questions)
        if not fits or not all(isinstance(each, str) for each in answers):
            raise InputError(f"{spec} is given a list of images and one of questions, and must return as many strings.")
        return list(answers)

    return answer
