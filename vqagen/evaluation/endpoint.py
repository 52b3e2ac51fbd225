"""An OpenAI-compatible vision endpoint, with the build's cache, limits and retries."""

import asyncio
import base64
import uuid
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager

from vqagen.errors import BuildStopped
from vqagen.evaluation.models import Answer
from vqagen.images.codec import extension
from vqagen.llm.chat import Chat, open_chat
from vqagen.llm.endpoint import check_endpoint
from vqagen.llm.messages import Prompt, without_reasoning
from vqagen.prompts import MAX_ANSWER_TOKENS
from vqagen.recipe import LLMSettings


async def _ask(chat: Chat, file: bytes, text: str) -> str:
    url = f"data:image/{extension(file).replace('jpg', 'jpeg')};base64,{base64.b64encode(file).decode()}"
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    reply = await chat.ask(Prompt([{"role": "user", "content": content}], None, MAX_ANSWER_TOKENS))
    # Recording a fault of the server's as a wrong answer would lower the model's score.
    if reply.problem == "refused" and not reply.input_tokens:
        raise BuildStopped(f"The endpoint rejected a request ({reply.text}). Check that its model takes images.")
    if reply.problem == "truncated" and (not reply.text.strip() or "<think>" in without_reasoning(reply.text)):
        raise BuildStopped("The model used all its tokens before it answered. Add --set llm.max_tokens=2048.")
    return without_reasoning(reply.text)


@contextmanager
def endpoint_model(settings: LLMSettings, instruction: str) -> Iterator[Answer]:
    check_endpoint(settings)
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        chat = runner.run(stack.enter_async_context(open_chat(settings, uuid.uuid4().hex)))

        async def ask_all(files: list[bytes], questions: list[str]) -> list[str]:
            texts = [f"{question}\n{instruction}".rstrip() for question in questions]
            return await asyncio.gather(*(_ask(chat, *pair) for pair in zip(files, texts, strict=True)))

        try:
            yield lambda files, questions: runner.run(ask_all(files, questions))
        finally:
            runner.run(stack.aclose())
