"""An OpenAI-compatible vision endpoint, with the build's cache, limits and retries."""

import asyncio
import base64
import uuid
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial

import numpy as np

from vqagen.core.codec import encode, extension
from vqagen.core.metrics.posing import SHORT_ANSWER
from vqagen.core.metrics.replies import Answer, read_reply
from vqagen.core.settings import LLMSettings
from vqagen.models.answering.interface import Generation, Model
from vqagen.models.llm.chat import open_chat
from vqagen.models.llm.endpoint import check_endpoint
from vqagen.models.llm.messages import Prompt, Reply

_DECISIVE_SETTINGS = ("url", "temperature", "reasoning_effort", "max_tokens", "max_tokens_name")


def _prompt(file: bytes, text: str, generation: Generation) -> Prompt:
    url = f"data:image/{extension(file).replace('jpg', 'jpeg')};base64,{base64.b64encode(file).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    messages = [{"role": "user", "content": content}]
    return Prompt(messages, None, generation.max_tokens, without_thinking=generation.thinking is False)


def _answer(reply: Reply, allow_cut: bool) -> Answer:
    if reply.problem == "refused":
        return Answer.failed(f"the endpoint refused: {reply.complaint or reply.text}")
    if reply.complaint:
        return Answer("", cut=True, error=f"the reply reached the limit of tokens ({reply.complaint})")
    if reply.problem == "unusable_reply" and not reply.text.strip():
        return Answer.failed("the endpoint's reply is empty")
    return read_reply(reply.text, reply.problem == "truncated", allow_cut)


@contextmanager
def endpoint_model(settings: LLMSettings, generation: Generation) -> Iterator[Model]:
    check_endpoint(settings)
    description = {"name": settings.model, "kind": "endpoint", "allow_cut": generation.allow_cut}
    description |= {name: getattr(settings, name) for name in _DECISIVE_SETTINGS}
    grey = encode(np.full((224, 224, 3), 128, np.uint8), "png")
    harmless = _prompt(grey, f"What color is it?\n{SHORT_ANSWER}", generation)
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        chat = runner.run(stack.enter_async_context(open_chat(settings, uuid.uuid4().hex, harmless)))

        async def ask_all(prompts: list[Prompt], fresh: bool) -> list[Reply]:
            return await asyncio.gather(*(chat.ask(prompt, fresh) for prompt in prompts))

        def answer(files: list[bytes], questions: list[str], fresh: bool = False) -> list[Answer]:
            prompts = [_prompt(file, text, generation) for file, text in zip(files, questions, strict=True)]
            return [_answer(reply, generation.allow_cut) for reply in runner.run(ask_all(prompts, fresh))]

        try:
            yield Model(
                answer, description, answer_afresh=partial(answer, fresh=True), instruction=generation.instruction
            )
        finally:
            runner.run(stack.aclose())
