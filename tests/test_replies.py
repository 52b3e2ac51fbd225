"""From a reply to an answer, and what becomes of a row that fails."""

import base64
import io
import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests import tiny_vision_models as tiny
from tests.colours import COLOURS, as_source, colour_of, write_table
from tests.llm_server import completion, failure
from tests.sources import lines_of
from vqagen import BuildStopped, InputError
from vqagen.core.metrics.replies import Answer, read_reply

RED = [
    "<think> is it red </think> red",
    "It could be blue.\n</think>\n\nred",
    "<thinking>blue?</thinking><answer>red</answer>",
    "◁think▷blue?◁/think▷red",
    "[THINK]blue?[/THINK]red",
    "<|channel|>analysis<|message|>blue?<|end|><|start|>assistant<|channel|>final<|message|>red",
    "<think><answer>blue</answer></think><answer> red </answer>",
    "<|begin_of_box|>red<|end_of_box|>",
    "<answer>The color is <|begin_of_box|>red<|end_of_box|>.</answer>",
    "<ANSWER>red",
    "red</answer>",
    r"So the color is $\boxed{\text{red}}$.",
    "**red**",
    "<answer>red</answer>\n<reasoning>It is not blue.</reasoning>",
    "**Answer:** red",
]
TOO_MANY_TOKENS = "Could not finish the message because max_tokens or model output limit was reached."


@pytest.mark.parametrize("reply", RED)
def test_reasoning_and_wrappers_go_and_the_reply_is_kept(reply):
    assert read_reply(reply) == Answer("red", raw=reply)


@given(st.text("abc 2.,<>*:?-'", max_size=12).filter(lambda text: "**" not in text))
def test_a_plain_answer_is_left_alone(text):
    assert read_reply(text) == Answer(text.strip())


@pytest.mark.parametrize(
    "reply",
    [
        "<think>it is red",
        "Okay, the user wants",
        "<answer>re",
        r"It may be \boxed{blue}, but",
        "I must use <answer> </answer> tags",
    ],
)
def test_a_cut_reply_is_no_answer(reply):
    assert read_reply(reply, cut=True) == Answer("", reply, True, "the reply reached the limit of tokens")


def test_what_a_cut_reply_may_still_give():
    assert read_reply("<answer>red</answer> since the", cut=True)[::2] == ("red", True)
    assert read_reply("red, and", cut=True, allow_cut=True) == Answer("red, and", cut=True)
    assert read_reply("<think>red", cut=True, allow_cut=True).error


def colour_in(body):
    url = body["messages"][0]["content"][0]["image_url"]["url"]
    return colour_of(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))


def with_message(**fields):
    status, body, headers = completion(None)
    body["choices"][0]["message"] |= fields
    return status, body, headers


@pytest.fixture
def predict(cli, tmp_path):
    def run(*flags, rows=("red", "blue", "yellow"), model="m"):
        source = as_source(write_table(tmp_path / "t.csv", rows))
        cli("predict", *source, f"--model={model}", f"--out={tmp_path}/p.jsonl", *flags)
        return sorted(lines_of(tmp_path / "p.jsonl"), key=lambda line: int(line["id"].partition("_")[2]))

    return run


MANY = [{"answer": COLOURS[n % 3], "question": f"What color is number {n}?"} for n in range(300)]


