"""One endpoint over HTTP: its dialect, its failures, and the only layer that retries."""

import asyncio
import json
import logging
import os
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import openai

from vqagen.core.errors import BuildStopped, InputError
from vqagen.core.settings import DEFAULT_LLM, LLMSettings
from vqagen.models.llm import failures
from vqagen.models.llm.limits import Pace
from vqagen.models.llm.messages import Prompt, Reply, read_completion

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 1.0, 60.0

T = TypeVar("T")
log = logging.getLogger("vqagen")


class _NotACompletion(Exception):
    pass


class _OnlyThisRequest(Exception):
    """The server fails one request, and answers others."""


def _client_options(settings: LLMSettings) -> dict[str, Any]:
    key = os.environ.get(settings.api_key_env, "").strip()
    if not key and settings.url is None:
        raise InputError(f"{settings.api_key_env} is not set. Set it, or name a server of your own with --llm-url.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{settings.api_key_env} holds characters that no key has. Set it again.")
    return {"api_key": key or "no-key", "base_url": settings.url, "timeout": settings.timeout, "max_retries": 0}


def check_endpoint(settings: LLMSettings) -> str:
    """Reach the endpoint without paying, and return the name of the model to ask."""
    with openai.OpenAI(**_client_options(settings)).with_options(timeout=20, max_retries=1) as client:
        try:
            served = [model.id for model in client.models.list().data]
        except openai.APIConnectionError:
            raise InputError(f"Nothing answers at {client.base_url}. Start the server, or check --llm-url.") from None
        except openai.AuthenticationError as error:
            raise failures.bad_key(error, settings, client.api_key) from None
        except (openai.APIError, AttributeError, TypeError, ValueError):
            served = []  # Not every server lists its models.
    # A one-model server answers to any name, and the manifest must not credit the default for its work.
    if settings.url and settings.model == DEFAULT_LLM and len(served) == 1:
        log.info("Using %s, the one model at %s.", served[0], settings.url)
        return served[0]
    return settings.model


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None


class Endpoint:
    def __init__(self, settings: LLMSettings, harmless: Prompt) -> None:
        """`harmless` is a prompt that any working server answers. It tells a bad request from an outage."""
        self.settings, self._harmless = settings, harmless
        self.client = openai.AsyncOpenAI(**_client_options(settings))
        self.url = str(self.client.base_url).rstrip("/")
        self.unsupported: set[str] = set()
        self._pace = Pace(settings)
        self._failure: Exception | None = None

    def body(self, prompt: Prompt) -> dict[str, Any]:
        settings = self.settings
        body: dict[str, Any] = {"model": settings.model, "messages": prompt.messages}
        for name, value in (("temperature", settings.temperature), ("reasoning_effort", settings.reasoning_effort)):
            if value not in (None, "") and name not in self.unsupported:
                body[name] = value
        for name in (settings.max_tokens_name, "max_tokens", "max_completion_tokens"):
            if name not in self.unsupported:
                body[name] = settings.max_tokens
                break
        # OpenAI has no such parameter, and a batch cannot be sent again without it.
        if prompt.without_thinking and not settings.batch and failures.TEMPLATE_OPTIONS not in self.unsupported:
            body[failures.TEMPLATE_OPTIONS] = {"enable_thinking": False}
        if prompt.fields and "json_schema" not in self.unsupported:
            properties = {name: {"type": kind} for name, kind in prompt.fields.items()}
            schema = {"type": "object", "properties": properties, "required": [*properties]}
            definition = {"name": "reply", "strict": True, "schema": schema | {"additionalProperties": False}}
            body["response_format"] = {"type": "json_schema", "json_schema": definition}
        elif prompt.fields and "json_object" not in self.unsupported:
            body["response_format"] = {"type": "json_object"}
        return body

    async def complete(self, prompt: Prompt) -> Reply:
        try:
            return await self.call(lambda: self._attempt(prompt), prompt.expected_tokens, may_fail_alone=True)
        except _OnlyThisRequest as failure:
            return Reply("", "refused", complaint=str(failure))

    async def _attempt(self, prompt: Prompt) -> Reply:
        while True:
            body = self.body(prompt)
            known = {name: value for name, value in body.items() if name != failures.TEMPLATE_OPTIONS}
            extra = {name: value for name, value in body.items() if name == failures.TEMPLATE_OPTIONS}
            content = ""
            try:
                response = await self.client.chat.completions.with_raw_response.create(**known, extra_body=extra)
                content = response.http_response.text
                reply = read_completion(json.loads(content), prompt.expected_input_tokens)
            except openai.APIStatusError as error:
                if error.status_code in (400, 422, 500, 501) and self._adapt(body, error):
                    await self._pace.wait_turn(0)
                    continue
                if error.status_code not in (400, 413, 415, 422, 451) or failures.is_about_money(error):
                    raise
                return failures.rejection(self._words(error))
            except ValueError:
                reply = None
            if reply is None:
                raise _NotACompletion(f"its reply is not a chat completion: {self.redact(content)}")
            return reply

    async def call(self, request: Callable[[], Awaitable[T]], tokens: int = 0, may_fail_alone: bool = False) -> T:
        """Retry what may pass. Anything else stops this request and every later one."""
        for attempt in range(self.settings.retries + 1):
            await self._pace.wait_turn(tokens)
            if self._failure:
                raise self._failure
            backoff = min(FIRST_BACKOFF_SECONDS * 2**attempt, LONGEST_BACKOFF_SECONDS) * random.uniform(0.75, 1.25)
            try:
                return await request()
            except openai.APIStatusError as error:
                cause, may_be_the_request = self._words(error), failures.may_be_about_the_request(error)
                if failure := failures.lasting_failure(error, self.settings, self.url, self.client.api_key):
                    break
                asked = _retry_after(error.response.headers)
                if asked is not None or error.status_code == 429:
                    self._pace.hold_everyone(backoff if asked is None else asked)
                    backoff = 0
            except (openai.APIConnectionError, _NotACompletion) as error:
                cause, may_be_the_request = str(error), True
            if attempt < self.settings.retries:
                await asyncio.sleep(backoff)
        else:
            failure = BuildStopped(f"The LLM endpoint {self.url} failed {attempt + 1} times running ({cause}).")
        if may_fail_alone and may_be_the_request and await self._answers_others():
            raise _OnlyThisRequest(cause)
        if not isinstance(failure, failures.NotFound):
            self._failure = failure
        raise failure

    async def _answers_others(self) -> bool:
        await self._pace.wait_turn(self._harmless.expected_tokens)
        try:
            return not self._failure and (await self._attempt(self._harmless)).problem != "refused"
        except (openai.APIError, _NotACompletion):
            return False

    def redact(self, message: str) -> str:
        return failures.redacted(message, self.client.api_key)

    def _words(self, error: openai.APIStatusError) -> str:
        return failures.servers_words(error, self.client.api_key)

    def _adapt(self, body: dict[str, Any], error: openai.APIStatusError) -> bool:
        """Give up the optional parameter that the error names, if it names one."""
        name = failures.rejected_parameter(body, error)
        if name and name not in self.unsupported:
            log.warning("The LLM endpoint rejects %s, so requests go without it.", name)
            self.unsupported.add(name)
        return name is not None
