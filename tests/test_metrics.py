import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqagen.core.metrics.keys import METRICS, Scoring, key_for
from vqagen.core.metrics.letters import read_option
from vqagen.core.metrics.posing import LETTERS, rotated, rotation_count
from vqagen.core.metrics.replies import read_reply
from vqagen.core.metrics.yes_no import read_yes_or_no

COLOURS = ["red", "dark red", "blue", "not visible"]


@pytest.mark.parametrize(
    ("expected", "replies"),
    [
        ("A", ["A", "a", "(A)", "**A.**", "A. red", "A) Red.", "Red", "The car is red.", "Answer: A", r"\boxed{A}"]),
        (
            "B",
            [
                "B. dark red",
                "It is dark red.",
                "The answer is (B).",
                "Option B",
                "B, because it is dim",
                "B\nIt is dim.",
            ],
        ),
        ("C", ["A blue car.", "The answer is a blue one", "It is not red. So the answer is C.", "C is correct."]),
        ("C", ["A. red: no\nB. dark red: no\nThe correct option is C", "The answer is A. No, my final answer is C."]),
        ("C", ["<think>A or B?</think>C", "I would choose (C) as the sky is red.", '{"answer": "C"}']),
        (
            "C",
            ["It is dark, with no warm tint.\n\n**C**", "### Final Answer\nC", "The answer is C as it is cold", "C!"],
        ),
        ("C", ["C. blue\n\nExplanation:\nA. red is wrong", "I'd go with C.", "\u7b54\u6848\uff1aC\u3002"]),
        (
            None,
            ["It isn\u2019t red.", "It is unlikely to be red.", "It is blue. The wall is red.", "A: The car is blue."],
        ),
        (
            None,
            ["It is blue. We can rule out option A.", "A. red or C. blue", "A. red B. dark red", "(A) red is wrong."],
        ),
        (None, ["A. red is one possibility, but looking at"]),
        ("D", ["not visible", "The colour is not visible.", "D: not visible"]),
        (None, ["", "E", "A or B", "A, B", "(A) and (C)", "red or blue", "A. blue", "It is not red.", "Is it red?"]),
        (None, ["A car is parked.", "I cannot tell.", "A. red\nB. dark red\nC. blue", "red\nblue", "(A) is wrong."]),
        (None, ["The answer is A. The answer is C.", "The answer is not A.", "If the answer is A, then", "Infrared"]),
        (None, ["The answer is A or B.", "B cells", "Vitamin C", "Maybe red.", "AB"]),
    ],
)
def test_reading_a_letter(expected, replies):
    positions = {reply: read_option(reply, COLOURS) for reply in replies}
    assert {reply: None if at is None else LETTERS[at] for reply, at in positions.items()} == dict.fromkeys(
        replies, expected
    )


@pytest.mark.parametrize(
    ("reply", "choices", "expected"),
    [
        ("It is -5.", ["5", "-5", "5.2"], 1),
        ("It is 5.25.", ["5", "25", "5.2"], None),
        ("It costs 1,500.", ["1", "500"], None),
        ("aa", ["AA", "Aa", "aa"], 2),
        ("B", ["B", "A"], 1),
        ("E. coli", ["mould", "E. coli", "c", "d", "e"], 1),
        ("C. Both A and B", ["x", "y", "Both A and B"], 2),
        ("C. A and B", ["x", "y", "A and B"], 2),
        ("No.", ["Yes", "No"], 1),
        ("No, it is not.", ["Yes", "No"], 1),
        ("Step 1: count them", ["1", "2"], None),
        ("1. Look at the image", ["1", "2"], None),
        ("The right one is C.", ["Left", "Right", "Straight"], None),
        ("I have no idea.", ["Yes", "No"], None),
    ],
)
def test_options_that_are_easily_mistaken(reply, choices, expected):
    assert read_option(reply, choices) == expected


@given(st.text(), st.lists(st.text(min_size=1), min_size=2, max_size=5))
def test_any_reply_is_an_option_or_unreadable(reply, choices):
    assert read_option(reply, choices) in (None, *range(len(choices)))


