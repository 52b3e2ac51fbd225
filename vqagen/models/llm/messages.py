"""Prompts, and what comes back."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from vqagen.core.metrics.replies import message_text, without_reasoning

CHARACTERS_PER_TOKEN, TOKENS_PER_IMAGE = 4, 500
# Values of finish_reason.
_OUT_OF_TOKENS = ("length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_STOPPED_BY_THE_SERVER = ("content_filter", "safety", "sensitive", "recitation", "prohibited", "abort", "error")


class Prompt(NamedTuple):
    messages: list[dict[str, Any]]
    fields: dict[str, str] | None
    """The JSON type of each key of the flat object wanted, or None for plain text."""
    expected_output_tokens: int
    without_thinking: bool = False
    """Asks a server that applies a chat template to switch the model's reasoning off."""

    @property
    def expected_input_tokens(self) -> int:
        text, images = re.subn(r'"data:image/[^"]*"', "", json.dumps([self.messages, self.fields]))
        return len(text) // CHARACTERS_PER_TOKEN + images * TOKENS_PER_IMAGE

    @property
    def expected_tokens(self) -> int:
        return self.expected_input_tokens + self.expected_output_tokens


class Reply(NamedTuple):
    text: str
    problem: str | None = None
    """Why there is no usable text: `refused`, `truncated` or `unusable_reply`."""
    input_tokens: int = 0
    output_tokens: int = 0
    complaint: str | None = None
    """The server's own words, if it sent an error in place of a reply."""


def read_completion(body: Any, expected_input_tokens: int) -> Reply | None:
    """None if `body` is not a chat completion at all, as when a proxy answers with a page of its own."""
    try:
        choice, usage = body["choices"][0], body.get("usage") or {}
        finish = str(choice.get("finish_reason")).lower()
        was_stopped = finish.startswith(_STOPPED_BY_THE_SERVER)
        message = (choice.get("message") or {}) if was_stopped else choice["message"]
        text = str(message.get("refusal") or message_text(message))
        input_tokens = int(usage.get("prompt_tokens") or expected_input_tokens)
        output_tokens = int(usage.get("completion_tokens") or len(text) // CHARACTERS_PER_TOKEN)
    except (KeyError, IndexError, TypeError, AttributeError, ValueError):
        return None
    problem: str | None
    if message.get("refusal") or was_stopped:
        problem, text = "refused", str(message.get("refusal") or f"it stopped the reply, with the reason {finish}")
    elif finish in _OUT_OF_TOKENS:
        problem = "truncated"
    else:
        problem = None if without_reasoning(text) else "unusable_reply"
    return Reply(text, problem, input_tokens, output_tokens)


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for brace in re.finditer(r"\{", text):
        try:
            yield decoder.raw_decode(text, brace.start())[0]
        except (ValueError, RecursionError):
            continue


def find_fields(text: str, names: Collection[str]) -> dict[str, Any]:
    """The wanted keys of the JSON object that has most of them, whether bare, nested, fenced or amid prose.

    Values are matched by name only: a list's order could put a rewrite under the wrong persona.
    """
    best: dict[str, Any] = {}
    for found in _objects(without_reasoning(text)):
        renamed = {re.sub(r"[\s-]+", "_", key.strip().lower()): value for key, value in found.items()}
        wanted = {name: renamed[name] for name in names if name in renamed}
        if len(wanted) >= len(best):
            best = wanted
    return best
