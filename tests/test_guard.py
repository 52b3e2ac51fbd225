import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.processes import run_vqagen
from vqagen import InputError
from vqagen.guard.checks import Pair, failed_check, leaks_answer
from vqagen.guard.rewrite_file import LabelledPair, check_pairs, read_pairs
from vqagen.guard.risk import RiskRules
from vqagen.questions.personas import load_personas
from vqagen.recipe import Recipe, load_recipe
from vqagen.shifts import Shift

REJECTED = [
    ("What sport is this?", "Why is this sport so popular?", "answer_type"),
    ("What sport is this?", "What is the history of this game's fans?", "extra_demand"),
    ("What is in the bowl?", "What is the meaning of life?", "other_question"),
    ("What is the man doing?", "What is the man doing, and why?", "extra_demand"),
    ("Is the gate open?", "Is the gate open or closed?", "answer_type"),
    ("How old is the boy?", "Might I enquire whether the boy is old?", "answer_type"),
    ("What is the number of the bus?", "How many buses are there?", "answer_type"),
    ("Is the cat asleep?", "Is the dog asleep?", "changed_object"),
    ("How many men are there?", "How many people are there?", "changed_object"),
    ("What is he holding?", "What is she holding?", "changed_object"),
    ("Are there two kites?", "Are there three kites?", "changed_number"),
    ("What is the woman eating?", "What are the women eating?", "changed_number"),
    ("Where is the car?", "Where is the green car?", "changed_color"),
    ("Is the stove on?", "Isn't the stove on?", "changed_negation"),
    ("Are all the cows lying down?", "Are some cows lying down?", "changed_quantifier"),
    ("What is behind the bench?", "What is in front of the bench?", "changed_relation"),
    ("What's in the glass?", "Just what is the glass?", "changed_relation"),
    ("Is the girl pushing the boy?", "Is the boy pushing the girl?", "changed_roles"),
    ("Is the girl pushing the boy?", "Is the girl being pushed by the boy?", "changed_roles"),
    ("What is the giraffe behind?", "What is behind the giraffe?", "changed_roles"),
    ("Is the cup on the book?", "Is the book on the cup?", "changed_roles"),
    ("Is the towel wet?", "Is the towel dry?", "antonym"),
    ("Is this meal healthy?", "Is this meal unhealthy?", "antonym"),
    ("Is there a dog?", "Is this a dog?", "changed_detail"),
    ("How many kinds of fruit are there?", "How many fruits are there?", "changed_detail"),
    ("Is that a violin?", "Is that a trumpet?", "changed_detail"),
    ("Are the pears ripe?", "Frankly, no, the pears are not ripe.", "malformed"),
    ("Are the pears ripe?", '{"rewrite": "Are those pears ripe?"}', "malformed"),
    ("Are the pears ripe?", "are the PEARS ripe", "copy"),
]
KEPT = [
    ("What color is the truck?", "Could you please tell me what colour the lorry is?"),
    (
        "How many people are on the couch?",
        "Kindly state the number of individuals on the sofa in the given photograph.",
    ),
    ("Is the girl pushing the boy?", "Is the boy being pushed by the girl?"),
    ("Is the gate closed?", "Oi mate, is the gate shut or not?"),
    ("What does the sign say?", "What is written on the sign?"),
    ("Is the man exhausted?", "Would you say the gentleman is tired?"),
    ("Where is the cat?", "What is the location of the cat?"),
]


@pytest.fixture(scope="module")
def verdicts():
    examples = [example for persona in load_personas().values() for example in persona.examples]
    pairs = [LabelledPair(*case[:2], None) for case in REJECTED + KEPT + examples]
    return {pair[:2]: verdict for pair, verdict in zip(pairs, check_pairs(pairs, Recipe()), strict=True)}


@pytest.mark.parametrize(("original", "rewrite", "reason"), REJECTED)
def test_drift_is_rejected_with_its_reason(verdicts, original, rewrite, reason):
    assert (verdicts[original, rewrite].keep, verdicts[original, rewrite].reason) == (False, reason)


def test_register_dialect_and_synonyms_pass(verdicts):
    drift = {case[:2] for case in REJECTED}
    assert {pair: verdict.reason for pair, verdict in verdicts.items() if pair not in drift and not verdict.keep} == {}


@pytest.mark.parametrize(
    ("original", "rewrite", "answer", "leaks"),
    [
        ("What is she playing?", "What is she playing, tennis?", "tennis", True),
        ("How many cats?", "How many are the two cats?", "2", True),
        ("What is parked there?", "What lorry is parked there?", "truck", True),
        ("Is it tea or coffee?", "Is it coffee or tea?", "tea", False),
        ("What is he holding?", "Can you tell me what he is holding?", "can", False),
        ("Is it hot?", "Is it hot, yes or no?", "no", False),
        ("Is it hot?", "Is it hot? Yes!", "yes", True),
        ("Is it hot?", "Is it so hot?", None, False),
    ],
)
def test_leaks(original, rewrite, answer, leaks):
    assert leaks_answer(original, rewrite, answer) == leaks


VOCABULARY = "is what the 's of on by not dog , ? . you tell me ASK \x00 é 猫 how many one"
WORDS = st.sampled_from(VOCABULARY.split(" "))


@given(st.lists(WORDS, min_size=1).map(" ".join), st.lists(WORDS).map(" ".join) | st.text())
def test_any_text_gets_a_verdict_and_never_differs_from_itself(original, rewrite):
    assert isinstance(failed_check(Pair(original, rewrite)), str | None)
    assert failed_check(Pair(original, original)) is None


def test_check_rewrites_prints_a_line_for_each(tmp_path):
    lines = [
        {"original": "What color is the bus?", "rewrite": "What colour is that bus?", "answer": None},
        {"original": "How many cats?", "rewrite": "Are there 2 cats?", "answer": 2},
        {"original": "Is the man exhausted?", "rewrite": "Is the man tired?"},
    ]
    path = tmp_path / "pairs.jsonl"
    path.write_text("\n\n".join(map(json.dumps, lines)), encoding="utf-8-sig", newline="\r\n")
    printed = [json.loads(line) for line in run_vqagen("check-rewrites", path).stdout.splitlines()]
    assert [(line["keep"], line["reason"]) for line in printed] == [(True, None), (False, "leaks_answer"), (True, None)]
    strictest = load_recipe("full", {"guard.threshold": 1})
    assert not list(check_pairs(read_pairs(path), strictest))[2].keep


@pytest.mark.parametrize("line", ["{", "[]", '{"original": "Is it?"}', '{"original": "", "rewrite": "Is it?"}'])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "pairs.jsonl").write_text('{"original": "A?", "rewrite": "B?"}\n' + line)
    with pytest.raises(InputError, match="line 2"):
        read_pairs(tmp_path / "pairs.jsonl")


def test_real_rewrites(shared):
    rows = [json.loads(line) for line in (shared / "data/rewrites/labelled.jsonl").read_text().splitlines()]
    rows = [row for row in rows if row["label"] != "unsure"]
    verdicts = check_pairs([LabelledPair(row["original"], row["rewrite"], row["answer"]) for row in rows], Recipe())
    passed = [row["label"] for row, verdict in zip(rows, verdicts, strict=True) if verdict.keep]
    assert passed.count("drift") / len(passed) <= 0.07
    assert passed.count("keep") / sum(row["label"] == "keep" for row in rows) >= 0.8
