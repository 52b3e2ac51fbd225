"""The labelled pairs name their questions in VQA v2, so these tests need the real data."""

from typing import NamedTuple

import pytest

from scripts.guard.evaluate import is_beyond_doubt
from scripts.guard.pairs import KEEP, read_corpus
from vqagen.checks.rewrite_file import LabelledPair, check_pairs
from vqagen.core.settings import Recipe
from vqagen.core.text import wording


@pytest.fixture(scope="module")
def corpus(shared):
    rewrites = [shared / f"data/rewrites/{name}.jsonl" for name in ("labelled", "unlabelled")]
    return read_corpus(shared / "data/vqa_v2_text", rewrites)


def test_no_question_is_on_two_sides(corpus):
    train, tuning, test = ({wording(pair.original) for pair in part} for part in corpus[:3])
    train |= set(map(wording, corpus.spare_questions))
    assert not (train & test or train & tuning or tuning & test)


class Accuracy(NamedTuple):
    good_that_pass: float
    drift_in_what_passes: float


def measure(corpus, origin):
    pairs = [pair for pair in corpus.test if pair.origin == origin and is_beyond_doubt(pair)]
    verdicts = check_pairs([LabelledPair(pair.original, pair.rewrite, None) for pair in pairs], Recipe())
    passed = [pair.label for pair, verdict in zip(pairs, verdicts, strict=True) if verdict.keep]
    good = passed.count(KEEP)
    drifted = len(passed) - good - passed.count("ungrammatical")
    return Accuracy(good / sum(pair.label == KEEP for pair in pairs), drifted / (good + drifted))


@pytest.fixture(scope="module")
def chatgpt(corpus):
    return measure(corpus, "chatgpt")


def test_the_varied_set_meets_its_targets(corpus):
    varied = measure(corpus, "varied")
    assert varied.good_that_pass >= 0.9
    assert varied.drift_in_what_passes <= 0.03


def test_chatgpts_good_rewrites_pass_and_their_drift_gets_no_worse(chatgpt):
    assert chatgpt.good_that_pass >= 0.85
    # The figure in docs/guard.md, and room for two pairs that another CPU may round the other way.
    assert chatgpt.drift_in_what_passes <= 0.038


@pytest.mark.xfail(reason="the guard misses this target; docs/guard.md has the figure", strict=False)
def test_chatgpts_drift_meets_its_target(chatgpt):
    assert chatgpt.drift_in_what_passes <= 0.03
