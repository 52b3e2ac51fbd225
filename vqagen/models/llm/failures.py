"""What a server's error means: its own words, and the advice that fits them."""

import json
import re
from typing import Any

import openai

from vqagen.core.errors import BuildStopped, InputError
from vqagen.core.settings import LLMSettings
from vqagen.models.llm.messages import Reply

TEMPLATE_OPTIONS = "chat_template_kwargs"
_NO_CREDIT = ("insufficient_quota", "billing_not_active", "credit_balance_exhausted")
_SPENDING_LIMIT = re.compile(r"(spend|usage)_limit_exceeded|billing_hard_limit_reached")
_OUT_OF_TOKENS = re.compile(
    r"(max_(completion_|output_)?tokens|output (token )?limit).*\breached|could not finish", re.I
)
_ABOUT_A_VALUE = re.compile(
    r"too (large|small|high|low)|exceed|context|at (most|least)|(less|greater) than|maximum|minimum", re.I
)


class NotFound(InputError):
    pass


def redacted(message: str, key: str) -> str:
    return " ".join(message.replace(key, "[key]").split())[:300]


def servers_words(error: openai.APIStatusError, key: str) -> str:
    message = error.body.get("message") if isinstance(error.body, dict) else error.body
    code = f" {error.code}" if error.code and str(error.code) != str(error.status_code) else ""
    return redacted(f"HTTP {error.status_code}{code}: {message or error.message}", key)


def is_about_money(error: openai.APIStatusError) -> bool:
    labels = f"{error.code} {error.type}"
    return (
        error.status_code == 402 or any(code in labels for code in _NO_CREDIT) or bool(_SPENDING_LIMIT.search(labels))
    )


def rejection(words: str) -> Reply:
    """Some servers answer 400 where others would send a reply that is cut short."""
    if _OUT_OF_TOKENS.search(words):
        return Reply("", "truncated", complaint=words)
    return Reply("", "refused", complaint=words)


def bad_key(error: openai.APIStatusError, settings: LLMSettings, key: str) -> BuildStopped:
    words = servers_words(error, key)
    return BuildStopped(f"The LLM endpoint refused the API key ({words}). Check {settings.api_key_env}.")


def rejected_parameter(body: dict[str, Any], error: openai.APIStatusError) -> str | None:
    """The optional parameter that the server does not take, if the error names one."""
    complaint = str(error.param or error.message)
    names = {name: [name] for name in body if name not in ("model", "messages", "response_format")}
    if response_format := body.get("response_format"):
        names[response_format["type"]] = ["response_format", response_format["type"]]
    if TEMPLATE_OPTIONS in names:
        names[TEMPLATE_OPTIONS] = ["chat_template", "enable_thinking"]
    if not error.param:
        # A filter may quote a question that asks about a temperature.
        quotable = json.dumps(body["messages"])
        names = {name: spellings for name, spellings in names.items() if name not in quotable}
    if _OUT_OF_TOKENS.search(error.message) or _ABOUT_A_VALUE.search(error.message):
        # The server knows the parameter. To go without it would lift the limit from every request.
        names = {name: spellings for name, spellings in names.items() if not name.startswith("max_")}
    return next((name for name, spellings in names.items() if any(each in complaint for each in spellings)), None)


def may_be_about_the_request(error: openai.APIStatusError) -> bool:
    """Moderation answers 403, a server that trips over one image 500, and a gateway that waited too long for it 504."""
    return error.status_code in (403, 408, 500, 504) or "too large" in error.message.lower()


def lasting_failure(error: openai.APIStatusError, settings: LLMSettings, url: str, key: str) -> Exception | None:
    """None if trying again may help."""
    status, words = error.status_code, servers_words(error, key)
    if _SPENDING_LIMIT.search(f"{error.code} {error.type}"):
        return BuildStopped(f"The LLM account has reached a spending limit ({words}). Raise it with the provider.")
    if is_about_money(error):
        return BuildStopped(f"The LLM account's quota is exhausted ({words}). Add credit.")
    if status == 401:
        return bad_key(error, settings, key)
    if status == 403:
        advice = "Check what the provider lets this key do, and from where."
        if "model" in words.lower():
            advice = f"Ask the provider for access to {settings.model}, or choose another model."
        return BuildStopped(f"The LLM endpoint does not allow the request ({words}). {advice}")
    if status in (408, 409, 429) or status >= 500:
        return None
    problem = f"The LLM endpoint {url} answered {words}."
    if status == 404:
        return NotFound(f"{problem} Check --llm-url, and the model's name ({settings.model}).")
    return InputError(problem)