@pytest.mark.parametrize(
    "reply",
    [
        completion("<think>hm</think>red"),
        completion(
            [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}, {"type": "text", "text": "red"}]
        ),
        with_message(content="red", reasoning_content="hm"),
        with_message(content="red", reasoning="hm"),
    ],
)
def test_an_endpoints_reasoning_is_set_apart_even_in_the_cache(predict, llm, reply):
    llm.respond = lambda body: reply
    for _ in range(2):
        [line] = predict(f"--llm-url={llm.url}", "--overwrite", rows=["red"])
        assert line == {"id": "train_0", "view": "clean", "answer": "red", "raw": "<think>hm</think>red"}
    [request] = llm.requests
    assert request["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize("words", ["Unknown parameter: 'chat_template_kwargs'.", "chat_template is not supported"])
def test_a_server_without_templates_is_asked_without_that_switch(predict, llm, words):
    unknown = failure(400, words)
    llm.respond = lambda body: unknown if "chat_template_kwargs" in body else completion("red")
    assert predict(f"--llm-url={llm.url}", rows=["red"])[0]["answer"] == "red"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (failure(400, "It was flagged.", code="content_filter"), "HTTP 400 content_filter: It was flagged."),
        (completion("bl", "content_filter"), "content_filter"),
        ((200, {"choices": [{"finish_reason": "content_filter"}]}, {}), "content_filter"),
        ((200, {"error": {"message": "Upstream failed"}}, {}), "Upstream failed"),
        (completion("Okay, so", "abort"), "abort"),
        (completion("Okay, so", "model_length"), "limit of tokens"),
        (failure(504), "HTTP 504"),
        (failure(429, "Request too large for the limit of tokens a minute"), "Request too large"),
        (failure(413, "Too large"), "HTTP 413: Too large"),
        (failure(403, "Flagged by moderation"), "HTTP 403: Flagged"),
        (failure(500, "Bad tensor shape"), "HTTP 500: Bad tensor shape"),
        (failure(400, "max_completion_tokens exceeds the context left by this image"), "exceeds the context"),
        (completion(None, refusal="I will not."), "I will not."),
        (completion(""), "reply is empty"),
        (completion("Let me think", "length"), "limit of tokens"),
        (failure(400, TOO_MANY_TOKENS, param="max_completion_tokens"), TOO_MANY_TOKENS),
    ],
)
def test_one_row_that_fails_is_recorded_and_the_run_finishes(predict, llm, cli, tmp_path, fault, reason):
    llm.respond = lambda body: fault if colour_in(body) == "blue" else completion(colour_in(body))
    for _ in range(2):
        red, blue, yellow = predict(f"--llm-url={llm.url}", "--set=llm.retries=1")
        assert (red["answer"], blue["answer"], yellow["answer"]) == ("red", "", "yellow") and reason in blue["error"]
    assert {body["max_completion_tokens"] for body in llm.requests} == {16}
    printed = cli("score", tmp_path / "p.jsonl", *as_source(tmp_path / "t.csv"))
    assert "66.67" in printed.out and reason in printed.err
    llm.respond = lambda body: completion(colour_in(body))
    assert predict(f"--llm-url={llm.url}")[1]["answer"] == ("" if blue.get("cut") else "blue")


def test_whole_batches_about_one_bad_photo_do_not_stop_the_run(predict, llm):
    llm.respond = lambda body: failure(413) if colour_in(body) == "blue" else completion("red")
    lines = predict(f"--llm-url={llm.url}", rows=MANY)
    assert [bool(line.get("error")) for line in lines] == [row["answer"] == "blue" for row in MANY]
    assert predict(f"--llm-url={llm.url}", rows=MANY) == lines


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (completion("Okay, the user wants", "length"), "cut at 16 tokens.*Okay, the user.*--max-tokens 2048"),
        (failure(400, TOO_MANY_TOKENS), "Could not finish the message.*--max-tokens"),
        (with_message(content="", reasoning_content="red"), "reasoning, and no answer.*reasoning parser"),
        (failure(400, "This model takes no images"), "takes no images"),
        (failure(400, "max_completion_tokens must be at least 32"), "at least 32.*--max-tokens"),
        (failure(413, "Too large"), "Too large.*photos are too large"),
        (failure(403, "Project does not have access to model"), "Project does not have access.*access to m,"),
        (failure(429, "Over budget", code="project_spend_limit_exceeded"), "spending limit.*Over budget"),
    ],
)
def test_a_failure_of_every_row_stops_early_and_leaves_nothing_in_the_way(predict, llm, fault, message):
    llm.respond = lambda body: fault
    with pytest.raises(BuildStopped, match=message) as caught:
        predict(f"--llm-url={llm.url}", rows=MANY)
    assert len(llm.requests) < 50 and "OPENAI_API_KEY" not in str(caught.value)
    llm.respond = lambda body: completion("red")
    assert len(predict(f"--llm-url={llm.url}", "--max-tokens=2048", rows=MANY[:2])) == 2
    assert llm.requests[-1]["max_completion_tokens"] == 2048


def test_a_server_that_breaks_halfway_stops_the_run(predict, llm, tmp_path):
    llm.respond = lambda body: completion("red") if len(llm.requests) <= 80 else failure(400, "Model unloaded")
    with pytest.raises(BuildStopped, match="Model unloaded"):
        predict(f"--llm-url={llm.url}", rows=MANY)
    assert [line["answer"] for line in lines_of(tmp_path / "p.jsonl")] == ["red"] * 80


