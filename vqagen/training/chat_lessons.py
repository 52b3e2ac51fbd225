"""A row as a chat: which of its tokens are the question, and which are the reply that the model should learn."""

from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.models.answering.prompts import Chat


class Lesson(NamedTuple):
    question: list[int]
    reply: list[int]
    """Up to and with the token that ends it."""


def lesson_of(
    processor: Any, chat: Chat, question: str, reply: str, ends: list[int], options: dict[str, bool]
) -> Lesson:
    """`chat` is the user's turn, whose text starts with `question`.

    Both are cut from the tokens of the whole chat, since a word's tokens depend on what comes before it.
    """
    answered = [*chat, {"role": "assistant", "content": [{"type": "text", "text": reply}]}]
    prompt = processor.apply_chat_template(chat, add_generation_prompt=True, tokenize=False, **options)
    whole = processor.apply_chat_template(answered, tokenize=False, **options).rstrip()
    start = prompt.rfind(chat[0]["content"][-1]["text"].strip())
    if start < 0 or not whole.startswith(prompt.rstrip()) or reply.strip() not in whole[len(prompt.rstrip()) :]:
        raise InputError(
            "The model's chat template does not put the answer after its own prompt, so it cannot be learnt."
        )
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
    raise InputError("The model's processor rewrites the question, so vqagen cannot tell which tokens to perturb.")
