import base64
import json
from collections import Counter

import pytest
import transformers

import vqagen
from tests import tiny_vision_models as tiny
from tests.llm_server import completion, failure
from tests.sources import QUESTIONS, lines_of, photo_path, rows_of
from vqagen import BuildStopped, InputError
from vqagen.core.codec import open_image
from vqagen.core.metrics.posing import SHORT_ANSWER
from vqagen.models.answering.blip import Blip
from vqagen.models.answering.interface import Generation
from vqagen.models.answering.opening import open_model

ASKED = []


def oracle(images, questions):
    if len(ASKED) == oracle.fails_after:
        raise MemoryError
    ASKED.extend(zip((image.tobytes() for image in images), questions, strict=True))
    return [next(answer for text, answer in QUESTIONS if text[1:] in question) for question in questions]


@pytest.fixture
def predict(built, cli, tmp_path):
    ASKED.clear()
    oracle.fails_after = None

    def run(*flags, model="tests.test_predict:oracle", dataset=(built,), out=tmp_path / "p.jsonl"):
        cli("predict", *dataset, f"--model={model}", f"--out={out}", *flags)
        return lines_of(out)

    return run


def test_every_view_is_answered_once_across_a_crash(built, predict, cli, tmp_path):
    oracle.fails_after = 40
    with pytest.raises(MemoryError):
        predict("--split=val", "--batch-size=4")
    with (tmp_path / "p.jsonl").open("a") as file:
        file.write('{"id": "cut sho')
    oracle.fails_after = None
    lines = predict("--split=val")
    assert Counter(line["view"] for line in lines) == {"clean": 8, "image": 48, "question": 16, "joint": 48}
    assert predict("--split=val") == lines and len(ASKED) == len(set(ASKED)) == 120
    report = json.loads(cli("score", built, tmp_path / "p.jsonl", "--json").out)
    assert set(report["accuracy"].values()) == {100} and not report["warnings"]
    with pytest.raises(InputError, match="splits was"):
        predict("--split=train")


def test_identical_pairs_are_asked_once(build, out, predict):
    build()
    assert len(predict(dataset=[out])) == 50 and len(ASKED) == 30


def test_a_sample_keeps_questions_whole_and_is_scored_as_one(built, predict, cli, tmp_path, build, out):
    lines = predict("--sample=3", "--seed=1")
    assert list(Counter(line["id"].partition("-")[0] for line in lines).values()) == [15] * 3
    assert predict("--sample=3", out=tmp_path / "other.jsonl") != lines
    report = json.loads(cli("score", built, tmp_path / "p.jsonl", "--json").out)
    assert (report["questions"], report["accuracy"]["joint"], report["warnings"]) == (3, 100, [])
    build()
    with pytest.raises(InputError, match="another build"):
        cli("score", out, tmp_path / "p.jsonl")


def test_a_source_directly(data, predict, cli, tmp_path):
    photo_path(data, "val", 1002).write_text("oops")
    source = ["--source=vqa_v2", f"--data={data}", "--split=val"]
    answered = {line["id"]: "error" not in line for line in predict(dataset=source)}
    assert answered == {"1001000": True, "1001001": True, "1002000": False, "1002001": False}
    assert json.loads(cli("score", tmp_path / "p.jsonl", *source, "--json").out)["accuracy"] == {"clean": 50}


def test_someone_elses_file_is_kept(predict, tmp_path):
    (tmp_path / "p.jsonl").write_text("precious")
    with pytest.raises(InputError, match="not written by vqagen"):
        predict()
    assert (tmp_path / "p.jsonl").read_text() == "precious"


@pytest.mark.parametrize("make", [tiny.vilt, tiny.blip, tiny.llava])
def test_transformers_models_answer_the_same_in_any_batch(predict, tmp_path, make, built):
    folder, flags = tiny.saved(make, tmp_path / "model"), ["--split=val", "--views=clean,question", "--allow-cut"]
    together = predict(*flags, model=folder)
    assert predict(*flags, "--batch-size=1", model=folder, out=tmp_path / "alone.jsonl") == together
    assert len(together) == 24 and len({line["answer"] for line in together}) > 1
    notes = json.loads((tmp_path / "p.jsonl.meta.json").read_text())["model"]
    assert notes.get("instruction") == {tiny.vilt: None, tiny.blip: "", tiny.llava: SHORT_ANSWER}[make]
    with open_model(str(folder), Generation("")) as model:
        [answer] = model.answer([rows_of(built)[0]["image"]["bytes"]], ["Is <image> a cat? " * 20])
    assert not answer.error or answer.cut


