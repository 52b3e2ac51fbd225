"""Two new families, each a file and a line of the registry. One batches on a device, and both change labels."""

import inspect
import json
import os
import re
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqagen
from scripts.with_families import with_families
from tests.colours import COLOURS, colour_of, write_lines, write_table
from tests.families.opposites import Opposites
from tests.families.recolouring import Recolouring
from tests.llm_server import LLMServer, completion, question_in
from tests.processes import DaskCluster, run_vqagen
from tests.sources import rows_of
from vqagen.core.codec import open_image
from vqagen.core.records import UNSHIFTED, Label, Question, Shift
from vqagen.core.settings import Recipe
from vqagen.dataset.built import Built
from vqagen.dataset.schema import VIEWS
from vqagen.shifts.family import ImageVariant, QuestionVariant, SourcePhoto
from vqagen.shifts.variants import checked
from vqagen.stages.pairing import ShiftPair, parted
from vqagen.training.data import TrainingSet

HERE = Path(__file__).parent
TRUTHFUL = "tests.test_families:truthful"


def truth(image, question):
    if asked := re.search(r"Is it (anything but )?(\w+)\?", question):
        return "yes" if (colour_of(image) == asked[2]) != bool(asked[1]) else "no"
    return colour_of(image)


def truthful(images, questions):
    return list(map(truth, images, questions))


class Extended(NamedTuple):
    out: Path
    command: list
    environment: dict
    batches: Path


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    files = {"Recolouring": HERE / "families/recolouring.py", "Opposites": HERE / "families/opposites.py"}
    environment = with_families(folder / "code", files) | {"RECOLOURING_BATCHES": str(folder / "batches")}
    rows = [{"answer": colour, "image": f"{colour}.bmp", "question": "What color is it?"} for colour in COLOURS]
    rows[0]["question"] = "Which color is this?"  # A survey needs a question that only another photo has.
    rows += [
        {"answer": "yes" if colour == asked else "no", "image": f"{colour}.bmp", "question": f"Is it {asked}?"}
        for colour in COLOURS
        for asked in ("blue", "red")
    ]
    command = ["build", "--source=table", f"--data={write_table(folder / 'rows.csv', rows)}", "--shard-images=4"]
    command += ["--image-shifts=recolouring", "--question-shifts=opposite,british_critic", "--set=guard.enabled=false"]
    with DaskCluster(folder) as cluster, LLMServer() as llm:
        llm.respond = lambda body: completion(f"Pray, {question_in(body)}")
        [gpu] = cluster.add_workers(1, "--resources=GPU=1", environment=environment)
        cluster.add_workers(1, environment=environment)
        flags = [f"--out={folder}/out", f"--scheduler={cluster.address}", f"--llm-url={llm.url}"]
        result = run_vqagen(*command, *flags, env=os.environ | environment)
        assert result.returncode == 0, result.stderr
        assert cluster.tasks_run_by(gpu) == {"try_models", "recolouring_run"}
    return Extended(folder / "out", [*command, f"--llm-url={llm.url}"], os.environ | environment, folder / "batches")


def test_the_device_gets_batches_and_is_recorded(extended):
    assert sorted(extended.batches.read_text().split()[:3]) == ["1", "2", "3"]
    manifest = json.loads((extended.out / "manifest.json").read_text())
    assert manifest["devices"] == {"recolouring": [{"device": "cpu", "precision": "uint8"}]}
    assert manifest["counts"]["relabelled"] == sum(bool(row["relabelled_by"]) for row in rows_of(extended.out))
    assert manifest["strength"]["families"].keys() == {"persona"}


@pytest.mark.parametrize(
    ("view", "rows", "relabelled_by"),
    [
        ("clean", 18, set()),
        ("image", 22, {"image"}),
        ("question", 36, {"question"}),
        ("joint", None, {"image", "question"}),
    ],
)
def test_each_views_label_is_true_of_its_own_image_and_question(extended, view, rows, relabelled_by):
    samples = list(vqagen.load(extended.out, view=view))
    clean = {sample["id"]: sample for sample in vqagen.load(extended.out, view="clean")}
    assert rows in (None, len(samples))
    assert {sample["relabelled_by"] for sample in samples} - {None} == relabelled_by
    for sample in samples:
        answer, source = truth(sample["image"], sample["question"]), clean[sample["question_id"]]
        assert (sample["answer"], sample["answers"]) == (answer, [answer])
        assert (sample["source_answer"], sample["source_answers"]) == (source["answer"], source["answers"])
        assert ("made_from_questions" in (sample["metadata"] or "")) == (sample["question_shift"] == "denial")


def test_a_right_model_scores_100_without_flips_and_one_that_keeps_its_answer_does_not(extended, cli, tmp_path):
    cli("predict", extended.out, f"--model={TRUTHFUL}", f"--out={tmp_path}/right.jsonl")
    report = json.loads(cli("score", extended.out, tmp_path / "right.jsonl", "--json").out)
    assert report["accuracy"] == report["other_mode"]["accuracy"] == dict.fromkeys(VIEWS, 100)
    assert not report["warnings"] and report["views"]["question"]["shifted"]["flips"] == 0
    assert report["views"]["question"]["by"]["question_shift"]["denial"]["flips"] is None
    stubborn = [
        {"id": sample["id"], "view": view, "answer": sample["source_answer"]}
        for view in VIEWS
        for sample in vqagen.load(extended.out, view=view)
    ]
    views = json.loads(cli("score", extended.out, write_lines(tmp_path / "s.jsonl", stubborn), "--json").out)["views"]
    by_shift = views["image"]["by"]["image_shift"] | views["question"]["by"]["question_shift"]
    accuracy = {shift: group["accuracy"]["value"] for shift, group in by_shift.items()}
    assert accuracy == {"dimmed": 100, "british_critic": 100, "inverted": 0, "denial": 0}


