"""Finding the model that `--model` names, and giving it one interface."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError, first_line
from vqagen.core.paths import is_trained_model
from vqagen.core.settings import LLMSettings
from vqagen.core.user_code import code_digests, names_python_object, python_object, watch_imports
from vqagen.models.hub import find_model
from vqagen.models.prompts import MAX_ANSWER_TOKENS
from vqagen.models.replies import Answer, read_reply

Ask = Callable[[list[bytes], list[str]], list[Answer]]
"""Image files and their questions in, an answer for each out."""
log = logging.getLogger("vqagen")


class Model(NamedTuple):
    answer: Ask
    description: dict[str, Any]
    """The settings that decide its answers. A run is resumed only with the same."""
    contents: dict[str, str] | None = None
    """Likewise, digests of the code and files that it is known to read."""
    answer_afresh: Ask | None = None
    """Asks again, if `answer` keeps a cache."""
    imported_files: Callable[[], dict[str, str]] = dict
    """Digests of the user's modules that it has imported so far."""


class Generation(NamedTuple):
    """How a generative model is asked."""

    instruction: str | None = None
    max_tokens: int = MAX_ANSWER_TOKENS
    thinking: bool | None = False
    """None leaves it to the chat template."""
    allow_cut: bool = False


@contextmanager
def open_model(
    spec: str,
    generation: Generation,
    endpoint: LLMSettings | None = None,
    own_class: str | None = None,
    features: str | None = None,
) -> Iterator[Model]:
    if endpoint:
        from vqagen.models.answering.endpoint import endpoint_model

        with endpoint_model(endpoint, generation) as model:
            yield model
        return
    if is_trained_model(spec):
        from vqagen.training.learner import trained_model

        model = trained_model(Path(spec), own_class, features)
    elif names_python_object(spec):
        imported = watch_imports()
        description = {"name": spec, "kind": "callable"}
        model = Model(_from_callable(spec), description, code_digests(spec), imported_files=imported)
    else:
        from vqagen.models.answering.pretrained import pretrained_model

        model = pretrained_model(find_model(spec), generation)
    if generation.max_tokens != MAX_ANSWER_TOKENS and "max_tokens" not in model.description:
        log.warning("--max-tokens does nothing for a %s model.", model.description["kind"])
    yield model


def row_by_row_on_error(ask: Ask) -> Ask:
    """One odd photo spoils its whole batch, so the rows of a batch that raises are asked again, each alone."""

    def answer(files: list[bytes], questions: list[str]) -> list[Answer]:
        try:
            return ask(files, questions)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            if len(files) == 1:
                return [Answer.failed(_described(error))]
        return [answer([file], [question])[0] for file, question in zip(files, questions, strict=True)]

    return answer


def _described(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"the model raised {type(error).__name__}: {first_line(error)[:300]} ({place})"


def _from_callable(spec: str) -> Ask:
    function = python_object(spec)

    def answer(files: list[bytes], questions: list[str]) -> list[Answer]:
        replies = function(list(map(open_image, files)), list(questions))
        if not isinstance(replies, list | tuple) or len(replies) != len(questions):
            raise InputError(f"{spec} is given a list of images and one of questions, and must return as many strings.")
        return [
            read_reply(each)
            if isinstance(each, str)
            else Answer.failed(f"the model returned {each!r:.80}, not a string")
            for each in replies
        ]

    return row_by_row_on_error(answer)