def test_blip_takes_an_instruction_that_is_asked_for(predict, tmp_path):
    folder, flags = tiny.saved(tiny.blip, tmp_path / "model"), ["--split=val", "--views=clean"]
    bare = predict(*flags, model=folder, out=tmp_path / "bare.jsonl")
    assert predict(*flags, "--instruction=What color is it?", model=folder) != bare


def test_a_model_without_an_answer_head_is_refused(predict, tmp_path):
    with pytest.raises(InputError, match="not trained to answer"):
        predict(model=tiny.saved(lambda: tiny.vilt(transformers.ViltModel), tmp_path / "model"))


def test_endpoint(built, predict, llm):
    llm.respond = lambda body: failure(400, "This model takes no images")
    flags = ["--split=val", "--views=clean", f"--llm-url={llm.url}"]
    with pytest.raises(BuildStopped, match="takes no images"):
        predict(*flags, model="test-model")
    llm.respond, llm.requests = lambda body: completion(body["messages"][0]["content"][1]["text"]), []
    expected = [f"{sample['question']}\n{SHORT_ANSWER}" for sample in vqagen.load(built, "val", "clean")]
    assert [line["answer"] for line in predict(*flags, model="test-model")] == expected
    sent = {
        base64.b64decode(body["messages"][0]["content"][0]["image_url"]["url"].split(",")[1]) for body in llm.requests
    }
    assert sent == {row["source_image"]["bytes"] for row in rows_of(built) if int(row["image_id"]) > 1000}
    assert {body["temperature"] for body in llm.requests} == {0}


def test_an_interrupted_run_has_whole_questions(built, predict, tmp_path):
    oracle.fails_after = 68
    with pytest.raises(MemoryError):
        predict("--split=val", "--batch-size=4")
    rows_by_question = Counter(line["id"].partition("-")[0] for line in lines_of(tmp_path / "p.jsonl"))
    assert list(rows_by_question.values())[:4] == [15] * 4 and len(rows_by_question) <= 6


@pytest.mark.parametrize(
    ("make", "encoder"),
    [
        (tiny.blip, transformers.BlipVisionModel),
        (tiny.llava, transformers.CLIPVisionModel),
        (tiny.qwen, transformers.models.qwen2_5_vl.modeling_qwen2_5_vl.Qwen2_5_VisionTransformerPretrainedModel),
    ],
)
def test_each_image_is_encoded_once_and_the_answers_are_those_of_plain_generation(
    built, predict, tmp_path, monkeypatch, make, encoder
):
    folder, passes, forward = tiny.saved(make, tmp_path / "model"), [], encoder.forward
    monkeypatch.setattr(encoder, "forward", lambda *args, **options: passes.append(1) or forward(*args, **options))
    flags = ["--split=val", "--sample=2", "--allow-cut", "--max-tokens=3", "--batch-size=4"]
    lines = predict(*flags, model=folder)
    rows = [row for row in rows_of(built) if row["question_id"] in {line["id"] for line in lines}]
    assert len(passes) == len({row[column]["bytes"] for row in rows for column in ("image", "source_image")})
    if make is tiny.blip:
        model = transformers.BlipForQuestionAnswering.from_pretrained(folder)
        processor = transformers.AutoProcessor.from_pretrained(folder)
        answers = {line["id"]: line["answer"] for line in lines if line["view"] == "joint"}
        for row in rows:
            inputs = processor(open_image(row["image"]["bytes"]), row["question"], return_tensors="pt")
            written = model.generate(**inputs, max_new_tokens=3)[0]
            assert answers[row["id"]] == processor.decode(written, skip_special_tokens=True)
    else:
        monkeypatch.setattr("vqagen.models.answering.chat_models._ENCODE_IMAGES_APART", ())
        assert predict(*flags, model=folder, out=tmp_path / "plain.jsonl") == lines


def test_every_device_answers_and_the_file_is_that_of_one(predict, tmp_path, monkeypatch):
    folder, flags = tiny.saved(tiny.blip, tmp_path / "model"), ["--split=val", "--max-tokens=3", "--batch-size=4"]
    alone, copies, run = predict(*flags, model=folder, out=tmp_path / "alone.jsonl"), set(), Blip.run
    monkeypatch.setattr("vqagen.models.answering.local.usable_devices", lambda: ["cpu"] * 3)
    monkeypatch.setattr(Blip, "run", lambda copy, prepared: copies.add(copy) or run(copy, prepared))
    assert predict(*flags, model=folder) == alone and len(copies) == 3
