"""Reading options, context and images from users' rows."""

import base64
import csv
import json
import tracemalloc

import datasets
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.benchmark_layouts import SHOWN, aokvqa, each_colour, file_of, hub, in_base64, kit_rows, write_tsv
from tests.colours import write_lines
from vqagen import InputError
from vqagen.checks.leaks import favours_an_option
from vqagen.core.metrics.posing import posed
from vqagen.core.settings import SourceSettings
from vqagen.sources import open_source
from vqagen.sources.files import read_bytes
from vqagen.sources.inline_options import split_options

COLOURS = ["red", "green", "blue"]


def read(source, data, **settings):
    opened = open_source(source, str(data), None, SourceSettings(**settings))
    photos, skipped = opened.read(opened.splits[0])
    pairs = sorted((question, photo.location) for photo in photos for question in photo.questions)
    return [question for question, _ in pairs], [item.reason for item in skipped], [place for _, place in pairs]


@pytest.fixture
def table(tmp_path):
    def read_rows(*rows, **settings):
        path = write_lines(tmp_path / "t.jsonl", [{"image": "a.png", "question": "Which?"} | row for row in rows])
        return read("table", path, **settings)[:2]

    return read_rows


@pytest.mark.parametrize(
    "options",
    [
        {"A": "red", "B": "green", "C": "blue", "D": ""},
        {"a": "red", "b": "green", "c": "blue", "d": float("nan"), "x": 3},
        {"option_a": "red", "option_b": "green", "option_c": "blue"},
        {"choices": COLOURS, "image_64": "small.png"},
        {"choices": ["A. red", "B. green", "C. blue"]},
        {"option1": "red", "option2": "green", "option3": "blue"},
        {"question": "Which?\nA.red\nB.green\nC.blue\nAnswer with the letter only."},
        {"question": "Which?\n(a) red\n(b) green\n(c) blue\nAnswer:"},
        {"options": str(COLOURS)},
        {"Options": "red | green | blue"},
        {"options": {"A": "red", "B": "green", "C": "blue"}},
        {"question": "Which?\nA) red\nB) green\nC) blue"},
        {"question": "Which? (A) red (B) green (C) blue"},
        {"question": "Which?\nOptions: A: red, B: green, C: blue, D: nan"},
        {"question": "Which?\r\nA. red\r\nB. green\r\nC. blue", "choices": COLOURS},
    ],
)
@pytest.mark.parametrize("answers", [("A", "C"), ("a", "(c)"), (0, 2), ("1", "3"), ("red", "Blue"), ("A. red", "blue")])
def test_options_and_answers_in_any_form(table, options, answers):
    questions, skipped = table(*(options | {"answer": answer} for answer in answers))
    assert [(q.text, q.choices, q.answers) for q in questions] == [("Which?", COLOURS, [c]) for c in ("red", "blue")]
    assert not skipped


@pytest.mark.parametrize(
    ("choices", "answers", "settled"),
    [
        (COLOURS, [1, 2], {"index": "green", "index_from_1": "red"}),
        (["2", "0", "1"], [0, 1], {"index": "2", "text": "0"}),
        (["C", "A", "B"], ["A", "B"], {"letter": "C", "text": "A"}),
    ],
)
def test_answers_that_could_be_two_things_are_refused(table, choices, answers, settled):
    rows = [{"choices": choices, "answer": answer} for answer in answers]
    with pytest.raises(InputError, match=r"source\.answer_as"):
        table(*rows)
    assert {form: table(*rows, answer_as=form)[0][0].answer for form in settled} == settled


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"choices": COLOURS, "answer": "D"}, "names none"),
        ({"choices": COLOURS, "answer": "A. blue"}, "names none"),
        ({"choices": COLOURS, "answers": ["A", "B"]}, "several answers"),
        ({"A": "red", "B": "", "C": "blue", "answer": "C"}, "option B is empty"),
        ({"choices": ["red"], "answer": "A"}, "from 2 to 26"),
        ({"choices": "[__import__('os').abort()]"}, "cannot be read"),
        ({"question": "Which?\nOptions: A: x, B: y, B: z", "answer": "A"}, "comes twice"),
        ({"image": ["a.png", "b.png"]}, "2 images"),
        ({"image": "['a.png', 'b.png']"}, "2 images"),
        ({"image_2": "b.png"}, "2 images"),
        ({"question": "Is <image 1> like <image 2>?"}, "several images"),
        ({"question": "Which?\nA. x\nB. y\nThink hard.", "answer": "A"}, "cannot be split off"),
        ({"image": None}, "no image"),
    ],
)
def test_a_row_that_cannot_be_trusted_is_listed(table, row, reason):
    questions, skipped = table(*[{"choices": COLOURS, "answer": "A"}] * 2, row)
    assert len(questions) == 2 and len(skipped) == 1 and reason in skipped[0]


