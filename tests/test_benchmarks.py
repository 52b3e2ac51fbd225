"""Today's benchmarks, from build to score."""

import csv
import json
import re
import runpy
import shutil

import datasets
import openpyxl
import pandas as pd
import pytest

import vqagen
from tests import benchmark_layouts as layouts
from tests.benchmark_layouts import HINT, LAYOUTS, OPTIONS, kit_rows, write_tsv
from tests.colours import QUESTION, write_lines
from tests.llm_server import LLMServer
from tests.sources import lines_of, rows_of
from vqagen import InputError
from vqagen.core.metrics.posing import OPTION_LETTER, SINGLE_WORD
from vqagen.sources import open_source

POSED = f"{HINT}\nLook well.\n{QUESTION}\nA. green\nB. yellow\nC. red\nD. blue"
VIEWS = ("clean", "image", "question", "joint")


def build(source, data, out, scheduler, **options):
    shifts = {"image_shifts": "pixelate", "question_shifts": "none"}
    return vqagen.build(source, data, out, scheduler=scheduler, progress=False, **shifts | options)


def predicted(cli, out, model, *flags, folder=None):
    path = (folder or out.parent) / f"{model}.jsonl"
    cli("predict", out, f"--model=tests.benchmark_layouts:{model}", f"--out={path}", *flags)
    return path


def scored(cli, *arguments):
    return json.loads(cli("score", *arguments, "--json").out)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_a_perfect_model_gets_100_and_an_empty_or_wrong_one_0(layout, tmp_path, out, scheduler, cli):
    (tmp_path / "source").mkdir()
    manifest = build(*layout(tmp_path / "source"), out, scheduler)
    assert (manifest["source"]["metric"], manifest["counts"]["questions"]) == (LAYOUTS[layout], 4)
    assert manifest["counts"]["skipped"] == (layout in (layouts.mmmu, layouts.scienceqa))
    assert all("\n" not in row["question"] and "<image" not in row["question"] for row in rows_of(out))
    for model, expected in (("perfect", 100), ("empty", 0), ("wrong", 0)):
        report = scored(cli, out, predicted(cli, out, model))
        assert (report["metric"], set(report["accuracy"].values())) == (LAYOUTS[layout], {expected})
    tables = csv.DictReader(cli("score", out, out.parent / "perfect.jsonl", "--format=csv").out.splitlines())
    assert all(f"(metric: {LAYOUTS[layout]}" in row["table"] for row in tables)
    has_small_text = bool(re.search("doc|chart|text|mmmu|mmstar|science|ai2d", layout.__name__))
    assert {row["answer_risk"] for row in rows_of(out)} == {"text" if has_small_text else None}


@pytest.fixture(scope="module")
def choices(tmp_path_factory, scheduler):
    """Four questions with options, in all four views."""
    folder = tmp_path_factory.mktemp("choices")
    options = {"image_shifts": "pixelate,contrast", "question_shifts": "indian_critic,british_critic"}
    with LLMServer() as llm:
        data = write_tsv(folder / "own.tsv", kit_rows())
        build(
            "vlmevalkit", data, folder / "out", scheduler, llm_url=llm.url, settings={"guard.enabled": False}, **options
        )
        asked = json.dumps(llm.requests)
    assert QUESTION in asked and "yellow" not in asked and HINT not in asked
    return folder / "out"


def test_options_and_context_are_fields_and_stay_as_they_are(choices):
    rows = rows_of(choices)
    assert all(row["question"] != QUESTION and row["choices"] == OPTIONS for row in rows)
    assert {row["answer"] for row in rows} == set(OPTIONS) and {row["context"] for row in rows} == {
        f"{HINT}\nLook well."
    }