def test_training_takes_each_rows_own_label(extended):
    rows = TrainingSet(Built(extended.out), list(VIEWS), seed=0, block_bytes=10**9)
    for example in rows.batch(0, len(rows)):
        assert example.credit == {truth(open_image(example.image), example.question): 1}


@pytest.mark.parametrize("view", ["image", "question"])
def test_exports_take_each_rows_own_label(extended, cli, tmp_path, view):
    expected = [sample["answer"] for sample in vqagen.load(extended.out, view=view)]
    for name in ("vqa", "llava", "lmms-eval", "webdataset"):
        cli("export", extended.out, f"--format={name}", f"--view={view}", f"--out={tmp_path / name}")
    annotations = json.loads((tmp_path / "vqa/v2_mscoco_train2014_annotations.json").read_text())["annotations"]
    assert [each["answers"][0]["answer"] for each in annotations] == expected
    conversations = json.loads((tmp_path / "llava/train.json").read_text())
    assert [each["conversations"][1]["value"] for each in conversations] == expected
    assert pq.read_table(tmp_path / "lmms-eval/train.parquet")["answer"].to_pylist() == expected
    with tarfile.open(tmp_path / "webdataset/train-00000.tar") as archive:
        texts = [json.load(archive.extractfile(member)) for member in archive if member.name.endswith(".json")]
    assert [each["answer"] for each in texts] == expected


def test_a_second_precision_is_announced(extended, tmp_path):
    out = shutil.copytree(extended.out, tmp_path / "out")
    (out / "data/train-00001.parquet").unlink()
    environment = extended.environment | {"RECOLOURING_PRECISION": "uint4"}
    result = run_vqagen(*extended.command, f"--out={out}", "--workers=1", env=environment)
    warning = "The model recolouring has run on cpu in uint4 and on cpu in uint8"
    assert result.returncode == 0 and result.stderr.count(warning) == 1, result.stderr
    assert warning in (out / "README.md").read_text()
    assert rows_of(out) == rows_of(extended.out)


PIXELS = np.zeros((2, 2, 3), np.uint8)


@pytest.mark.parametrize(
    ("variants", "fault"),
    [
        ([ImageVariant("dimmed", PIXELS, label=Label("a", ["a"]))], "needs a question_id"),
        ([ImageVariant("dimmed", PIXELS, question_id="2")], "has no question"),
        ([ImageVariant("dimmed", PIXELS, question_id="1", label=Label("c", ["c"]))], "none of the question's choices"),
        ([ImageVariant("dimmed", PIXELS, question_id="1", label=Label("a", []))], "list of answers"),
        ([ImageVariant("dimmed", PIXELS, question_id="1", label=Label("a", ["b"]))], "not among its answers"),
        ([ImageVariant("dimmed", PIXELS, severity=3)], "severity"),
        ([ImageVariant("dimmed", PIXELS / 255)], "uint8"),
        ([ImageVariant("inverted", PIXELS)], "not asked for"),
        ([ImageVariant("dimmed", PIXELS)] * 2, "twice"),
        ([QuestionVariant("dimmed", "1", "Why?")], "other side"),
    ],
)
def test_a_variant_that_could_mislabel_a_row_is_refused(variants, fault):
    photo = SourcePhoto("p", PIXELS, [Question("1", "Which?", "a", ["a"], choices=["a", "b"])], ["dimmed"])
    with pytest.raises(vqagen.InputError, match=fault):
        list(checked(Recolouring(Recipe(), ["dimmed"]), photo, variants, Recolouring.shifts(Recipe())))


def test_a_question_that_is_made_from_others_must_say_its_label():
    photo = SourcePhoto("p", PIXELS, [Question("1", "Is it red?", "yes", ["yes"])], ["denial"])
    either = QuestionVariant("denial", "1", "Is it red, or is it blue?", made_from=["1", "2"])
    with pytest.raises(vqagen.InputError, match="needs a label"):
        list(checked(Opposites(Recipe(), ["denial"]), photo, [either], Opposites.shifts(Recipe())))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1), st.data())
def test_parting_keeps_every_shift_and_no_forbidden_pair(numbers, data):
    pairs = [ShiftPair(Shift(f"i{image}", "a"), Shift(f"q{question}", "b")) for image, question in numbers]
    forbidden = data.draw(st.sets(st.sampled_from(pairs)))
    kept = parted(pairs, lambda pair: pair not in forbidden)
    assert forbidden.isdisjoint(kept) and (forbidden or kept == pairs)
    assert {shift for pair in kept for shift in pair} - {UNSHIFTED} == {shift for pair in pairs for shift in pair}


def test_the_manual_shows_the_family_that_is_tested():
    assert inspect.getsource(Opposites) in (HERE.parent / "docs/development.md").read_text()


def test_the_pages_show_a_changed_label(extended, cli, tmp_path):
    cli("report", extended.out, f"--out={tmp_path}/report.html", "--no-analysis")
    page = (tmp_path / "report.html").read_text()
    assert "when clean: <b>" in page and "(answer: <b>" in page
    cli("review", extended.out, f"--out={tmp_path}/survey.html")
    items = json.loads((tmp_path / "survey.key.json").read_text())["items"].values()
    assert {item["question_shift"] for item in items} == {"british_critic"}
