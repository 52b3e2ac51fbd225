"""Files of predictions that other programs wrote."""

import gzip
import json

import pytest

import vqagen
from tests.colours import QUESTION, as_source, write_lines, write_table
from vqagen import InputError

RIGHT = [{"id": "train_0", "answer": "red"}, {"id": "train_1", "answer": "blue"}]


@pytest.fixture
def score(cli, tmp_path):
    def run(lines, *flags, rows=("red", "blue")):
        path = lines if not isinstance(lines, list) else write_lines(tmp_path / "p.jsonl", lines)
        return json.loads(cli("score", path, *as_source(write_table(tmp_path / "t.csv", rows)), "--json", *flags).out)

    return run


@pytest.mark.parametrize(
    "key",
    [
        "prediction",
        "text",
        "pred",
        "model_answer",
        "Response",
        "generatedText",
        "blip",
        "pred_with_ocr",
        "predicted_target",
        "model_says",
        "model_label",
        "raw",
    ],
)
def test_a_label_beside_the_prediction_is_never_scored(score, key):
    lines = [line | {key: "WRONG"} for line in RIGHT]
    with pytest.raises(InputError, match=rf"(?s)(?=.*'answer')(?=.*'{key}').*--answer-key"):
        score(lines)
    assert score(lines, f"--answer-key={key}")["accuracy"] == {"clean": 0}
    assert score(lines, "--answer-key=answer")["accuracy"] == {"clean": 100}


@pytest.mark.parametrize(
    ("label", "beside"), [("2", {"llava": 9}), ("yes", {"prediction": False}), ("red", {"metadata": {"pred": "blue"}})]
)
def test_nor_is_one_beside_a_prediction_that_is_no_string(score, label, beside):
    with pytest.raises(InputError, match="--answer-key"):
        score([{"id": "train_0", "answer": label} | beside], rows=[{"image": "a.bmp", "answer": label}])


def test_a_line_that_lacks_the_prediction_does_not_fall_back_on_its_label(score):
    lines = [RIGHT[0] | {"prediction": "red"}, RIGHT[1]]
    with pytest.raises(InputError, match=r"line 2.*--answer-key"):
        score(lines)
    report = score(lines, "--answer-key=prediction")
    assert (report["accuracy"], report["answers"]["unanswered"]["count"]) == ({"clean": 50}, 1)
    with pytest.raises(InputError, match=r"No line.*'guess'"):
        score(lines, "--answer-key=guess")


def test_keys_that_agree_or_are_no_prediction_need_no_flag(score):
    extras = {"question": QUESTION, "prompt": "Say.", "answer_id": "x7", "model_id": "m", "gt_answer": "green"}
    extras |= {"metadata": {}, "image": "a.jpg", "latency": 0.25, "confidence": float("nan"), "answer_type": "other"}
    report = score([line | extras | {"question_id": line["id"], "prediction": line["answer"]} for line in RIGHT])
    assert (report["accuracy"], report["warnings"]) == ({"clean": 100}, [])


@pytest.mark.parametrize("key", ["question_id", "questionId", "qid", "sample_id"])
def test_a_running_number_beside_the_id_is_never_used(score, key):
    rows = [{"id": 2, "answer": "red"}, {"id": 1, "answer": "blue"}]
    lines = [{"id": 1, key: 2, "answer": "red"}, {"id": 2, key: 1, "answer": "blue"}]
    with pytest.raises(InputError, match=f"'id' and '{key}'.*--id-key"):
        score(lines, rows=rows)
    assert score(lines, f"--id-key={key}", rows=rows)["accuracy"] == {"clean": 100}


def test_a_sources_own_long_ids_are_not_taken_for_an_exports(score):
    rows = [{"id": 10**15 + 1, "answer": "red"}]
    assert score(rows, rows=rows)["accuracy"] == {"clean": 100}


def test_an_accent_may_be_written_apart(score):
    rows = [{"image": "a.bmp", "answer": "caf\xe9"}]
    assert score([{"id": "train_0", "answer": "cafe\u0301"}], rows=rows)["accuracy"] == {"clean": 100}


LAYOUTS = {
    "lines.jsonl": "".join(json.dumps(line) + "\r\n\r\n" for line in RIGHT).encode("utf-8-sig"),
    "list.json": json.dumps([line | {"confidence": float("nan")} for line in RIGHT]).encode(),
    "wide.json": json.dumps(RIGHT, indent=2).encode("utf-16"),
    "objects.json": "".join(json.dumps(line, indent=2) for line in RIGHT).encode(),
    "packed.jsonl.gz": gzip.compress("\n".join(map(json.dumps, RIGHT)).encode()),
}