def test_each_kind_of_question_gets_its_instruction(choices, cli, llm, tmp_path, out, scheduler):
    build(*layouts.chartqa(tmp_path), out, scheduler)
    llm.respond = lambda body: (200, {"choices": [{"message": {"content": "C"}, "finish_reason": "stop"}]}, {})

    def texts(dataset, *flags):
        llm.requests.clear()
        common = ["--views=clean", "--model=m", f"--llm-url={llm.url}", f"--out={tmp_path}/p.jsonl", "--overwrite"]
        cli("predict", dataset, *common, *flags)
        return {body["messages"][0]["content"][1]["text"] for body in llm.requests if "messages" in body}

    assert f"{POSED}\n{OPTION_LETTER}" in texts(choices)
    assert f"{POSED}\nBe brief." in texts(choices, "--instruction=Be brief.")
    assert f"{layouts.CHART_QUESTION}\n{SINGLE_WORD}" in texts(out)


def test_circular_evaluation_exposes_a_liking_for_one_letter(choices, cli, tmp_path):
    plain = scored(cli, choices, predicted(cli, choices, "always_a", folder=tmp_path))
    assert (plain["circular"], plain["accuracy"]) == (False, dict.fromkeys(VIEWS, 25))
    before = lines_of(tmp_path / "always_a.jsonl")
    path = predicted(cli, choices, "always_a", "--circular", folder=tmp_path)
    assert lines_of(path)[: len(before)] == before and len(lines_of(path)) == 4 * len(before)
    circular = scored(cli, choices, path)
    assert circular["accuracy"] == dict.fromkeys(VIEWS, 0) and circular["views"]["joint"]["unrotated"]["value"] == 25
    assert "(metric: choice, circular)" in cli("score", choices, path).out
    with pytest.raises(InputError, match="circular was True"):
        predicted(cli, choices, "always_a", folder=tmp_path)
    with pytest.raises(InputError, match="do not compare"):
        cli("score", choices, path, predicted(cli, choices, "perfect", folder=tmp_path))


def test_a_circular_run_resumes_and_a_missing_rotation_is_wrong(choices, cli, tmp_path):
    path = predicted(cli, choices, "perfect", "--circular", folder=tmp_path)
    whole = lines_of(path)
    report = scored(cli, choices, path)
    assert report["accuracy"] == dict.fromkeys(VIEWS, 100) and report["consensus"]["groups"] == 0
    assert report["views"]["joint"]["shifted"]["flips"] == 0 and not report["warnings"]
    write_lines(path, [line for line in whole if (line["view"], line["id"], line.get("rotation")) != ("clean", "0", 3)])
    report = scored(cli, choices, path)
    assert (report["accuracy"]["clean"], report["faults"]["missing"]["count"]) == (75, 1)
    assert scored(cli, choices, path, "--only-answered")["questions"] == 3
    write_lines(path, whole[:9])
    predicted(cli, choices, "perfect", "--circular", folder=tmp_path)
    assert sorted(lines_of(path), key=str) == sorted(whole, key=str)


def test_flips_go_by_the_option_and_unreadable_replies_are_counted(choices, cli, tmp_path):
    def reply(row, view):
        if view == "image" and row["answer"] == "red":
            return "Either A or C."
        return layouts.letter(row["answer"]) if view == "clean" else f"I think it is {row['answer']}."

    lines = [
        {"id": row["id"], "view": view, "answer": reply(row, view)}
        for view in ("clean", "image")
        for row in vqagen.load(choices, view=view)
    ]
    report = scored(cli, choices, write_lines(tmp_path / "p.jsonl", lines))
    shifted = report["views"]["image"]["shifted"]
    assert (shifted["flips"], shifted["drop"]["value"], report["answers"]["unreadable"]["count"]) == (25, 25, 2)
    assert report["answers"]["wordy"]["count"] == 0 and "Either A or C" in report["warnings"][0]