def test_a_few_photos_that_make_the_model_talk_do_not_stop_the_run(predict, llm):
    llm.respond = lambda body: completion("<think>hm", "length") if colour_in(body) == "blue" else completion("red")
    rows = [row | {"answer": "blue" if number < 40 else "red"} for number, row in enumerate(MANY)]
    assert [bool(line.get("cut")) for line in predict(f"--llm-url={llm.url}", rows=rows)] == [True] * 40 + [False] * 260


def test_a_quoted_question_is_not_taken_for_a_rejected_parameter(predict, llm):
    flagged = failure(400, "Flagged: What temperature is shown?")
    llm.respond = lambda body: flagged if colour_in(body) == "blue" else completion("red")
    predict(f"--llm-url={llm.url}", rows=[{"answer": "blue", "question": "What temperature is shown?"}, *MANY[::3]])
    assert {body.get("temperature") for body in llm.requests} == {0}


def fussy(images, questions):
    if "blue" in map(colour_of, images):
        raise ValueError("no blue, please")
    return [2 if colour_of(image) == "white" else f"<answer>{colour_of(image)}</answer>" for image in images]


def test_a_callable_that_raises_on_one_row(predict):
    red, blue, yellow, white = predict(rows=["red", "blue", "yellow", "white"], model="tests.test_replies:fussy")
    assert white["error"] == "the model returned 2, not a string"
    assert (red["answer"], yellow["raw"]) == ("red", "<answer>yellow</answer>")
    assert "ValueError: no blue, please (test_replies.py, line" in blue["error"]
    with pytest.raises(BuildStopped, match="no blue, please"):
        predict("--overwrite", rows=["blue"], model="tests.test_replies:fussy")


def test_vilt_passes_over_a_banner(predict, tmp_path):
    Image.new("RGB", (728, 30), "blue").save(tmp_path / "blue.bmp")
    red, banner, yellow = predict(model=tiny.saved(tiny.vilt, tmp_path / "model"))
    assert red["answer"] and yellow["answer"] and "the model raised" in banner["error"]


THOUGHTS = "is it red " * 7


@pytest.fixture(scope="module")
def thinkers(tmp_path_factory):
    """Chat models that reason for 21 tokens, in a block that the template opens. One template has a switch."""
    always, switch = "<think>", "{{ '<think> </think>' if enable_thinking is false else '<think>' }}"
    script = {"<think>": f"{THOUGHTS} </think> red", "<think> </think>": "red"}
    return {
        name: tiny.saved(lambda end=end: tiny.taught_llava(end, script), tmp_path_factory.mktemp(name))
        for name, end in (("always", always), ("switch", switch))
    }


def test_a_local_models_thinking_is_switched_off(predict, thinkers):
    assert predict(rows=["red"], model=thinkers["switch"]) == [{"id": "train_0", "view": "clean", "answer": "red"}]
    with pytest.raises(InputError, match="thinking was False and is now True"):
        predict("--set=llm.reasoning_effort=high", rows=["red"], model=thinkers["switch"])


def test_a_local_model_that_must_think_is_given_room(predict, thinkers):
    with pytest.raises(BuildStopped, match="--max-tokens"):
        predict(rows=["red"], model=thinkers["always"])
    [line] = predict("--max-tokens=40", rows=["red"], model=thinkers["always"])
    assert (line["answer"], line["raw"]) == ("red", f"{THOUGHTS}</think> red")


def test_a_large_photo_is_capped_for_qwen(predict, tmp_path, monkeypatch):
    folder, grids = tiny.saved(tiny.qwen, tmp_path / "model"), []
    generate = tiny.hf.Qwen2_5_VLForConditionalGeneration.generate

    def watched(model, **inputs):
        grids.append(inputs["image_grid_thw"])
        return generate(model, **inputs)

    monkeypatch.setattr(tiny.hf.Qwen2_5_VLForConditionalGeneration, "generate", watched)
    Image.new("RGB", (2000, 1500), "red").save(tmp_path / "red.bmp")
    predict("--allow-cut", "--max-tokens=1", rows=["red"], model=folder)
    assert 1_500_000 < grids[0].prod() * 14**2 <= 1_605_632
    assert json.loads((tmp_path / "p.jsonl.meta.json").read_text())["model"]["max_pixels"] == 1_605_632


def test_a_model_that_does_not_fit_the_gpu_gets_a_message(predict, tmp_path, monkeypatch):
    folder = tiny.saved(tiny.vilt, tmp_path / "model")

    def too_large(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(tiny.hf.ViltForQuestionAnswering, "to", too_large)
    with pytest.raises(InputError, match="too little free memory to load"):
        predict(model=folder)
