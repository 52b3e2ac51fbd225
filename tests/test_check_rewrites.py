import json

import pytest

from tests.processes import run_vqagen
from vqagen import InputError
from vqagen.checks.leaks import leaks_answer
from vqagen.checks.rewrite_file import check_pairs, read_pairs
from vqagen.core.recipe import load_recipe


@pytest.mark.parametrize(
    ("original", "rewrite", "answer", "leaks"),
    [
        ("What is she playing?", "What is she playing, tennis?", "tennis", True),
        ("How many cats?", "How many are the two cats?", "2", True),
        ("What is parked there?", "What trucks are parked there?", "truck", True),
        ("How many are red?", "Might one ask how many are red?", "1", False),
        ("Is it tea or coffee?", "Is it coffee or tea?", "tea", False),
        ("What is he holding?", "Can you tell me what he is holding?", "can", False),
        ("Is it hot?", "Is it hot, yes or no?", "no", False),
        ("Is it hot?", "Is it hot? Yes!", "yes", True),
        ("Is it hot?", "Is it so hot?", None, False),
    ],
)
def test_leaks(original, rewrite, answer, leaks):
    assert leaks_answer(original, rewrite, answer) == leaks


def test_check_rewrites_prints_a_line_for_each(tmp_path):
    lines = [
        {"original": "What color is the bus?", "rewrite": "What colour is that bus?", "answer": None},
        {"original": "How many cats?", "rewrite": "Are there 2 cats?", "answer": 2},
        {"original": "Is the man exhausted?", "rewrite": "Is the man tired?"},
        {"original": "Are the pears ripe?", "rewrite": "are the PEARS ripe"},
    ]
    path = tmp_path / "pairs.jsonl"
    path.write_text("\n\n".join(map(json.dumps, lines)), encoding="utf-8-sig", newline="\r\n")
    printed = [json.loads(line) for line in run_vqagen("check-rewrites", path).stdout.splitlines()]
    assert [line["keep"] for line in printed] == [True, False, True, False]
    assert [line["reason"] for line in printed] == [None, "leaks_answer", None, "copy"]
    strictest = load_recipe("full", {"guard.threshold": 1})
    assert not list(check_pairs(read_pairs(path), strictest))[2].keep


@pytest.mark.parametrize("line", ["{", "[]", '{"original": "Is it?"}', '{"original": "", "rewrite": "Is it?"}'])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "pairs.jsonl").write_text('{"original": "A?", "rewrite": "B?"}\n' + line)
    with pytest.raises(InputError, match="line 2"):
        read_pairs(tmp_path / "pairs.jsonl")
