"""The logic family: its English, its labels, its balance, and consistency."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vqagen
from tests.colours import COLOURS, colour_of, write_lines, write_table
from tests.sources import rows_of
from vqagen.core.records import Photo, Question
from vqagen.core.settings import Recipe
from vqagen.dataset.built import Built
from vqagen.shifts.agreement import Unsure
from vqagen.shifts.family import Declined, SourcePhoto
from vqagen.shifts.logic.family import Logic
from vqagen.shifts.logic.statements import statement_of

SHIFTS = ["negation", "conjunction", "disjunction"]


@pytest.mark.parametrize(
    ("question", "affirmed", "denied"),
    [
        ("Is the coffee pot clean?", "the coffee pot is clean", "the coffee pot is not clean"),
        ("IS The man riding a horse", "the man is riding a horse", "the man is not riding a horse"),
        ("Is the girl in the front happy?", "the girl in the front is happy", "the girl in the front is not happy"),
        ("Are there any clouds in the sky?", "there are some clouds in the sky", "there are no clouds in the sky"),
        ("Is there a TV?", "there is a TV", "there is no TV"),
        ("Is anyone wearing a hat?", "someone is wearing a hat", "no one is wearing a hat"),
        ("Does the water bottle have a cap?", "the water bottle has a cap", "the water bottle does not have a cap"),
        ("Did he catch the ball?", "he caught the ball", "he did not catch the ball"),
        ("Does he have any pens?", "he has some pens", "he does not have any pens"),
        ("Has the cake been cut?", "the cake has been cut", "the cake has not been cut"),
        ("Can you see a bridge?", "you can see a bridge", "you cannot see a bridge"),
        ("Are these wild giraffes?", "these are wild giraffes", "these are not wild giraffes"),
        ("Is it black and white?", "it is black and white", "it is not black and white"),
        ("Is the tennis ball visible?", "the tennis ball is visible", "the tennis ball is not visible"),
        ("Are all the dogs asleep?", "all the dogs are asleep", None),
        ("Is there more than one animal?", "there is more than one animal", None),
        ("Could this be a marina?", "this could be a marina", None),
        ("Is there a lot of snow?", "there is a lot of snow", None),
    ],
)
def test_a_question_becomes_its_statement(question, affirmed, denied):
    assert statement_of(question) == (affirmed, denied)


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("Isn't it red?", "not_a_plain_question"),
        ("Is anyone not wearing a hat?", "already_negative"),
        ("Is it a cat or a dog?", "several_clauses"),
        ("Is the hat that he is wearing red?", "several_clauses"),
        ("Is it red? Answer yes or no.", "not_a_plain_question"),
        ("这是猫吗", "not_a_plain_question"),
        ("Is the shirt light blue?", "grammar_unsure"),
        ("Is the man riding the bike old?", "grammar_unsure"),
        ("Is the person holding the bat a child?", "grammar_unsure"),
        ("Is this good weather for swimming?", "grammar_unsure"),
        ("Is the meat in the sandwich chicken?", "grammar_unsure"),
        ("Is the color of the cube cyan?", "grammar_unsure"),
        ("Is the lamp next to the bed on?", "grammar_unsure"),
        ("Is the guy roller skating?", "grammar_unsure"),
        ("Is the giraffe taller than any tree?", "grammar_unsure"),
        ("Is the building behind the bus brick?", "grammar_unsure"),
        ("IS THE MAN WEARING A HAT?", "not_a_plain_question"),
        ("Is a lion dangerous?", "grammar_unsure"),
        ("Is there rocks in the picture?", "grammar_unsure"),
        ("Does the cat on the bed?", "grammar_unsure"),
        ("Has it landed yet?", "grammar_unsure"),
        ("Can you tell the time?", "grammar_unsure"),
    ],
)
def test_an_unsure_question_becomes_none(question, reason):
    with pytest.raises(Unsure, match=reason):
        statement_of(question)


VOCABULARY = "the a this any of all there you see be it man's dogs light in on to riding red made not 2 ' - the the"


@given(st.sampled_from(["Is", "Are", "Does", "Has", "Can"]), st.lists(st.sampled_from(VOCABULARY.split()), max_size=7))
def test_any_words_give_a_statement_or_a_reason(auxiliary, words):
    try:
        statement = statement_of(" ".join([auxiliary, *words]) + "?")
    except Unsure as unsure:
        assert re.fullmatch("[a-z_]+", str(unsure))
    else:
        assert statement.affirmed != statement.denied and "?" not in statement.affirmed


def variants_of(*photos, **recipe):
    family = Logic(Recipe(**recipe), SHIFTS)
    studies = json.loads(json.dumps(family.study([Photo("p", "p", None, each) for each in photos])))
    given = (SourcePhoto("p", None, each, SHIFTS, study) for each, study in zip(photos, studies, strict=True))
    return [variant for photo in given for variant in family.finish(photo, None)]


def asked(name, text, answer, votes=10):
    return Question(name, text, answer, [answer] * votes + ["maybe"] * (10 - votes))


def test_only_questions_with_an_agreed_yes_or_no_are_used():
    questions = [
        asked("1", "Is the dog wet?", "Yes"),
        asked("2", "Is the cat wet?", "no"),
        asked("3", "Is the cow wet?", "no", votes=9),
        asked("4", "Is the pig wet?", "2"),
        asked("5", "Is the hen wet?", "no")._replace(choices=["yes", "no"]),
        Question("6", "Is the fox wet?"),
    ]
    negations = [each for each in variants_of(questions) if each.shift == "negation"]
    assert [each.label.answers for each in negations[:2]] == [["No"] * 10, ["yes"] * 10]
    reasons = ["annotators_disagree", "not_yes_or_no", "has_options_or_context", "no_label"]
    assert [each.reason for each in negations[2:]] == reasons
    lenient = variants_of(questions, labels={"agreement": 0.9})
    assert any("cow" in each.text for each in lenient if not isinstance(each, Declined))


def test_a_pronoun_never_comes_second_where_the_first_part_could_claim_it():
    questions = [asked("1", "Is the dog wet?", "yes"), asked("2", "Is it old?", "no")]
    first, second = (each for each in variants_of(questions) if each.shift == "conjunction")
    assert first == Declined("conjunction", "1", "no_partner")
    assert second.made_from == ["2", "1"]


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=12), st.integers(0, 5))
def test_yes_and_no_are_balanced_whatever_the_source_says(answers, seed):
    photos = [
        [
            asked(f"{at}{noun}", f"Is the {noun} wet?", "yes" if is_yes else "no")
            for noun, is_yes in zip(["dog", "cat"], pair, strict=True)
        ]
        for at, pair in enumerate(answers)
    ]
    made = Counter(
        (each.shift, each.label.answer) for each in variants_of(*photos, seed=seed) if not isinstance(each, Declined)
    )
    assert all(made[shift, "yes"] == made[shift, "no"] for shift in SHIFTS)
    assert made["conjunction", "yes"] == len(answers)


def truth(colour, question):
    """Reads the English, and shares no code with the family."""
    claims = [(name == colour) != bool(denied) for denied, name in re.findall(r"wall (?:is )?(not )?(\w+)", question)]
    if question.startswith("Is it false that"):
        return not claims[0]
    return any(claims) if question.startswith("Is at least one") else all(claims)


@pytest.fixture(scope="module")
def walls(tmp_path_factory, scheduler):
    folder = tmp_path_factory.mktemp("logic")
    rows = []
    for at, colour in enumerate(COLOURS):
        Image.new("RGB", (40, 40), colour).save(folder / f"{colour}.png")
        for name in (colour, COLOURS[at - 1], COLOURS[at - 2]):
            answer = "yes" if name == colour else "no"
            rows.append({"answer": answer, "image": f"{colour}.png", "question": f"Is the wall {name}?"})
    rows.append({"answer": "red", "image": "red.png", "question": "What color is it?"})
    options = {"image_shifts": "pixelate", "question_shifts": "logic", "scheduler": scheduler, "progress": False}
    vqagen.build("table", write_table(folder / "rows.csv", rows), folder / "out", shard_images=4, **options)
    return folder / "out"


def test_every_view_of_a_build_has_true_labels(walls):
    for view in ("joint", "image", "question", "clean"):
        for row in vqagen.load(walls, view=view):
            if "wall" in row["question"]:
                assert (row["answer"] == "yes") == truth(colour_of(row["image"]), row["question"])
            assert bool(row["metadata"]) == (row["question_family"] == "logic")
    manifest = Built(walls).manifest
    assert manifest["counts"]["question_shifts"] == {"conjunction": 18, "disjunction": 18, "negation": 12, "none": 1}
    assert manifest["declined"]["negation"] == {"would_unbalance": 6, "not_yes_or_no": 1}
    assert "`would_unbalance` 6" in (walls / "README.md").read_text()


def scored(walls, cli, path, answer):
    lines = [
        {"id": row["id"], "view": view, "prediction": answer(colour_of(row["image"]), row["question"])}
        for view in ("clean", "question")
        for row in vqagen.load(walls, view=view)
    ]
    return json.loads(cli("score", walls, write_lines(path, lines), "--json").out)


def test_a_rightly_changed_answer_is_no_drop_and_no_flip(walls, cli, tmp_path):
    report = scored(walls, cli, tmp_path / "p.jsonl", lambda *given: "yes" if truth(*given) else "no")
    shifted = report["views"]["question"]["shifted"]
    assert (shifted["drop"]["value"], shifted["flips"], shifted["right_to_wrong"]) == (0, None, 0)
    assert [report["logic"][shift]["consistency"]["value"] for shift in SHIFTS] == [100] * 3
    assert "p: logic" in cli("score", walls, tmp_path / "p.jsonl").out


def test_consistency_is_with_the_models_own_answers(walls, cli, tmp_path):
    blind = scored(walls, cli, tmp_path / "p.jsonl", lambda _, question: "Yes." if truth("red", question) else "no")
    assert all(each["consistency"]["value"] == 100 > each["accuracy"]["value"] for each in blind["logic"].values())
    agreeable = scored(walls, cli, tmp_path / "p.jsonl", lambda *_: "yes")["logic"]
    assert agreeable["negation"]["consistency"]["value"] == 0
    assert all(each["accuracy"]["value"] == 50 and each["says_yes"] == 100 for each in agreeable.values())
    evasive = scored(walls, cli, tmp_path / "p.jsonl", lambda *_: "maybe")["logic"]
    assert all(each["consistency"]["value"] == 0 and not each["accuracy_given_parts"] for each in evasive.values())


def test_a_partners_risk_keeps_a_row_from_its_image_shift(tmp_path, scheduler):
    rows = [{"answer": "red", "question": "What color is it?"}]
    rows += [
        {"answer": "no", "image": "red.bmp", "question": text} for text in ("Is the dog wet?", "Is it cold outside?")
    ]
    options = {"image_shifts": "snow", "question_shifts": "conjunction", "scheduler": scheduler, "progress": False}
    vqagen.build("table", write_table(tmp_path / "rows.csv", rows), tmp_path / "out", **options)
    composed = [row for row in rows_of(tmp_path / "out") if row["question_family"] == "logic"]
    assert {(row["source_question"], row["image_shift"], row["answer_risk"]) for row in composed} == {
        ("Is the dog wet?", "none", None),
        ("Is it cold outside?", "snow", "weather"),
    }
