"""The typing shifts are safe by construction, so these tests are about what they can never do."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources import rows_of
from vqagen.core.english import SMALL_WORDS
from vqagen.core.lexicon import frequency
from vqagen.core.records import Question
from vqagen.core.settings import Recipe
from vqagen.shifts.family import SourcePhoto
from vqagen.shifts.typing.family import Typing
from vqagen.shifts.typing.homophones import homophones
from vqagen.shifts.typing.keyboard import can_only_be, keyboard_typos
from vqagen.shifts.typing.punctuation import no_punctuation

NUMBERS = ["3.5", "1,000", "5:30", "-2", "50%", "two", "three", "fourteen", "twenty-one", "third", "dozen", "viii"]
CONTENT = ["horse", "house", "desert", "flower", "right", "white", "dog's", "bear", "cat", "Paris", "standing"]
SMALL = ["is", "are", "there", "their", "to", "too", "the", "its", "than", "which", "for", "what"]
QUESTIONS = st.lists(st.sampled_from(NUMBERS + CONTENT + SMALL), min_size=1, max_size=12)
RNGS = st.integers(0, 1000).map(np.random.default_rng)


@given(QUESTIONS, RNGS, st.sampled_from([keyboard_typos, homophones, no_punctuation]))
def test_no_number_is_touched_and_no_content_word_becomes_another(words, rng, slip):
    typed = slip("Is " + " ".join(words) + "?", rng).removesuffix("?").split()[1:]
    for before, after in zip(words, typed, strict=True):
        if before in NUMBERS:
            assert after == before
        elif after != before:
            is_small = after in SMALL_WORDS | {"they're", "it's", "too", "then", "r", "wich"}
            assert not frequency(after) or (before in SMALL and is_small)


def test_a_typo_that_could_be_another_word_is_not_used():
    assert not can_only_be("horse", "house") and not can_only_be("horse", "hotse")
    assert can_only_be("elephant", "elephsnt")


@pytest.mark.parametrize(
    ("slip", "question", "typed"),
    [
        (no_punctuation, "What's on the dog's bed, and isn't it 3.5?", "Whats on the dog's bed and isnt it 3.5"),
        (no_punctuation, "Are we sure we're in the U.S.?", "Are we sure we're in the U.S."),
        (no_punctuation, "Is it twenty, one or 1, 2?", "Is it twenty, one or 1, 2"),
        (no_punctuation, "Solve 3 + ? = 5", "Solve 3 + ? = 5"),
        (homophones, "Is there a dog next to the car?", "Is their a dog next too the car?"),
        (homophones, "Is there food on the table?", "Is they're food on the table?"),
        (homophones, "Which of the Too Short albums?", "Wich of the Too Short albums?"),
    ],
)
def test_what_is_typed(slip, question, typed):
    assert slip(question, np.random.default_rng(0)) == typed


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("Does the sign say there are horses?", "may_quote_words"),
        ("Is there stop on the sign?", "may_quote_words"),
        ("Is 'which' on the board?", "may_quote_words"),
        ("Quelle est la couleur du chat sur la table ?", "not_english"),
    ],
)
def test_questions_that_a_slip_could_change_are_left_alone(question, reason):
    shifts = [shift.name for shift in Typing.shifts(Recipe())]
    photo = SourcePhoto("1", None, [Question("1", question)], shifts)
    assert {variant.reason for variant in Typing(Recipe(), shifts).finish(photo, None)} == {reason}


def test_a_build_needs_no_model_and_repeats_no_row(build, out, caplog):
    manifest = build(image_shifts="none", question_shifts="typing")
    rows = rows_of(out)
    assert not manifest["models"] and "wrappers" not in caplog.text
    assert len({(row["question_id"], row["question"]) for row in rows}) == len(rows)
    assert all(row["question"] != row["source_question"] and not row["relabelled_by"] for row in rows)
    assert manifest["counts"]["question_shifts"]["no_punctuation"] == 10
    assert all(re.fullmatch(r"[\w ]+", row["question"]) for row in rows if row["question_shift"] == "no_punctuation")
