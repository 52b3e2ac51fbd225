"""Each metric beside lmms-eval's own function, on generated cases. docs/metrics.md lists where they differ."""

import random
from importlib import import_module

import pytest

from vqagen.core.metrics.keys import Scoring, key_for
from vqagen.core.metrics.yes_no import YesCounts, read_yes_or_no

pytest.importorskip("lmms_eval")
CASES = 500
WORDS = ["red", "Two", "dog", "the bus", "New York", "don't", "7", "1,200", "t-shirt", "3.5", "café", "stop sign"]


def theirs(module):
    return import_module(f"lmms_eval.{module}")


def score(metric, reply, answers, choices=None):
    return key_for(Scoring(metric, "lmms-eval"), answers[0], answers, choices).mark(reply).score


def mistyped(text, rng):
    for _ in range(rng.randrange(5)):
        at = rng.randrange(len(text))
        if " " not in text[max(0, at - 1) : at + 2]:
            text = text[:at] + rng.choice(["x", "xy", "X", "" if len(text) > 2 else "z"]) + text[at + 1 :]
    return text


def restyled(text, rng):
    return rng.choice([text, text.upper(), text.capitalize(), f"{text}."])


def anls_case(rng):
    answers = rng.sample(WORDS, rng.randint(1, 5))
    reply = mistyped(restyled(rng.choice(WORDS), rng), rng)
    return score("anls", reply, answers), theirs("api.metrics").anls(answers, [reply])["anls"]


def relaxed_case(rng):
    number = rng.choice([0, 2019, -5, round(rng.uniform(-100, 100), 1)])
    answer = rng.choice([str(number), f"{number}%", rng.choice(WORDS)])
    near = round(number * rng.uniform(0.9, 1.1), 2)
    reply = rng.choice([str(near), f"{near}%", str(-near), str(near / 100), restyled(answer, rng), rng.choice(WORDS)])
    return score("relaxed", reply, [answer]), theirs("tasks.chartqa.utils").relaxed_correctness(reply, answer)


def exact_case(rng):
    answer = rng.choice(WORDS)
    reply = restyled(rng.choice([answer, rng.choice(WORDS)]), rng)
    result = theirs("tasks.realworldqa.utils").realworldqa_process_results({"answer": answer}, [reply])
    return score("exact", reply, [answer]), result["exact_match"]


def gqa_case(rng):
    answer = rng.choice(WORDS)
    reply = restyled(rng.choice([answer, rng.choice(WORDS)]), rng)
    result = theirs("api.metrics").exact_match_hf_evaluate([reply], [answer], ignore_case=True, ignore_punctuation=True)
    return score("exact", reply, [answer]), result["exact_match"]


def choice_case(rng):
    choices, right, said = rng.sample(WORDS, 4), rng.randrange(4), rng.randrange(4)
    forms = [
        "{}",
        "{}.",
        "({})",
        "{}. {}",
        "({}) {}",
        "{}) {}",
        "Answer: {}",
        "The answer is {}.",
        "I choose ({}).",
        "",
    ]
    reply = rng.choice(forms).format("ABCD"[said], choices[said])
    return score("choice", reply, [choices[right]], choices), theirs("tasks.mmstar.utils").exact_match(
        reply, "ABCD"[right]
    )


def textvqa_case(rng):
    answers, reply = rng.choices(rng.sample(WORDS, 3), k=10), restyled(rng.choice(WORDS), rng)
    doc = {"answers": list(answers), "question_id": 0}
    return score("vqa", reply, answers), theirs("tasks.textvqa.utils").textvqa_process_results(doc, [reply])[
        "exact_match"
    ]


@pytest.mark.parametrize("case", [anls_case, relaxed_case, exact_case, gqa_case, choice_case, textvqa_case])
def test_scores_agree(case):
    rng = random.Random(0)
    ours, reference = zip(*(case(rng) for _ in range(CASES)), strict=True)
    assert ours == pytest.approx(tuple(map(float, reference)))
    assert 0.05 < sum(ours) / CASES < 0.95


def test_popes_figures_agree():
    rng, pope = random.Random(0), theirs("tasks.pope.utils")
    pairs = [(rng.choice(["yes", "no", "Yes", " NO"]), rng.choice(["yes", "no"])) for _ in range(CASES)]
    results = [pope.pope_process_results({"answer": label, "question_id": 0}, [reply]) for reply, label in pairs]
    results = [result["pope_accuracy"] for result in results]
    assert [score("pope", reply, [label]) for reply, label in pairs] == [result["score"] for result in results]
    said, labels = [read_yes_or_no(reply) == "yes" for reply, _ in pairs], [label == "yes" for _, label in pairs]
    shares = YesCounts(CASES, sum(said), sum(labels), sum(map(min, said, labels))).shares()
    assert shares["precision"] == pytest.approx(pope.pope_aggregate_precision(results))
    assert shares["recall"] == pytest.approx(pope.pope_aggregate_recall(results))
    assert shares["f1"] == pytest.approx(pope.pope_aggregate_f1_score(results))