def test_popes_figures_and_the_choice_of_metric(tmp_path, out, scheduler, cli):
    build(*layouts.pope(tmp_path), out, scheduler)
    replies = ["Yes, there is.", "yes", "I cannot tell.", "No"]
    path = write_lines(tmp_path / "p.jsonl", [{"question_id": n, "text": text} for n, text in enumerate(replies)])
    report = scored(cli, out, path)
    assert report["accuracy"] == {"clean": 50} and report["answers"]["unreadable"]["count"] == 1
    assert report["views"]["clean"]["pope"] == {"precision": 50, "recall": 100, "f1": 66.6667, "yes_share": 50}
    assert scored(cli, out, path, "--metric=exact")["accuracy"] == {"clean": 25}
    assert scored(cli, path, "--source=pope", f"--data={tmp_path}")["accuracy"] == {"clean": 50}
    with pytest.raises(InputError, match="has options"):
        cli("score", out, path, "--metric=choice")
    with pytest.raises(InputError, match="options to rotate"):
        predicted(cli, out, "perfect", "--circular")
    with pytest.raises(InputError, match=r"source\.metric was unset and is now exact"):
        build("pope", tmp_path, out, scheduler, settings={"source.metric": "exact"})


def test_a_long_question_is_kept_and_marked(tmp_path, out, scheduler, llm):
    rows = kit_rows()[:3]
    rows[1]["question"], rows[2]["question"] = "Is it so? " * 800, "Is it so? " * 801
    options = {"question_shifts": "british_critic", "llm_url": llm.url, "settings": {"guard.enabled": False}}
    counts = build("vlmevalkit", write_tsv(tmp_path / "t.tsv", rows), out, scheduler, **options)["counts"]
    assert (counts["questions"], counts["not_rewritten"], counts["skipped"]) == (2, 1, 1)
    short, long = sorted(rows_of(out), key=lambda row: row["question_id"])
    assert (short["question_shift"], long["question_shift"]) == ("british_critic", "none")
    assert json.loads(long["metadata"]) == {"not_rewritten": "too_long"} and "Is it so" not in json.dumps(llm.requests)


def test_a_rewrite_that_favours_an_option_is_rejected(tmp_path, out, scheduler, llm):
    options = {"question_shifts": "british_critic", "llm_url": llm.url, "settings": {"guard.enabled": False}}
    build("vlmevalkit", write_tsv(tmp_path / "t.tsv", kit_rows()[:1]), out, scheduler, **options)
    [row] = rows_of(out)
    new_word = max(set(row["question"].split()) - set(QUESTION.split()), key=len)
    data = write_tsv(tmp_path / "t.tsv", [kit_rows()[0] | {"A": new_word}])
    build("vlmevalkit", data, out, scheduler, overwrite=True, **options)
    assert [row["question"] for row in rows_of(out)] == [QUESTION]
    assert [reject["reason"] for reject in lines_of(out / "rejected.jsonl")] == ["favours_option"]


def test_every_export_shows_the_options(choices, cli, tmp_path):
    for name in ("vqa", "llava", "webdataset"):
        cli("export", choices, f"--format={name}", "--view=clean", f"--out={tmp_path / name}")
    questions = json.loads((tmp_path / "vqa/v2_OpenEnded_mscoco_dev_questions.json").read_text())["questions"]
    assert {(each["question"], *each["multiple_choices"]) for each in questions} == {(POSED, *OPTIONS)}
    chats = json.loads((tmp_path / "llava/dev.json").read_text())
    assert {chat["conversations"][0]["value"] for chat in chats} == {f"<image>\n{POSED}\n{OPTION_LETTER}"}
    assert {chat["id"]: chat["conversations"][1]["value"] for chat in chats} == dict(zip("0123", "CADB", strict=True))
    assert all(row["json"]["choices"] == OPTIONS for row in datasets.load_dataset(str(tmp_path / "webdataset"))["dev"])
    with pytest.raises(InputError, match="--circular is for"):
        cli("export", choices, "--format=llava", "--circular", f"--out={tmp_path}/again")


@pytest.mark.parametrize(("model", "expected"), [("perfect", 100), ("always_a", 0)])
def test_an_lmms_eval_task_is_circular_and_its_results_come_back(choices, cli, tmp_path, model, expected):
    cli("export", choices, "--format=lmms-eval", "--circular", f"--out={tmp_path}/task")
    task = runpy.run_path(str(tmp_path / "task/vqagen_task.py"))
    docs = datasets.load_dataset("parquet", data_files=str(tmp_path / "task/dev.parquet"))["train"]
    ask = getattr(layouts, model)
    results = [
        task["process_results"](doc, ask(task["doc_to_visual"](doc), [task["doc_to_text"](doc)])) for doc in docs
    ]
    assert task["circular_accuracy"]([result["accuracy"] for result in results]) == expected
    report = scored(cli, choices, write_lines(tmp_path / "p.jsonl", [result["predictions"] for result in results]))
    assert (report["circular"], report["accuracy"]) == (True, {"joint": expected})


