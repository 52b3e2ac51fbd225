"""What `predict` needs of a model."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from vqagen.core.errors import InputError, first_line
from vqagen.core.metrics.replies import MAX_ANSWER_TOKENS, Answer

Ask = Callable[[list[bytes], list[str]], list[Answer]]
"""Image files and their questions in, an answer for each out."""


Begin = Callable[[list[bytes], list[str]], Callable[[], list[Answer]]]
"""Starts on a batch in the background. The function that it returns gives the answers."""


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
    begin: Begin | None = None
    batches_ahead: int = 0
    """How many to begin before waiting for the first."""
    instruction: str | None = ""
    """What is to follow each question. None stands for the usual one of its kind."""


class Generation(NamedTuple):
    """How a generative model is asked."""

    instruction: str | None = None
    max_tokens: int = MAX_ANSWER_TOKENS
    thinking: bool | None = False
    """None leaves it to the chat template."""
    allow_cut: bool = False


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
        return [each for file, question in zip(files, questions, strict=True) for each in answer([file], [question])]

    return answer


def _described(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"the model raised {type(error).__name__}: {first_line(error)[:300]} ({place})"
