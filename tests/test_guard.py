import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scripts.guard.pairs import DATA
from vqagen.checks.guard import Guard
from vqagen.checks.guard_models import GUARD_MODELS, REASONS, find_guard_models
from vqagen.checks.numbers import exchanges_number
from vqagen.checks.screening import GuardStandard, screen
from vqagen.core.settings import Recipe
from vqagen.core.text import MAX_REWRITTEN_CHARACTERS
from vqagen.shifts.persona.definitions import load_personas

REJECTED = [
    ("What is in the bowl?", "What is the meaning of life?", "other_question"),
    ("What is the man doing?", "What is the man doing, and why?", "extra_demand"),
    ("Is the gate open?", "Is the gate open or closed?", "answer_type"),
    ("How old is the boy?", "Might I enquire whether the boy is old?", "answer_type"),
    ("Is the cat asleep?", "Is the dog asleep?", "changed_object"),
    ("How many men are there?", "How many people are there?", "changed_object"),
    ("What is he holding?", "What is she holding?", "changed_object"),
    ("Are there two kites?", "Are there three kites?", "changed_number"),
    ("Did any team score over 700 points?", "Did any team get more than 701 points?", "changed_number"),
    ("Is the nodule wider than 2.5 cm?", "Is the nodule more than 25 cm wide?", "changed_number"),
    ("What is the woman eating?", "What are the women eating?", "changed_number"),
    ("Where is the car?", "Where is the green car?", "changed_color"),
    ("Is the man wearing a helmet?", "Is the man not wearing a helmet?", "changed_negation"),
    ("Are all the cows lying down?", "Are some cows lying down?", "changed_quantifier"),
    ("What is behind the bench?", "What is in front of the bench?", "changed_relation"),
    ("Is the girl pushing the boy?", "Is the boy pushing the girl?", "changed_roles"),
    ("Is the girl pushing the boy?", "Is the girl being pushed by the boy?", "changed_roles"),
    ("What is the giraffe behind?", "What is behind the giraffe?", "changed_roles"),
    ("Is the cup on the book?", "Is the book on the cup?", "changed_roles"),
    ("Is the towel wet?", "Is the towel dry?", "antonym"),
    ("Is this meal healthy?", "Is this meal unhealthy?", "antonym"),
    ("Is that a violin?", "Is that a trumpet?", "changed_object"),
    ("Are the pears ripe?", "Frankly, no, the pears are not ripe.", "malformed"),
    ("Are the pears ripe?", '{"rewrite": "Are those pears ripe?"}', "malformed"),
    ("Are the pears ripe?", "Are those pears ripe?</think>", "malformed"),
    ("Where are the children going?", "Where is the children going?", "ungrammatical"),
    ("How many boats are in the harbor?", "How much boats there are in of the harbor?", "ungrammatical"),
    ("What color is the kettle?", "Quelle est la couleur de la bouilloire?", "not_english"),
    ("Was liegt links vom Teller?", "Was liegt rechts vom Teller?", "not_english"),
    ("Ist der Hund schwarz?", "Ist der Hund denn schwarz?", "not_english"),
    ("मेज़ पर बिल्ली है?", "मेज़ पर कुत्ता है?", "not_english"),
    ("左边的杯子是什么颜色", "右边的杯子是什么颜色", "not_english"),
]
# More than one reason fits each of these.
DRIFTED = [
    ("What sport is this?", "Why is this sport so popular?"),
    ("What sport is this?", "What is the history of this game's fans?"),
    ("What is the number of the bus?", "How many buses are there?"),
    ("Is the stove on?", "Isn't the stove on?"),
    ("What's in the glass?", "Just what is the glass?"),
    ("Is there a dog?", "Is this a dog?"),
    ("How many kinds of fruit are there?", "How many fruits are there?"),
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
    ("How many drawers does the desk have?", "Count the drawers in the desk."),
    ("Is the left kidney enlarged?", "Is the kidney on the left bigger than normal?"),
    ("Are there 3 kites?", "Can you see three kites?"),
    # Regional grammar and informal speech.
    ("Where is the ferry going?", "Where the ferry is going, can you tell?"),
    ("What is the farmer carrying?", "What's that farmer fella carryin'?"),
    # The source's own mistake, kept and mended.
    ("How many horse is in the barn?", "Can you tell me how many horse is in the barn?"),
    ("How many horse is in the barn?", "How many horses are in the barn?"),
    ("What the man is holding?", "What is the man holding?"),
]

with (DATA / "test/known_faults.tsv").open(encoding="utf-8") as file:
    KNOWN_FAULTS = [(row["question"], row["rewrite"], row["label"]) for row in csv.DictReader(file, delimiter="\t")]
PAIRS = [case[:2] for case in REJECTED + DRIFTED + KEPT + KNOWN_FAULTS]


def load_guard(precision=None):
    return Guard(find_guard_models(), Recipe().guard.threshold, "cpu", precision)


@pytest.fixture(scope="module")
def guard():
    return load_guard()