@pytest.mark.parametrize("layout", [layouts.chartqa, layouts.docvqa, layouts.pope, layouts.realworldqa])
def test_both_evaluating_exports_carry_the_metric(layout, tmp_path, out, scheduler, cli):
    (tmp_path / "source").mkdir()
    build(*layout(tmp_path / "source"), out, scheduler)
    cli("export", out, "--format=lmms-eval", f"--out={tmp_path}/task")
    task = runpy.run_path(str(tmp_path / "task/vqagen_task.py"))
    docs = datasets.load_dataset("parquet", data_files=str(next(tmp_path.glob("task/*.parquet"))))["train"]
    results = [
        task["process_results"](doc, [layouts.right_reply(doc["image"], task["doc_to_text"](doc))]) for doc in docs
    ]
    assert task["mean_accuracy"]([result["accuracy"] for result in results]) == 100
    if layout is layouts.pope:
        assert (task["pope_f1"]([r["f1"] for r in results]), task["pope_yes_share"]([r["f1"] for r in results])) == (
            100,
            25,
        )
    cli("export", out, "--format=vlmevalkit", f"--out={tmp_path}/kit")
    source = open_source("vlmevalkit", str(next(tmp_path.glob("kit/*.tsv"))), None)
    questions = [question for photo in source.read(source.splits[0])[0] for question in photo.questions]
    assert source.scoring.metric == LAYOUTS[layout]
    assert sorted((q.text, q.answers) for q in questions) == sorted((r["question"], r["answers"]) for r in rows_of(out))


@pytest.mark.parametrize("suffix", ["xlsx", "tsv", "json"])
def test_vlmevalkits_results_come_back(choices, cli, tmp_path, suffix):
    cli("export", choices, "--format=vlmevalkit", "--circular", f"--out={tmp_path}/kit")
    [exported] = (tmp_path / "kit").iterdir()
    with pytest.raises(InputError, match="not the export"):
        cli("score", choices, exported)
    table = pd.read_csv(exported, sep="\t")
    assert len(table) == 8 * 4 and table["index"].is_unique and (table["g_index"] == table["index"] % 10**6).all()
    table = table.drop(columns="image").assign(prediction="The answer is " + table["answer"] + ".")
    table.loc[1, "prediction"] = "Failed to obtain answer via API."
    table.loc[5, "prediction"] = ""
    path = tmp_path / f"results.{suffix}"
    if suffix == "xlsx":
        table.to_excel(path, index=False)
        assert openpyxl.load_workbook(path).active.max_row == 33
    else:
        table.to_csv(path, sep="\t", index=False) if suffix == "tsv" else table.to_json(path, orient="records")
    report = scored(cli, choices, path)
    assert (report["circular"], report["accuracy"]) == (True, {"joint": 75})
    assert (report["answers"]["unanswered"]["count"], report["answers"]["empty"]["count"]) == (1, 1)


def test_results_for_another_build_are_refused_and_odd_options_stay_text(tmp_path, out, scheduler, cli):
    data = write_tsv(tmp_path / "t.tsv", [row | {"A": "None", "B": "=1+1", "C": "-5"} for row in kit_rows()])
    build("vlmevalkit", data, out, scheduler)
    cli("export", out, "--format=vlmevalkit", f"--out={tmp_path}/kit")
    table = pd.read_csv(next(tmp_path.glob("kit/*.tsv")), sep="\t")
    assert table.loc[0, ["A", "B", "C"]].tolist() == [" None", " =1+1", -5]
    table.assign(prediction=table["answer"]).to_json(tmp_path / "p.json", orient="records")
    assert scored(cli, out, tmp_path / "p.json")["accuracy"] == {"joint": 100}
    build("vlmevalkit", data, out, scheduler, image_shifts="fog", overwrite=True)
    with pytest.raises(InputError, match="another build"):
        cli("score", out, tmp_path / "p.json")


