"""The guard beside that of an earlier release, on the test pairs of scripts/guard and one core."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import print_ratio
from benchmarks.release import RELEASE, ROOT, checked_out
from scripts.guard.evaluate import Outcome, is_beyond_doubt, table_row
from scripts.guard.pairs import Pair, add_corpus_arguments, read_corpus

_SETS = ("varied", "chatgpt", "round_trips", "small_models")
# Runs in either version. The time for one pair is that of loading the models, and is taken off.
_TIMED_CHECK = """
import json, os, sys, time

if os.path.isdir("vqagen/checks"):
    from vqagen.checks.rewrite_file import LabelledPair, check_pairs
    from vqagen.core.settings import Recipe
else:
    from vqagen.guard.rewrite_file import LabelledPair, check_pairs
    from vqagen.recipe import Recipe

def timed(pairs):
    started = time.process_time()
    passed = [verdict.keep for verdict in check_pairs([LabelledPair(*pair, None) for pair in pairs], Recipe())]
    return time.process_time() - started, passed

one = [("Is the man exhausted?", "Is the man tired?")]
timed(one)
loading = min(timed(one)[0] for _ in range(2))
json.dump([(seconds - loading, passed) for seconds, passed in map(timed, json.load(sys.stdin))], sys.stdout)
"""


class Timing(NamedTuple):
    seconds: float
    passed: list[bool]


def _check(checkout: Path, sets: list[list[Pair]]) -> list[Timing]:
    texts = json.dumps([[(pair.original, pair.rewrite) for pair in pairs] for pairs in sets])
    environment = os.environ | {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-c", _TIMED_CHECK]
    printed = subprocess.check_output(command, input=texts, text=True, cwd=checkout, env=environment)
    return [Timing(*result) for result in json.loads(printed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default=RELEASE, help="a commit of this repository")
    add_corpus_arguments(parser)
    arguments = parser.parse_args()
    test = read_corpus(arguments.vqa, arguments.chatgpt).test
    sets = [[pair for pair in test if pair.origin == name] for name in _SETS]
    with checked_out(arguments.release) as release:
        earlier = _check(release, sets)
    for name, pairs, ours, peer in zip(_SETS, sets, _check(ROOT, sets), earlier, strict=True):
        print_ratio(name, 1000 * ours.seconds / len(pairs), arguments.release, 1000 * peer.seconds / len(pairs), "ms")
        for version, timing in (("this version", ours), (arguments.release, peer)):
            outcomes = map(Outcome, pairs, timing.passed)
            print(table_row(version, (outcome for outcome in outcomes if is_beyond_doubt(outcome.pair))))


if __name__ == "__main__":
    main()
