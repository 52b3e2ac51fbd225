"""Print the guard's accuracy, as the table in docs/guard.md."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from scipy.stats import binomtest

from scripts.guard.broken_sources import with_broken_sources
from scripts.guard.pairs import KEEP, UNSURE, Pair, add_corpus_arguments, read_corpus
from vqagen.checks.rewrite_file import LabelledPair, check_pairs
from vqagen.core.recipe import load_recipe

GOOD, DRIFTED, BROKEN = "good", "drifted", "broken"


class Outcome(NamedTuple):
    pair: Pair
    passed: bool


def _quality(pair: Pair) -> str:
    return {KEEP: GOOD, "ungrammatical": BROKEN}.get(pair.label, DRIFTED)


def is_beyond_doubt(pair: Pair) -> bool:
    """Whether its readings agree that it is good, or that it is not."""
    labels = {pair.label, pair.second_label or pair.label}
    return UNSURE not in labels and (labels == {KEEP} or KEEP not in labels)


def _share(count: int, total: int) -> str:
    if not total:
        return ""
    interval = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count / total:.1%} of {total} ({100 * interval.low:.1f} to {100 * interval.high:.1f})"


def table_row(name: str, outcomes: Iterable[Outcome]) -> str:
    totals, passes = Counter[str](), Counter[str]()
    for outcome in outcomes:
        totals[_quality(outcome.pair)] += 1
        passes[_quality(outcome.pair)] += outcome.passed
    cells = [_share(passes[quality], totals[quality]) for quality in (GOOD, DRIFTED, BROKEN)]
    is_mixed = totals[GOOD] and totals[DRIFTED]
    cells.append(_share(passes[DRIFTED], passes[GOOD] + passes[DRIFTED]) if is_mixed else "")
    return f"| {' | '.join([name, *cells])} |"


def _groups(outcome: Outcome) -> Iterator[str]:
    pair = outcome.pair
    if pair.label != UNSURE and pair.second_label:
        yield f"{pair.origin}, by the first labels alone"
    if is_beyond_doubt(pair):
        yield pair.origin
        if pair.kind == "mended":
            yield f"{pair.origin}, only mended"
        if pair.origin == "varied":
            yield f"varied, {'photos' if pair.domain == 'photos' else 'other fields'}"
            yield f"varied, kind {pair.kind}"


def print_table(outcomes: list[Outcome]) -> None:
    groups = defaultdict(list)
    for outcome in outcomes:
        for name in _groups(outcome):
            groups[name].append(outcome)
    print("| Pairs | Good that pass | Drifted that pass | Ungrammatical that pass | Drift in what passes |")
    print("|---|---|---|---|---|")
    for name in sorted(groups):
        print(table_row(name, groups[name]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the tuning pairs, and leave the test pairs unseen")
    add_corpus_arguments(parser)
    arguments = parser.parse_args()
    corpus = read_corpus(arguments.vqa, arguments.chatgpt)
    pairs = corpus.tuning if arguments.tuning else corpus.test
    pairs = [*pairs, *with_broken_sources(list(filter(is_beyond_doubt, pairs)))]
    verdicts = check_pairs([LabelledPair(pair.original, pair.rewrite, None) for pair in pairs], load_recipe("full"))
    print_table([Outcome(pair, verdict.keep) for pair, verdict in zip(pairs, verdicts, strict=True)])


if __name__ == "__main__":
    main()