@pytest.mark.parametrize(
    "text",
    [
        "Is this A. Lincoln or B. Franklin?",
        "Read these.\nA. It is red.\nB. It is big.\nHow many are true?",
        "Which is larger?\nA. the dog\nB. the cat",
    ],
)
def test_letters_in_an_open_question_are_not_options(table, text):
    [question], _ = table({"question": text, "answer": "neither"})
    assert (question.text, question.choices) == (text, None)


def test_columns_that_are_no_options_can_be_left_out(table):
    rows = [{"A": 1, "B": 2, "context": "street", "answer": "bus"}]
    with pytest.raises(InputError, match=r"source\.columns\.choices=none"):
        table(*rows)
    [question], _ = table(*rows, columns={"choices": "none", "context": "none"})
    assert (question.choices, question.context) == (None, None)
    assert json.loads(question.metadata) == {"a": 1, "b": 2, "context": "street"}


def test_a_source_that_yields_no_labels_says_so(table, caplog):
    with pytest.raises(InputError, match=r"source\.columns\.answer=gt_answer"):
        table({"gt_answer": "red"})
    assert table({"gt_answer": "red"}, labelled=False)[0][0].answer is None and not caplog.text
    assert table({"choices": COLOURS, "answer": "nan"})[0][0].answer is None and "none can be scored" in caplog.text


def test_a_metric_that_does_not_fit_is_refused(table):
    for metric, words in (("pope", "yes or no"), ("choice", "no question has options")):
        with pytest.raises(InputError, match=words):
            table({"answer": "red"}, metric=metric)


_OPTION = st.text("ab1, .:é(", min_size=1, max_size=8).map("x{}y".format)


@given(st.lists(_OPTION, min_size=2, max_size=9))
def test_options_survive_being_written_into_a_question(choices):
    assert split_options(posed("Which?", choices))[:2] == ("Which?", choices)
    in_a_line = ", ".join(f"{letter}: {text}" for letter, text in zip("ABCDEFGHI", choices, strict=False))
    assert split_options(f"Which?\nOptions: {in_a_line}")[:2] == ("Which?", choices)


def test_letters_inside_options_are_not_taken_for_the_options_own():
    choices = ["(A) = 1, (B) = 2", "(A) = 2, (B) = 1"]
    assert split_options(posed("Which?", choices)).choices == choices


def test_aokvqas_direct_answers(tmp_path):
    questions, _, _ = read(*aokvqa(tmp_path), columns={"choices": "none", "answers": "direct_answers"})
    assert [(q.answer, len(q.answers), q.choices) for q in questions] == [(colour, 10, None) for colour in SHOWN]


def test_a_class_label_and_a_list_of_one_image_on_the_hub(tmp_path):
    rows = each_colour(lambda n, colour: {"choices": SHOWN, "answer": n})
    questions, _, _ = read(*hub(tmp_path / "a", rows, answer=datasets.ClassLabel(names=list("ABCD"))))
    assert [question.answer for question in questions] == SHOWN
    cells = [[{"bytes": file_of(colour), "path": None}] * count for colour, count in (("red", 1), ("blue", 2))]
    part = datasets.Dataset.from_dict({"images": cells, "question": ["A?", "B?"], "answer": ["x", "y"]})
    part.cast_column("images", datasets.List(datasets.Image())).to_parquet(tmp_path / "b/data/test-0.parquet")
    _, [reason], [place] = read("hf", tmp_path / "b")
    assert read_bytes(place) == file_of("red") and "2 images" in reason


