"""Finding the model that `--model` names: at an endpoint, in the user's code, or on Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError
from vqagen.core.metrics.replies import Answer, read_reply
from vqagen.core.settings import LLMSettings
from vqagen.core.user_code import code_digests, names_python_object, python_object, watch_imports
from vqagen.models.adapters import find_adapter, is_adapter
from vqagen.models.answering.interface import Ask, Generation, Model, row_by_row_on_error
from vqagen.models.hub import find_model


@contextmanager
def open_model(spec: str, generation: Generation, endpoint: LLMSettings | None = None) -> Iterator[Model]:
    if endpoint:
        from vqagen.models.answering.endpoint import endpoint_model

        with endpoint_model(endpoint, generation) as model:
            yield model
    elif names_python_object(spec):
        imported = watch_imports()
        yield Model(
            _from_callable(spec), {"name": spec, "kind": "callable"}, code_digests(spec), imported_files=imported
        )
    else:
        from vqagen.models.answering.pretrained import pretrained_model

        adapter = find_adapter(Path(spec)) if is_adapter(spec) else None
        yield pretrained_model(adapter.base if adapter else find_model(spec), generation, adapter)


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
