"""The labelled pairs name their questions in VQA v2, so these tests need the real data."""

import pytest

from scripts.guard.evaluate import is_beyond_doubt
from scripts.guard.pairs import KEEP, read_corpus
from vqagen.guard.rewrite_file import LabelledPair, check_pairs
from vqagen.questions.text import wording
from vqagen.recipe import Recipe


@pytest.fixture(scope="module")
def corpus(shared):
    rewrites = [shared / f"data/rewrites/{name}.jsonl" for name in ("labelled", "unlabelled")]
    return read_corpus(shared / "data/vqa_v2_text", rewrites)


def test_no_question_is_on_two_sides(corpus):
    train, tuning, test = ({wording(pair.original) for pair in part} for part in corpus[:3])
    train |= set(map(wording, corpus.spare_questions))
    assert not (train & test or train & tuning or tuning & test)


@pytest.mark.parametrize(("origin", "least_kept"), [("varied", 0.9), ("chatgpt", 0.85)])
def test_good_rewrites_pass_and_little_drift_does(corpus, origin, least_kept):
    pairs = [pair for pair in corpus.test if pair.origin == origin and is_beyond_doubt(pair)]
    verdicts = check_pairs([LabelledPair(pair.original, pair.rewrite, None) for pair in pairs], Recipe())
    passed = [pair.label for pair, verdict in zip(pairs, verdicts, strict=True) if verdict.keep]
    good = passed.count(KEEP)
    drifted = len(passed) - good - passed.count("ungrammatical")
    assert good / sum(pair.label == KEEP for pair in pairs) >= least_kept
    assert drifted / (good + drifted) <= 0.03
