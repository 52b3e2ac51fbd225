"""From what a generative model wrote to its answer. Endpoints, local models and callables all come through here."""

import re
from typing import Any, NamedTuple

MAX_ANSWER_TOKENS = 16
REASONING_MARKS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>": "<channel|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
ANSWER_MARKS = {
    "<answer>": "</answer>",
    "<final_answer>": "</final_answer>",
    "<response>": "</response>",
    "<conclusion>": "</conclusion>",
    "<|begin_of_solution|>": "<|end_of_solution|>",
    "<|begin_of_box|>": "<|end_of_box|>",
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
}


def _any_of(marks: Any) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, marks)), re.IGNORECASE)


_OPENS_REASONING, _CLOSES_REASONING = _any_of(REASONING_MARKS), _any_of(REASONING_MARKS.values())
_OPENS_ANSWER, _CLOSES_ANSWER = _any_of(ANSWER_MARKS), _any_of(ANSWER_MARKS.values())
_BOXED = re.compile(r"\\boxed\{(?:\\text(?:bf)?\{([^{}]*)\}|([^{}]*))\}")
# As in "B. The man is", "The answer is B. It" or "Yes, there is a dog. It".
_OPENS_WITH_ITS_VERDICT = re.compile(
    r"[\s*]*(?:(?:Answer:|The (?:correct )?answer is:?)[ *]*)?(?:\(?[A-Z](?:[.):][ *\n]|\**\n)|(?:Yes|No)\**[,.])"
)
_DECORATED = re.compile(r"\*\*([^*]+)\*\*\.?|`([^`]+)`|\**(?:final )?answer\**:(?:\*\*)?\s+(.+)", re.IGNORECASE)


class Answer(NamedTuple):
    text: str
    raw: str | None = None
    """The whole reply, if it was more than the answer."""
    cut: bool = False
    """Whether the reply reached the limit of tokens."""
    error: str | None = None
    """Why there is no answer."""

    @classmethod
    def failed(cls, reason: str) -> "Answer":
        return cls("", error=reason)


def is_mark(token: str) -> bool:
    """Whether a tokenizer's special token must survive decoding, for its reply to be read."""
    marks = [*REASONING_MARKS, *REASONING_MARKS.values(), *ANSWER_MARKS, *ANSWER_MARKS.values()]
    return token in marks or token in ("<|channel|>", "<|message|>")


def message_text(message: dict[str, Any]) -> str:
    """A chat message as one text. Reasoning that the server has set apart goes first, between think tags."""
    content = message.get("content") or ""
    thoughts = [_flattened(message.get("reasoning_content") or message.get("reasoning"))]
    said: list[str] = []
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type", "text") if isinstance(part, dict) else "text"
        (thoughts if "thinking" in kind or "reasoning" in kind else said).append(_flattened(part))
    thought = "".join(thoughts)
    return (f"<think>{thought}</think>" if thought.strip() else "") + "".join(said)


def _flattened(part: Any) -> str:
    if isinstance(part, dict):
        return _flattened([part.get(key) for key in ("thinking", "reasoning", "summary", "text", "refusal")])
    if isinstance(part, list):
        return "".join(map(_flattened, part))
    return "" if part is None else str(part)


def without_reasoning(text: str) -> str:
    """A chat template may have opened the reasoning, and a limit of tokens may have left it open."""
    stretches = _CLOSES_REASONING.split(text)
    after, first = (_OPENS_REASONING.split(stretches[at]) for at in (-1, 0))
    before = first[0] if len(first) > 1 else ""
    return after[0].strip() or before.strip()


def _marked_answer(text: str) -> str | None:
    """The last answer that is marked as one, and is whole."""
    *closed, _ = _CLOSES_ANSWER.split(text)
    opened = [parts[-1] for parts in map(_OPENS_ANSWER.split, closed) if len(parts) > 1]
    inner = opened[-1] if opened else None
    boxes = _BOXED.findall(text if inner is None else inner)
    return "".join(boxes[-1]) if boxes else inner


def _undecorated(text: str) -> str:
    """Also drops half of a pair of marks, whose other half was the template's or was the end of the reply."""
    text = _CLOSES_ANSWER.split(_OPENS_ANSWER.split(text)[-1])[0].strip()
    while decorated := _DECORATED.fullmatch(text):
        text = "".join(decorated.groups("")).strip()
    return text


def read_reply(reply: str, cut: bool = False, allow_cut: bool = False) -> Answer:
    """A reply that was cut is no answer: without its tags, reasoning looks like any other prose."""
    visible = without_reasoning(reply)
    marked = _marked_answer(visible)
    text = _undecorated(visible if marked is None else marked)
    # In the midst of prose that was cut, even a marked answer may be a first guess.
    is_final = marked and (_CLOSES_REASONING.search(reply) or _OPENS_ANSWER.match(visible))
    is_final = is_final or _OPENS_WITH_ITS_VERDICT.match(reply)
    if cut and not (text and (is_final or allow_cut)):
        return Answer("", reply or None, cut, "the reply reached the limit of tokens")
    if not visible and reply.strip():
        return Answer("", reply, error="the reply has reasoning, and no answer after it")
    return Answer(text, None if text == reply.strip() else reply, cut)