def test_real_replies_are_mostly_readable(shared):
    rows = list(map(json.loads, (shared / "data/formats/mmmu/replies.jsonl").read_text().splitlines()))
    read = [read_option(row["reply"], row["choices"]) for row in rows]
    assert read[:4] == [1, 3, 1, 2] and read.count(None) < len(rows) / 5


def test_a_cut_reply_that_opens_with_an_option_is_kept():
    for reply in ("B. The man is", "B\n\nThe car", "**B. blue** The", "The answer is B. The", "Yes, there is a"):
        assert read_reply(reply, cut=True).error is None
    assert read_reply("Looking at the image, option A is", cut=True).error


@given(st.lists(st.text("xyz", min_size=1), min_size=2, max_size=6, unique=True), st.data())
def test_the_right_option_takes_every_letter_once(choices, data):
    answer = data.draw(st.sampled_from(choices))
    key = key_for(Scoring("choice"), answer, [answer], choices)
    for letter in LETTERS[: len(choices)]:
        assert sum(key.mark(letter, rotation).score for rotation in range(rotation_count(choices))) == 1


def test_options_that_point_at_others_keep_their_meaning():
    assert rotation_count(["x", "y", "Both A and B"]) == rotation_count(["x", "All of the above", "y"]) == 1
    assert rotation_count(["above the table", "A dog and a cat"]) == rotation_count(["P and Q", "Q, R"]) == 2
    assert rotated(["x", "y", "None of the above"], 1) == ["y", "x", "None of the above"]


@pytest.mark.parametrize(
    ("expected", "replies"),
    [
        ("yes", ["yes", "Yes.", "**Yes**, there is a dog.", "There is a dog in the image.", "The answer is yes."]),
        ("no", ["No", "No, there isn't.", "There is no dog.", "There isn't a dog.", "No. But there is a cat."]),
        ("no", ["No dog is visible.", "The image does not contain a dog.", "Based on the image, there is no dog."]),
        (None, ["There is only a cat.", "There are zero dogs.", "There is no doubt that it is.", "There is a chance."]),
        (None, ["", "Yes or no", "yes, no", "No idea", "I do not know", "A cat.", "There is no way to tell.", "Yes?"]),
    ],
)
def test_reading_yes_or_no(expected, replies):
    assert {reply: read_yes_or_no(reply) for reply in replies} == dict.fromkeys(replies, expected)


@pytest.mark.parametrize(
    ("metric", "reply", "answers", "expected"),
    [
        ("relaxed", "102", ["100"], 1),
        ("relaxed", "106", ["100"], 0),
        ("relaxed", "5", ["-5"], 0),
        ("relaxed", "12%", ["0.12"], 1),
        ("relaxed", "0.01", ["0"], 0),
        ("relaxed", "infinity", ["Infinity"], 1),
        ("anls", "Jon  Smith", ["john smith", "a", "b", "c"], 0.9),
        ("anls", "ab", ["abcd"], 0.5),
        ("anls", "abxyz", ["abcde"], 0),
        ("exact", "Red.", ["red"], 1),
        ("exact", "5", ["-5"], 0),
        ("exact", "15", ["1.5"], 0),
        ("choice", "3.429", ["3.43"], 1),
        ("choice", "0.001", ["0.004"], 0),
        ("vqa", "the", ["A"], 0),
        ("vqa", "a", ["A"], 1),
    ],
)
def test_open_answers(metric, reply, answers, expected):
    assert key_for(Scoring(metric, "lmms-eval"), answers[0], answers).mark(reply).score == pytest.approx(expected)


@given(st.sampled_from(METRICS), st.sampled_from(["yes", "no"]) | st.text("Aa1.-% ", min_size=1), st.integers(1, 10))
def test_an_empty_reply_earns_nothing_and_the_label_everything(metric, label, votes):
    label = "no" if metric == "pope" or not label.strip() else label.strip()
    key = key_for(Scoring(metric, "lmms-eval"), label, [label] * votes)
    assert (key.mark(" ").score, key.mark(label).score) == (0, 1)