@pytest.mark.parametrize("block", [38, 10**6], ids=["streamed", "whole"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_reads_alike_at_any_size(score, tmp_path, monkeypatch, name, block):
    monkeypatch.setattr("vqagen.core.json_files.BLOCK_CHARACTERS", block)
    monkeypatch.setattr("vqagen.evaluation.predictions._CHUNK", 1)
    (tmp_path / name).write_bytes(LAYOUTS[name])
    report = score(tmp_path / name)
    assert (report["accuracy"], report["warnings"]) == ({"clean": 100}, [])
    (tmp_path / name).write_bytes(LAYOUTS[name][:-8])
    with pytest.raises(InputError, match=r"not valid JSON|Cannot read"):
        score(tmp_path / name)


def test_a_repeat_is_known_across_chunks(score, monkeypatch):
    monkeypatch.setattr("vqagen.evaluation.predictions._CHUNK", 1)
    report = score([*RIGHT, RIGHT[0], RIGHT[1] | {"answer": "", "error": "timed out"}])
    assert (report["accuracy"], report["faults"]["conflicting"]["count"]) == ({"clean": 100}, 0)


@pytest.mark.parametrize(
    ("fields", "kind", "shown"),
    [
        ({"answer": " "}, "empty", "answers are empty"),
        ({"answer": None}, "empty", "answers are empty"),
        ({"answer": "The color is red."}, "wordy", "'The color is red.', where the label is"),
        ({"answer": QUESTION}, "echoed", "repeat the question"),
        ({"answer": "", "error": "HTTP 413"}, "unanswered", "HTTP 413"),
        ({"answer": "", "error": "too long", "cut": True}, "cut", "--max-tokens"),
    ],
)
def test_a_zero_is_explained(score, cli, tmp_path, fields, kind, shown):
    report = score([line | fields for line in RIGHT])
    assert report["accuracy"] == {"clean": 0}
    assert {name: fault["count"] for name, fault in report["answers"].items() if fault["count"]} == {kind: 2}
    [warning] = report["warnings"]
    assert "2 of 2" in warning and shown in warning
    assert kind in cli("score", tmp_path / "p.jsonl", *as_source(tmp_path / "t.csv")).out.splitlines()[1]


def test_a_zero_of_any_other_cause_gets_an_example(score):
    [warning] = score([line | {"answer": "B"} for line in RIGHT])["warnings"]
    assert "no answer of the clean view is right. For train_1 it is 'B', where the label is 'blue'" in warning


def test_counts_that_pandas_wrote_as_floats_are_named(score, caplog):
    rows = [{"image": "a.bmp", "answer": count} for count in ("2.0", "3.0")]
    [warning] = score([{"id": "train_0", "answer": "2"}, {"id": "train_1", "answer": 3}], rows=rows)["warnings"]
    assert "'2', where the label is '2.0'" in warning and "pandas" in warning
    assert "2 of 2 answers are written like '2.0'" in caplog.text


def test_ids_that_two_splits_share_need_a_split(score):
    rows = [{"id": 1, "answer": "red", "split": "train"}, {"id": 1, "answer": "blue", "split": "val"}]
    for_val = [{"id": 1, "answer": "blue"}]
    with pytest.raises(InputError, match=r"train or val.*--split"):
        score(for_val, rows=rows)
    assert score(for_val, "--split=val", rows=rows)["accuracy"] == {"clean": 100}
    assert score([for_val[0] | {"split": "val"}], rows=rows)["accuracy"] == {"clean": 100}
    for_both = [{"id": 1, "answer": "red"}, {"id": "1~2", "answer": "blue"}]
    assert score(for_both, rows=rows)["accuracy"] == {"clean": 100}
    with pytest.raises(InputError, match="Leave out --split"):
        score(for_both, "--split=val", rows=rows)


@pytest.mark.parametrize("view", ["joint", "image", "question"])
@pytest.mark.parametrize("flags", ["--image-shifts=fog", "--question-shifts=indian_critic", "--skip-risky"])
def test_score_takes_the_filters_of_an_export(built, cli, tmp_path, view, flags):
    if (view, flags[2:7]) in (("image", "quest"), ("question", "image"), ("question", "skip-")):
        flags = "--split=val"
    cli("export", built, "--format=vqa", f"--view={view}", f"--out={tmp_path}/vqa", flags)
    labels = [
        each for path in tmp_path.glob("vqa/*annotations.json") for each in json.loads(path.read_text())["annotations"]
    ]
    results = [{"question_id": label["question_id"], "answer": label["multiple_choice_answer"]} for label in labels]
    path = write_lines(tmp_path / "results.json", [results])
    report = json.loads(cli("score", built, path, flags, "--json").out)
    assert (report["accuracy"], report["views"][view]["rows"], report["warnings"]) == ({view: 100}, len(labels), [])
    assert flags == "--split=val" or flags.replace("=", " ") in cli("score", built, path).err


def test_a_filter_narrows_every_view_of_a_whole_file(built, cli, tmp_path):
    lines = [
        {"id": row["id"], "view": view, "answer": "no idea" if row["image_shift"] == "fog" else row["answer"]}
        for view in ("clean", "image", "question", "joint")
        for row in vqagen.load(built, "val", view)
    ]
    flags = ["--image-shifts=contrast", "--question-shifts=british_critic", "--json"]
    report = json.loads(cli("score", built, write_lines(tmp_path / "p.jsonl", lines), *flags).out)
    assert (list(report["accuracy"].values()), report["warnings"]) == ([100] * 4, [])
    assert report["joint_excess"]["excess"]["value"] == 0 and list(report["matrix"]) == ["contrast"]


def test_relative_corruption_error_compares_the_same_questions(build, out, cli, tmp_path):
    build(image_shifts="fog,pixelate", settings={"risk.action": "drop"})
    rows = [(view, row) for view in ("clean", "image") for row in vqagen.load(out, view=view)]
    kept = {row["question_id"] for view, row in rows if row["image_shift"] == "fog"}
    assert 0 < len(kept) < sum(view == "clean" for view, _ in rows)

    def written(name, is_right):
        lines = [{"id": r["id"], "view": v, "answer": r["answer"] if is_right(v, r) else "x"} for v, r in rows]
        return write_lines(tmp_path / name, lines)

    # The model loses nothing under fog: it is wrong only on the questions that fog drops.
    model = written("model.jsonl", lambda view, row: row["question_id"] in kept)
    baseline = written("base.jsonl", lambda view, row: view == "clean")
    report = json.loads(cli("score", out, model, f"--baseline={baseline}", "--json").out)
    assert report["corruption_error"]["relative_mce"] == 0
