"""--protocol changing_priors, and the prior gap."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqagen
from tests.colours import COLOURS, colour_of, write_lines, write_table
from tests.sources import rows_of
from vqagen import InputError
from vqagen.core.metrics.priors import Group, prior_figures
from vqagen.sources import open_source
from vqagen.sources.prior_groups import groups_for_test
from vqagen.sources.priors import ChangedPriors

OPENINGS = ["What color", "Which shade", "Name the"]


@given(
    st.lists(st.builds(Group, st.sampled_from("abcd"), st.sampled_from(["x", "y", "z", "x y", "2"]))), st.integers(0, 9)
)
def test_train_keeps_each_type_and_each_word_that_it_can(groups, seed):
    tested = groups_for_test(groups, seed)
    trained = set(groups) - tested
    assert {group.kind for group in tested} <= {group.kind for group in trained}
    assert tested == groups_for_test(groups[::-1], seed)
    assert len(tested) <= 1 or sum(group in tested for group in groups) <= len(groups) / 3
    holders = Counter(word for group in set(groups) for word in group.answer.split())
    known = {word for group in trained for word in group.answer.split()}
    assert all(word in known for group in tested for word in group.answer.split() if holders[word] > 1)


def build_colours(folder, scheduler, **options):
    rows = [
        {"answer": colour, "question": f"{opening} of photo {number}?", "split": "train" if number % 2 else "val"}
        for colour in COLOURS
        for opening in OPENINGS
        for number in range(8)
    ]
    options |= {"image_shifts": "none", "question_shifts": "none", "scheduler": scheduler, "progress": False}
    table = write_table(folder / "rows.csv", rows)
    return vqagen.build("table", table, folder / "out", protocol="changing_priors", **options)


@pytest.fixture(scope="module")
def changed(tmp_path_factory, scheduler):
    folder = tmp_path_factory.mktemp("priors")
    build_colours(folder, scheduler)
    return folder / "out"


def groups_in(out, split):
    return {(row["question"][:8], row["answer"]) for row in vqagen.load(out, split=split, view="clean")}


def test_every_question_is_in_one_split_with_its_own_photo(changed):
    rows = list(vqagen.load(changed, view="clean"))
    assert len({row["question_id"] for row in rows}) == len(rows) == 144
    assert all(colour_of(row["image"]) == row["answer"] for row in rows)
    assert groups_in(changed, "test").isdisjoint(groups_in(changed, "train") | groups_in(changed, "val"))
    manifest = json.loads((changed / "manifest.json").read_text())
    assert manifest["counts"]["splits"] == {"train": 86, "val": 10, "test": 48}
    test = manifest["priors"]["test"]
    assert (test["distance_within_types"], test["commonest_answer_score"], test["answers_in_train"]) == (100, 0, 100)
    assert "## Changed priors" in (changed / "README.md").read_text()


def test_the_gap_is_that_of_a_model_which_goes_by_priors(changed, cli, tmp_path):
    trained = groups_in(changed, "train")

    def gap(answer):
        lines = [{"id": row["id"], "prediction": answer(row)} for row in vqagen.load(changed, view="clean")]
        printed = cli("score", changed, write_lines(tmp_path / "p.jsonl", lines), "--json")
        assert "add --split test" in printed.err
        return json.loads(printed.out)["prior_gap"]["clean"]["gap"]

    assert gap(lambda row: row["answer"]) == {"value": 0, "interval": [0, 0]}
    assert gap(lambda row: row["answer"] if (row["question"][:8], row["answer"]) in trained else "?")["value"] == 100
    # Being bad at one type of question is no reliance on priors, whatever its share of each split.
    assert gap(lambda row: "?" if row["question"].startswith("What") else row["answer"])["value"] == 0


def test_a_rerun_must_pool_the_same_splits(tmp_path, scheduler):
    first = build_colours(tmp_path, scheduler)
    (tmp_path / "out/data/test-00000.parquet").unlink()
    assert build_colours(tmp_path, scheduler) == first
    with pytest.raises(InputError, match="choice of splits changed"):
        build_colours(tmp_path, scheduler, split="train")


def test_a_published_sources_photos_stay_with_their_questions(build, out, cli, data, scheduler):
    flags = ["--image-shifts=none", "--question-shifts=none", f"--scheduler={scheduler}", "--protocol=changing_priors"]
    printed = cli("build", "--source=vqa_v2", f"--data={data}", f"--out={out}", *flags).out
    assert "Distance from train's answers" in printed
    assert all(int(row["question_id"]) // 1000 == int(row["image_id"]) for row in rows_of(out))


def test_a_source_with_one_answer_is_refused(tmp_path):
    source = open_source("table", str(write_table(tmp_path / "rows.csv", ["red"] * 5)), None)
    with pytest.raises(InputError, match="a type of question with several answers"):
        ChangedPriors(source, seed=0).read("train")


def test_on_real_questions_the_commonest_answers_lose_over_half(shared):
    whole = open_source("vqa_v2", str(shared / "data/vqa_v2_text"), None, needs_photos=False)
    source = ChangedPriors(whole, seed=0)
    questions = {split: [q for photo in source.read(split)[0] for q in photo.questions] for split in source.splits}
    figures = prior_figures(questions, source.scoring)
    assert figures["test"]["commonest_answer_score"] < figures["val"]["commonest_answer_score"] / 2