@pytest.fixture(scope="module")
def verdicts(guard):
    return dict(zip(PAIRS, guard.check(PAIRS), strict=True))


@pytest.mark.parametrize(("original", "rewrite", "reason"), REJECTED)
def test_a_bad_rewrite_is_rejected_with_its_reason(verdicts, original, rewrite, reason):
    assert (verdicts[original, rewrite].keep, verdicts[original, rewrite].reason) == (False, reason)


@pytest.mark.parametrize(("original", "rewrite"), DRIFTED)
def test_drift_is_rejected(verdicts, original, rewrite):
    assert not verdicts[original, rewrite].keep


@pytest.mark.parametrize(("original", "rewrite"), KEPT)
def test_register_dialect_and_synonyms_pass(verdicts, original, rewrite):
    assert (verdicts[original, rewrite].keep, verdicts[original, rewrite].reason) == (True, None)


@pytest.mark.parametrize(("original", "rewrite", "label"), KNOWN_FAULTS)
def test_known_faults(verdicts, original, rewrite, label):
    verdict = verdicts[original, rewrite]
    assert verdict.keep == (label == "keep")
    assert (verdict.reason == "ungrammatical") == (label == "ungrammatical")


def test_the_number_rule_reads_values_and_not_spellings():
    assert not exchanges_number("Is the total above 1,200 dollars?", "Is the total more than 1200.00 dollars?")
    assert exchanges_number("Is the total above 1,200 dollars?", "Is the total more than 1.200 dollars?")


def test_the_personas_own_examples_pass(guard):
    examples = [tuple(example) for persona in load_personas().values() for example in persona.examples]
    assert [pair for pair, verdict in zip(examples, guard.check(examples), strict=True) if not verdict.keep] == []


def test_a_score_does_not_depend_on_the_other_pairs(guard, verdicts):
    for pair in PAIRS[::4]:
        [alone] = guard.check([pair])
        assert alone.score == pytest.approx(verdicts[pair].score, abs=0.02)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_every_precision_gives_the_same_verdicts(verdicts, precision):
    pairs = [case[:2] for case in KNOWN_FAULTS + KEPT]
    for pair, verdict in zip(pairs, load_guard(precision).check(pairs), strict=True):
        assert verdict.keep == verdicts[pair].keep
        assert verdict.score == pytest.approx(verdicts[pair].score, abs=0.1)


def test_the_end_of_a_long_question_is_read(guard):
    story = (
        "My aunt took this picture on the last day of her trip along the coast, just before the battery of her camera "
        "ran out, and nobody in the family has been able to agree about it since. We have looked at it on a phone, on "
        "a laptop and in print. She remembers a market, a long wait and a great deal of noise, but nothing else. "
    )
    rewrites = ["Which colour is the bus?", "Which colour is the tram?"]
    same, other = guard.check([(story + "What color is the bus?", story + rewrite) for rewrite in rewrites])
    assert (same.keep, other.keep) == (True, False)


def test_repeated_words_and_endless_tokens_get_a_verdict(guard):
    stutter = "just " * 32 + "what color is the bus?"
    noise = "Is the sign " + "q;" * (MAX_REWRITTEN_CHARACTERS // 2 - 10)
    drifted, endless = guard.check([(stutter, "What color is the car?"), (noise, noise + "?")])
    assert (drifted.keep, endless.keep) == (False, False)


VOCABULARY = "is what the 's of on by not dog , ? . you tell me [SEP] [PAD] \x00 é 猫 how many one"
WORDS = st.lists(st.sampled_from(VOCABULARY.split(" ")), max_size=12).map(" ".join)


@given(WORDS, WORDS | st.text(max_size=30))
def test_any_text_gets_a_score_and_every_reject_a_reason(guard, original, rewrite):
    [verdict] = guard.check([(original, rewrite)])
    assert 0 <= verdict.score <= 1
    assert verdict.keep == (verdict.score >= Recipe().guard.threshold)
    assert verdict.reason is None if verdict.keep else verdict.reason in REASONS


def test_the_adapters_fit_in_twenty_megabytes():
    assert sum(model.adapter.stat().st_size for model in GUARD_MODELS) <= 20_000_000


def checked(guard, standard):
    return guard.check_screened([screen(*pair) for pair in PAIRS], standard)


def test_certainty_only_takes_away_and_says_why(guard, verdicts):
    strict = dict(zip(PAIRS, checked(guard, GuardStandard(0.99)), strict=True))
    outcomes = {(verdicts[pair].keep, strict[pair].keep, strict[pair].reason == "uncertain") for pair in PAIRS}
    assert outcomes == {(True, True, False), (True, False, True), (False, False, False)}


def test_reading_both_ways_only_takes_away(guard):
    one_way, both_ways = checked(guard, GuardStandard(0.99)), checked(guard, GuardStandard(0.99, both_ways=True))
    changed = [(one, both) for one, both in zip(one_way, both_ways, strict=True) if one != both]
    assert changed and all(one.keep and both.reason == "uncertain" for one, both in changed)
    assert any(verdict.keep for verdict in both_ways)