def test_the_pages_show_the_options(choices, cli, tmp_path):
    path = predicted(cli, choices, "always_a", folder=tmp_path)
    cli("report", choices, "--no-analysis", f"--predictions={path}", f"--out={tmp_path}/report.html")
    assert "metric: choice" in (tmp_path / "report.html").read_text()
    assert all(text in (tmp_path / "report.html").read_text() for text in ("<li>yellow</li>", HINT))


def test_the_survey_shows_the_options(tmp_path, out, scheduler, cli, llm):
    rows = [row | {"question": f"What color is {name}?"} for row, name in zip(kit_rows(), "WXYZ", strict=True)]
    options = {"question_shifts": "british_critic", "llm_url": llm.url, "settings": {"guard.enabled": False}}
    build("vlmevalkit", write_tsv(tmp_path / "t.tsv", rows), out, scheduler, **options)
    cli("review", out, "--sets=2", f"--out={tmp_path}/survey.html")
    page = (tmp_path / "survey.html").read_text()
    assert page.count("<li>yellow</li>") == page.count(HINT) == 2


def test_training_reads_the_options(choices, cli, tmp_path, caplog):
    cli("train", choices, "--steps=2", "--set=max_tokens=8", "--set=batch_size=4", f"--out={tmp_path}/model")
    description = json.loads((tmp_path / "model/vqagen-model.json").read_text())
    assert {"yellow", "plain"} <= description["tokenizer"]["model"]["vocab"].keys()
    assert sorted(description["answers"]) == sorted(OPTIONS) and "will not see their ends" in caplog.text
    cli("predict", choices, f"--model={tmp_path}/model", f"--out={tmp_path}/p.jsonl")
    assert scored(cli, choices, tmp_path / "p.jsonl")["answers"]["unreadable"]["count"] == 0


def test_a_build_begun_before_options_were_read_is_finished_as_it_began(tmp_path, out, scheduler, cli, monkeypatch):
    _, data = layouts.kit_with_paths(tmp_path)
    rows = [row | {"question": "So? " * 200 if n == 0 else QUESTION} for n, row in enumerate(lines_of_tsv(data))]
    write_tsv(data, rows)
    with monkeypatch.context() as patch:
        patch.setattr("vqagen.stages.build.open_source", lambda *given, **_: open_source(*given, as_first_release=True))
        build("table", data, out, scheduler, shard_images=1)
    before = rows_of(out)
    shutil.move(out / "data/dev-00001.parquet", tmp_path)
    build("table", data, out, scheduler, shard_images=1)
    assert rows_of(out) == before and len(before) == 3 and before[0]["choices"] is None
    report = scored(cli, out, predicted(cli, out, "empty"), "--mode=lmms-eval")
    assert report["accuracy"]["clean"] == 0 and "no question has options" in " ".join(report["warnings"])


def lines_of_tsv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_the_first_releases_predictions_never_saw_the_options(tmp_path, cli):
    _, data = layouts.kit_with_paths(tmp_path)
    source, path = ["--source=table", f"--data={data}"], tmp_path / "p.jsonl"
    model = {"name": "tests.benchmark_layouts:always_a", "kind": "callable"}
    write_lines(path, [{"id": "dev_0", "view": "clean", "answer": "A"}])
    (tmp_path / "p.jsonl.meta.json").write_text(json.dumps({"model": model, "source": "table", "splits": ["dev"]}))
    assert "did not show the model the options" in cli("score", path, *source).err
    with pytest.raises(InputError, match="without their options"):
        cli("predict", *source, f"--model={model['name']}", f"--out={path}")
    cli("predict", *source, f"--model={model['name']}", f"--out={path}", "--set=source.columns.choices=none")
    assert len(lines_of(path)) == 4
