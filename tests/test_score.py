"""Expected figures are worked out in the comments, or from the rows by plain loops."""

import csv
import json
import shutil
from statistics import fmean

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqagen
from tests.published_samples import write_sample
from vqagen import InputError
from vqagen.core.metrics.accuracy import normalized
from vqagen.core.tables import Table, render
from vqagen.evaluation.intervals import Bootstrap

VIEWS = ("clean", "image", "question", "joint")


def test_official_cases(shared):
    cases = [json.loads(line) for line in (shared / "reference/vqa_accuracy_cases.jsonl").read_text().splitlines()]
    scores = [vqagen.vqa_accuracy(case["prediction"], case["answers"]) for case in cases]
    assert len(cases) == 200 and scores == pytest.approx([case["accuracy"] for case in cases], abs=1e-6)
    table = json.loads((shared / "reference/vqa_scoring_facts.json").read_text())["contractions"]
    for word in {*table, *table.values(), *(text.replace("'", "") for text in table)}:
        assert normalized(word) == table.get(word.lower(), word.lower())


@given(st.lists(st.sampled_from("xyz"), min_size=4, max_size=12))
def test_accuracy_leaves_out_each_annotator(answers):
    expected = fmean(min(1, (answers[:n] + answers[n + 1 :]).count("x") / 3) for n in range(len(answers)))
    assert vqagen.vqa_accuracy("x", answers) == pytest.approx(expected)


def test_normalisation():
    assert [normalized(text) for text in ("t-shirt", "2,500 t-shirts", "2.5", "Two.", "the dont")] == [
        "t shirt",
        "2500 tshirts",
        "2.5",
        "2",
        "don't",
    ]
    assert [vqagen.vqa_accuracy("Yes.", ["yes"] * 10, mode=mode) for mode in ("official", "lmms-eval")] == [0, 1]
    assert [vqagen.vqa_accuracy(text, ["cat"]) for text in ("cat", "Cat")] == [1, 0]


