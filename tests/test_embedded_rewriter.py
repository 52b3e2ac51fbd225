from collections import Counter

import pytest

from vqagen.checks.guard import Guard
from vqagen.checks.guard_models import find_guard_models
from vqagen.checks.strength import is_wrapper, summarize, tally_rows
from vqagen.core.text import rewrite_defect, wording, words
from vqagen.models.hub import find_model
from vqagen.shifts.persona.definitions import built_in_personas
from vqagen.shifts.persona.embedded import EmbeddedPersonas
from vqagen.shifts.persona.embedded_model import BASE, Order, adapter_path

QUESTIONS = [
    "What color is the tractor behind the barn?",
    "How many penguins are standing on the rock?",
    "Is the baker wearing an apron?",
    "What is the old sailor holding?",
    "Are there any lemons in the basket?",
    "Where is the violin?",
]


@pytest.fixture(scope="module")
def rewriter():
    return EmbeddedPersonas(find_model(BASE), 0.7, "cpu")


@pytest.fixture(scope="module")
def written(rewriter):
    pairs = [(persona, question) for question in QUESTIONS for persona in built_in_personas()]
    orders = [Order(persona, question, seed) for seed, (persona, question) in enumerate(pairs)]
    return {order: candidate.text for order, candidate in zip(orders, rewriter.rewrite(orders), strict=True)}


def test_the_weights_are_within_their_limit():
    assert adapter_path().stat().st_size <= 20_000_000


def test_first_tries_are_reworded_and_faithful(written):
    pairs = [(order.question, text) for order, text in written.items()]
    verdicts = Guard(find_guard_models(), 0.6, "cpu").check(pairs)
    good = [pair for pair, verdict in zip(pairs, verdicts, strict=True) if verdict.keep and not rewrite_defect(*pair)]
    assert len(good) >= 0.85 * len(pairs)
    assert sum(is_wrapper(*pair) for pair in good) <= 0.3 * len(good)
    assert len({wording(text) for _, text in good}) >= 0.65 * len(pairs)


def test_regions_keep_their_spelling(written):
    spellings = Counter(
        (order.persona.startswith("american"), word)
        for order, text in written.items()
        for word in {"color", "colour"}.intersection(words(text))
    )
    assert spellings.keys() == {(True, "color"), (False, "colour")}


def test_the_seed_decides_the_rewrite(rewriter):
    orders = [Order("british_college_student", QUESTIONS[0], seed) for seed in range(8)]
    candidates = rewriter.rewrite(orders)
    assert rewriter.rewrite(orders) == candidates and len(set(candidates)) > 1


def test_the_rewriter_doubts_what_it_makes_of_nonsense(rewriter):
    question = "Whose under the been twelve if sideways of lamp that that which?"
    candidates = rewriter.rewrite([Order(persona, question, 0) for persona in built_in_personas()])
    assert sum(candidate.defect == "uncertain" for candidate in candidates) >= 10


def test_a_character_that_the_model_cannot_write_is_not_dropped(rewriter):
    [candidate] = rewriter.rewrite([Order("british_critic", "Is 出口 written on the door?", 0)])
    assert candidate.defect == "unknown_character"


@pytest.mark.parametrize("persona", built_in_personas())
def test_the_built_in_examples_teach_no_wrapper_or_catchphrase(persona):
    rows = [
        {"question_family": "persona", "question_shift": persona, "source_question": question, "question": rewrite}
        for question, rewrite in built_in_personas()[persona].examples
    ]
    figures = summarize([tally_rows(rows)])["shifts"][persona]
    assert figures["wrappers"] < 0.2 and figures["commonest_opening"] < 0.34


def test_draws_that_share_rows_write_what_each_would_alone(monkeypatch):
    # In int8, the last bit of a sum can change a token's rounding, and so a draw.
    monkeypatch.setattr("vqagen.shifts.persona.embedded.has_int8", lambda: False)
    rewriter = EmbeddedPersonas(find_model(BASE), 0.7, "cpu")
    orders = [Order("british_critic", question, seed, attempt=1) for question in QUESTIONS[4:] for seed in range(4)]
    together = [candidate.text for candidate in rewriter.rewrite(orders)]
    assert together == [rewriter.rewrite([order])[0].text for order in orders] and 2 < len(set(together)) < 8
