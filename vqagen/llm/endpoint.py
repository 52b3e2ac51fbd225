"""One endpoint over HTTP: its dialect, its failures, and the only layer that retries."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import openai

from vqagen.errors import BuildStopped, InputError
from vqagen.llm.limits import Pace
from vqagen.llm.messages import Prompt, Reply, read_completion
from vqagen.recipe import DEFAULT_LLM, LLMSettings

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 1.0, 60.0
_OUT_OF_CREDIT = ("insufficient_quota", "billing_hard_limit_reached")

T = TypeVar("T")
log = logging.getLogger("vqagen")


class NotFound(InputError):
    pass


class _NotACompletion(Exception):
    pass


def _client_options(settings: LLMSettings) -> dict[str, Any]:
    key = os.environ.get(settings.api_key_env, "").strip()
    if not key and settings.url is None:
        raise InputError(f"{settings.api_key_env} is not set. Set it, or name a server of your own with --llm-url.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{settings.api_key_env} holds characters that no key has. Set it again.")
    return {"api_key": key or "no-key", "base_url": settings.url, "timeout": settings.timeout, "max_retries": 0}


def _bad_key(settings: LLMSettings, status: int) -> BuildStopped:
    return BuildStopped(f"The LLM endpoint refused the API key (HTTP {status}). Check {settings.api_key_env}.")


def check_endpoint(settings: LLMSettings) -> str:
    """Reach the endpoint without paying, and return the name of the model to ask."""
    with openai.OpenAI(**_client_options(settings)).with_options(timeout=20, max_retries=1) as client:
        try:
            served = [model.id for model in client.models.list().data]
        except openai.APIConnectionError:
            raise InputError(f"Nothing answers at {client.base_url}. Start the server, or check --llm-url.") from None
        except openai.AuthenticationError as error:
            raise _bad_key(settings, error.status_code) from None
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
    def __init__(self, settings: LLMSettings) -> None:
        self.settings = settings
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
        if prompt.fields and "json_schema" not in self.unsupported:
            properties = {name: {"type": kind} for name, kind in prompt.fields.items()}
            schema = {"type": "object", "properties": properties, "required": [*properties]}
            definition = {"name": "reply", "strict": True, "schema": schema | {"additionalProperties": False}}
            body["response_format"] = {"type": "json_schema", "json_schema": definition}
        elif prompt.fields and "json_object" not in self.unsupported:
            body["response_format"] = {"type": "json_object"}
        return body

    async def complete(self, prompt: Prompt) -> Reply:
        async def attempt() -> Reply:
            while True:
                body = self.body(prompt)
                try:
                    response = await self.client.chat.completions.with_raw_response.create(**body)
                    reply = read_completion(response.http_response.json(), prompt.expected_input_tokens)
                except openai.APIStatusError as error:
                    if error.status_code in (400, 422, 500, 501) and self._adapt(body, error):
                        await self._pace.wait_turn(0)
                        continue
                    if error.status_code in (400, 413, 422) and error.code not in _OUT_OF_CREDIT:
                        return Reply(self.redact(error.message), "refused")
                    raise
                except ValueError:
                    reply = None
                if reply is None:
                    raise _NotACompletion("its reply is not a chat completion")
                return reply

        return await self.call(attempt, prompt.expected_tokens)

    async def call(self, request: Callable[[], Awaitable[T]], tokens: int = 0) -> T:
        """Retry what may pass. Anything else stops this request and every later one."""
        for attempt in range(self.settings.retries + 1):
            await self._pace.wait_turn(tokens)
            if self._failure:
                raise self._failure
            backoff = min(FIRST_BACKOFF_SECONDS * 2**attempt, LONGEST_BACKOFF_SECONDS) * random.uniform(0.75, 1.25)
            try:
                return await request()
            except openai.APIStatusError as error:
                if failure := self._lasting_failure(error):
                    self._failure = None if isinstance(failure, NotFound) else failure
                    raise failure from None
                cause = f"HTTP {error.status_code}: {self.redact(error.message)}"
                asked = _retry_after(error.response.headers)
                if asked is not None or error.status_code == 429:
                    self._pace.hold_everyone(backoff if asked is None else asked)
                    backoff = 0
            except (openai.APIConnectionError, _NotACompletion) as error:
                cause = str(error)
            if attempt < self.settings.retries:
                await asyncio.sleep(backoff)
        self._failure = BuildStopped(f"The LLM endpoint {self.url} failed {attempt + 1} times running ({cause}).")
        raise self._failure

    def redact(self, message: str) -> str:
        return " ".join(message.replace(self.client.api_key, "[key]").split())[:300]

    def _lasting_failure(self, error: openai.APIStatusError) -> Exception | None:
        status, detail = error.status_code, self.redact(error.message)
        if status == 402 or error.code in _OUT_OF_CREDIT or error.type in _OUT_OF_CREDIT:
            return BuildStopped("The LLM account's quota is exhausted (insufficient_quota). Add credit.")
        if status in (401, 403):
            return _bad_key(self.settings, status)
        if status in (408, 409, 429) or status >= 500:
            return None
        problem = f"The LLM endpoint {self.url} answered HTTP {status}: {detail}."
        if status == 404:
            return NotFound(f"{problem} Check --llm-url and --llm-model ({self.settings.model}).")
        return InputError(problem)

    def _adapt(self, body: dict[str, Any], error: openai.APIStatusError) -> bool:
        """Give up the optional parameter that the error names, if it names one."""
        complaint = str(error.param or error.message)
        names = {name: [name] for name in body if name not in ("model", "messages", "response_format")}
        if response_format := body.get("response_format"):
            names[response_format["type"]] = ["response_format", response_format["type"]]
        for name, spellings in names.items():
            if any(spelling in complaint for spelling in spellings):
                if name not in self.unsupported:
                    log.warning("The LLM endpoint rejects %s, so requests go without it.", name)
                self.unsupported.add(name)
                return True
        return False