def write(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def predictions(built, fails, views=VIEWS):
    return [
        {"id": row["id"], "view": view, "answer": "no idea" if fails(row) else row["answer"]}
        for view in views
        for row in vqagen.load(built, "val", view)
    ]


@pytest.fixture
def score(built, cli, tmp_path):
    def run(lines, *flags, dataset=built):
        printed = cli("score", dataset, write(tmp_path / "model.jsonl", lines), "--json", *flags)
        return json.loads(printed.out) | {"stderr": printed.err}

    return run


def fragile(row):
    """Of val's four photos, one always fails. So do heavy fog, the Indian critic, and pixelation with any rewrite."""
    both = row["image_shift"] == "pixelate" and row["question_shift"] != "none"
    heavy_fog = (row["image_shift"], row["severity"]) == ("fog", 5)
    return row["image_id"] == "1001" or heavy_fog or row["question_shift"] == "indian_critic" or both


def test_drops_flips_and_breakdowns(built, score, monkeypatch):
    lines, rows = predictions(built, fragile), list(vqagen.load(built, "val"))
    monkeypatch.setattr(pq.ParquetFile, "read_row_group", None)
    report, joint = score(lines), 100 * fmean(not fragile(row) for row in rows)
    # One of six images fails, and one of two rewrites: 75 x 5/6, and 75 x 1/2.
    assert report["accuracy"] == pytest.approx({"clean": 75, "image": 62.5, "question": 37.5, "joint": joint}, abs=1e-3)
    image = report["views"]["image"]
    fog = image["by"]["image_shift"]["fog"]
    assert [fog[key] for key in ("clean", "flips", "right_to_wrong", "wrong_to_right")] == [75, 37.5, 37.5, 0]
    assert (fog["drop"]["value"], fog["answer_words"]) == (37.5, pytest.approx(1 + 5 / 8, abs=0.01))
    assert [group["accuracy"]["value"] for group in image["by"]["severity"].values()] == [75, 50]
    safe = 100 * fmean(not fragile(row) for row in rows if not row["answer_risk"])
    assert report["views"]["joint"]["without_risk"]["value"] == pytest.approx(safe, abs=1e-3)
    critic = 100 * fmean(row["image_id"] != "1001" and row["question_shift"] == "indian_critic" for row in rows)
    assert report["joint_excess"]["excess"]["value"] == pytest.approx(75 - joint - 12.5 - critic, abs=1e-3)
    assert report["matrix"]["pixelate"]["british_critic"]["accuracy"] == 0
    assert report["stderr"] == "" and report["splits"] == ["val"]


def test_a_shift_is_compared_with_clean_on_its_own_questions(build, out, llm, score):
    from tests.llm_server import completion, good_reply, question_in

    llm.respond = lambda body: (
        completion(question_in(body)) if question_in(body) == "Is it raining?" else good_reply(body)
    )
    build(llm_url=llm.url, question_shifts="british_critic", split="val", settings={"guard.enabled": False})
    report = score(predictions(out, lambda row: row["answer"] == "no"), dataset=out)
    critic = report["views"]["question"]["by"]["question_shift"]["british_critic"]
    assert report["accuracy"] == {"clean": 75, "image": 75, "question": 100, "joint": 75}
    assert (critic["rows"], critic["coverage"], critic["clean"], critic["drop"]["value"]) == (3, 75, 100, 0)
    assert report["views"]["joint"]["shifted"]["coverage"] == 75


def test_faults_are_named_and_never_raise_a_score(built, score):
    first, second, third, *rest = predictions(built, lambda row: False, ["clean"])
    lines = [second, second, third | {"answer": "x"}, third, *rest, first | {"id": "nonsense"}]
    report = score(lines)
    assert report["accuracy"] == {"clean": 75}
    assert {kind: fault["count"] for kind, fault in report["faults"].items()} == {
        "missing": 1,
        "duplicate": 2,
        "conflicting": 1,
        "unknown": 1,
    }
    assert f"score 0: clean {first['id']}" in report["stderr"] and "nonsense" in report["stderr"]
    partial = score([second, *rest], "--only-answered")
    assert (partial["accuracy"], partial["questions"]) == ({"clean": 100}, 6) and "only the 6" in partial["stderr"]
    for bad, message in (
        ([first | {"id": "?"}], "No prediction is for"),
        ([first, {"id": "1"}], "line 2"),
        ([], "no pred"),
    ):
        with pytest.raises(InputError, match=message):
            score(bad)


def test_a_missing_answer_has_no_length(built, score):
    lines = predictions(built, lambda row: True, ["image"])
    fog = {row["id"] for row in vqagen.load(built, "val", "image") if row["image_shift"] == "fog"}
    groups = score([line for line in lines if line["id"] not in fog][1:])["views"]["image"]["by"]["image_shift"]
    assert {name: group["answer_words"] for name, group in groups.items()} == {
        "contrast": 2,
        "fog": None,
        "pixelate": 2,
    }


def test_chatty_answers_are_warned_of(built, score, cli, tmp_path):
    data = write_sample("vqa_v1", tmp_path / "v1")
    flags = [write(tmp_path / "r.json", [[{"question_id": 70, "answer": "Cat."}]]), "--source=vqa_v1", f"--data={data}"]
    assert "0.00 by official rules and 100.00 with --mode lmms-eval" in cli("score", *flags).err
    assert json.loads(cli("score", *flags, "--mode=lmms-eval", "--json").out)["accuracy"] == {"clean": 100}


def test_corruption_error_and_paired_comparison(built, score, tmp_path):
    other = write(
        tmp_path / "base.jsonl", predictions(built, lambda row: row["image_id"] == "1001" or row["severity"] == 5)
    )
    report = score(predictions(built, fragile), other, f"--baseline={other}")
    # The baseline errs 25 at severity 1 and 100 at 5. The model matches that on fog, and errs 25 and 25 on the rest.
    error = report["corruption_error"]
    assert error["by_corruption"] == {"fog": 100, "contrast": 40, "pixelate": 40} and error["baseline"] == "base"
    assert (error["mce"], error["relative_mce"], error["unnormalised"]) == (60, pytest.approx(33.3333), 37.5)
    assert report["comparison"]["base"]["clean"]["accuracy"] == {"value": 0, "interval": [0, 0]}
    assert [report["comparison"]["base"]["image"][key]["value"] for key in ("accuracy", "drop")] == [-25, 25]


def test_intervals_resample_photos_not_rows():
    # 400 photos, half of them right: 50 +- 1.96 x 2.5, however many questions each has.
    photo = np.repeat(np.arange(400), 25)
    assert Bootstrap(photo).percentage(photo % 2, np.arange(len(photo)))["interval"] == pytest.approx(
        [45.1, 54.9], abs=0.6
    )


@pytest.mark.parametrize(
    ("name", "answers", "expected"),
    [
        # Groups with 4 and 2 right of 4. CS(2) is the mean of 1 and 1/6.
        ("vqa_rephrasings", dict.fromkeys([1, 10, 11, 12, 2, 20], "cat"), {"cs_1": 75, "cs_2": 58.3333, "cs_4": 50}),
        ("vqa_lol_compose", {"val_0": "yes", "val_1": "yes"}, {"headline": 45}),
        # Pairs: right-right twice (a repeat), right-wrong, wrong-right.
        (
            "vqa_introspect",
            dict.fromkeys([7000, "7000_sub0", "7000_sub1", "7000_sub2", 7001], "yes") | {"7001_sub0": "no"},
            {"headline": 50, "main_right_sub_wrong": 25, "main_wrong_sub_right": 25, "main_wrong_sub_wrong": 0}
            | {"sub_right_given_main_right": 66.6667, "both_right_without_repeats": 33.3333},
        ),
        (
            "iv_vqa",
            {7000: "cat", "7000_1": "cat", "7000_2": "dog", 7001: "dog", "7001_1": "cat", "7001_2": "cow"},
            {"flips": 75, "p2n": 25, "n2p": 25, "n2n": 25},
        ),
        ("iv_vqa", {7000: "cat", "7000_1": "cat"}, {"flips": 75}),
        ("cv_vqa", {7000: "3", "7000_1": "2", "7000_2": "3", "7000_3": "many"}, {"flips": 33.3333, "p2n": 33.3333}),
        ("gqa", {"07": "cat", "7": "Dog"}, {"headline": 50}),
        ("gqa_ood", {1: "cat", 2: "cat", 3: "dog", 4: "cat"}, {"all": 75, "head": 100, "tail": 50, "delta": 100}),
        ("vqa_cp_v2", {7000: "cat", 8000: "cat"}, {"headline": 50}),
    ],
)
def test_benchmarks_from_their_own_files(cli, tmp_path, name, answers, expected):
    data = write_sample(name, tmp_path / "data")
    for folder in ("val2014", "train2014", "images", "edited"):
        shutil.rmtree(data / folder, ignore_errors=True)
    keys = ("questionId", "prediction") if "gqa" in name else ("question_id", "answer")
    results = write(tmp_path / "results.json", [[dict(zip(keys, pair, strict=True)) for pair in answers.items()]])
    figures = json.loads(cli("score", results, f"--source={name}", f"--data={data}", "--json").out)["benchmark"]
    assert {key: figures[key] for key in expected} == expected


def test_published_delta_and_meta_ave(cli, tmp_path):
    """The UNITER-base figures of MANGO (Li et al., 2020)."""
    lines = []
    for part, right in (("head", 5649), ("tail", 4845)):
        records = {f"{part}{n}": {"question": "What?", "imageId": "1", "answer": "x"} for n in range(10_000)}
        write(tmp_path / f"ood_val_{part}.json", [records])
        lines += [{"questionId": key, "prediction": "xy"[n >= right]} for n, key in enumerate(records)]
    printed = cli("score", write(tmp_path / "r.json", [lines]), "--source=gqa_ood", f"--data={tmp_path}", "--json").out
    assert round(json.loads(printed)["benchmark"]["delta"], 2) == 16.59
    row = "vqa_rephrasings=64.56 vqa_lol_compose=54.54 vqa_lol_supplement=50 vqa_introspect=56.8 gqa=59.99 iv_vqa=8.47"
    row += " cv_vqa=40.67 vqa_cp_v2=46.93 vqa_v2=72.7"
    assert cli("meta-ave", *row.split(), "gqa_ood=53.43").out == "Meta-Ave: 40.98\n"
    (tmp_path / "ood.json").write_text(printed)
    assert cli("meta-ave", *row.split(), tmp_path / "ood.json").out == "Meta-Ave: 40.88\n"
    with pytest.raises(InputError, match="lacks gqa_ood"):
        cli("meta-ave", *row.split())


def test_tables_keep_text_as_text(built, cli, tmp_path):
    table = Table("t", ["name", "score"], [["=a|b_[red]%", {"value": -1.0, "interval": [-2.0, 0.5]}]])
    assert list(csv.reader(render([table], "csv").splitlines()))[1][1:6] == [
        "'=a|b_[red]%",
        "score",
        "-1.0",
        "-2.0",
        "0.5",
    ]
    assert r"| =a\|b_[red]% | -1.00 [-2.00, 0.50] |" in render([table], "markdown")
    assert r"=a\textbar{}b\_{[}red{]}\% & " in render([table], "latex")
    assert "=a|b_[red]%" in render([table], "terminal")
    path = write(tmp_path / "model.jsonl", predictions(built, fragile))
    assert all("62.5" in cli("score", built, path, f"--format={name}").out for name in ("terminal", "csv", "latex"))