@pytest.mark.parametrize(
    "form", [{}, {"quoting": csv.QUOTE_MINIMAL}, {"lineterminator": "\r"}, {"delimiter": ","}, {"bom": True}]
)
def test_a_tsvs_images_are_found_however_it_was_saved(tmp_path, form):
    rows = [row | {"hint": 'Café "ü"\n€'} for row in kit_rows()]
    rows[0]["image"], rows[3]["image"] = 3, in_base64("red")
    rows[1]["image"] = base64.encodebytes(file_of("green")).decode()
    rows[2]["image"] = str([f"data:image/png;base64,{in_base64('blue')}"])
    has_bom = form.get("bom")
    path = write_tsv(tmp_path / "t.tsv", rows, **{} if has_bom else form)
    if has_bom:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes())
    questions, skipped, places = read("vlmevalkit", path)
    assert list(map(read_bytes, places)) == list(map(file_of, ["red", "green", "blue", "red"])) and not skipped
    assert [question.context for question in questions] == ['Café "ü"\n€'] * 4


def test_a_tsvs_faults_are_named(tmp_path):
    rows = kit_rows(rotations=2)
    rows[1]["answer"] = "D"
    rows[2]["image"], rows[3]["image"] = 77, str([in_base64("red"), in_base64("blue")])
    questions, skipped, _ = read("vlmevalkit", write_tsv(tmp_path / "t.tsv", rows))
    assert [question.question_id for question in questions] == ["2", "3"]
    assert all(any(words in reason for reason in skipped) for words in ("disagree", "index 77", "2 images"))
    (tmp_path / "wide.tsv").write_text((tmp_path / "t.tsv").read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read("vlmevalkit", tmp_path / "wide.tsv")
    with pytest.raises(InputError, match="--source vlmevalkit"):
        read("table", write_tsv(tmp_path / "t.tsv", [kit_rows()[0] | {"image": "QUJD" * 2000}]))


def test_ids_that_differ_by_a_million_by_chance_are_two_questions(tmp_path):
    first, second, *_ = kit_rows()
    assert len(read("vlmevalkit", write_tsv(tmp_path / "t.tsv", [first, second | {"index": 10**6}]))[0]) == 2


def test_a_tsvs_images_are_not_held(tmp_path):
    rows = [kit_rows()[0] | {"index": n, "image": f"{n:04d}" * 50_000} for n in range(200)]
    path = write_tsv(tmp_path / "t.tsv", rows)
    tracemalloc.start()
    open_source("vlmevalkit", str(path), None)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 3


@pytest.mark.parametrize(
    ("original", "rewrite", "choices", "expected"),
    [
        ("What is he riding?", "Pray, what might he be riding?", ["a horse", "a bike"], False),
        ("What is he riding?", "What is he riding, bikes and all?", ["a horse", "a bike"], True),
        ("What is he riding?", "What's the animal he rides?", ["a big animal", "a small animal"], False),
        ("How many are there?", "Are there two, or how many?", ["1", "2"], True),
        ("Is it red or blue?", "Would you call it blue, or red?", ["red", "blue"], False),
        ("Is it red or blue?", "Is it crimson or blue?", ["red", "blue"], True),
        ("Where is the cat?", "In what place is the cat?", ["in", "on"], True),
        ("Which fits?", "Does B fit, or which?", ["x1", "x2"], True),
        ("Which fits?", "I wonder which is a fit.", ["x1", "x2"], False),
    ],
)
def test_which_rewrites_favour_an_option(original, rewrite, choices, expected):
    assert favours_an_option(original, rewrite, choices) == expected
