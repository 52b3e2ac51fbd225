"""A row as a chat: which of its tokens are the question, and which are the reply that the model should learn."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from jinja2 import TemplateError

from vqagen.core.errors import InputError
from vqagen.models.answering.prompts import Chat

_NO_REASONING = r"\s*(?:<think>\s*)?(?:</think>\s*)?"
_QUESTION_IS_REWRITTEN = "The model's processor rewrites the question, so vqagen cannot tell which tokens to perturb."


class Lesson(NamedTuple):
    question: list[int]
    reply: list[int]
    """Up to and with the token that ends it."""


def _answered(processor: Any, chat: Chat, prompt: str, reply: str, options: dict[str, bool]) -> str:
    """The chat's text with the reply. Some templates take a reply as a list of parts, and others only as a string."""
    expected = re.compile(re.escape(prompt.rstrip()) + _NO_REASONING + re.escape(reply.strip()))
    for content in ([{"type": "text", "text": reply}], reply):
        with suppress(TypeError, TemplateError):
            turns = [*chat, {"role": "assistant", "content": content}]
            whole = processor.apply_chat_template(turns, tokenize=False, **options)
            if expected.match(whole):
                return whole.rstrip()
    raise InputError("The model's chat template does not put the answer after its own prompt, so it cannot be learnt.")


def lesson_of(
    processor: Any, chat: Chat, question: str, reply: str, ends: list[int], options: dict[str, bool]
) -> Lesson:
    """`chat` is the user's turn, whose text starts with `question`.

    Both are cut from the tokens of the whole chat, since a word's tokens depend on what comes before it.
    """
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False, **options)
    whole = _answered(processor, chat, prompt, reply, options)
    start = prompt.rfind(chat[0]["content"][-1]["text"].strip())
    if start < 0:
        raise InputError(_QUESTION_IS_REWRITTEN)
    end = start + len(question.strip())
    encoded = processor.tokenizer(whole, add_special_tokens=False, return_offsets_mapping=True)
    tokens = list(zip(encoded.input_ids, encoded.offset_mapping, strict=True))
    written = [token for token, (_, last) in tokens if last > len(prompt)]
    ending = next((at for at, token in enumerate(written) if token in ends), None)
    return Lesson(
        question=[token for token, (first, last) in tokens if last > start and first < end],
        # Some templates, such as LLaVA's, leave the end of a reply unmarked.
        reply=[*written, ends[0]] if ending is None else written[: ending + 1],
    )


def place_of(question: list[int], prompt: list[int]) -> range:
    """The prompt has the image's own tokens too, so places in the lesson's text do not hold in it."""
    for start in range(len(prompt) - len(question) + 1):
        if prompt[start : start + len(question)] == question:
            return range(start, start + len(question))
    raise InputError(_QUESTION_IS_REWRITTEN)
