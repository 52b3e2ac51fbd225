"""Print what the settings of `vqagen.checks.guard.Cascade` do to the tuning pairs, changing one at a time."""

import argparse

from scripts.guard.evaluate import Outcome, table_row
from scripts.guard.pairs import add_corpus_arguments, read_corpus
from vqagen.checks.guard import Cascade, Guard
from vqagen.checks.guard_models import find_guard_models
from vqagen.core.settings import Recipe
from vqagen.models.devices import best_device

_TRIED = {
    "surely_bad": (-10.0, -3.0, -1.5, 0.0),
    "surely_good": (3.0, 4.0, 4.5, 10.0),
    "careful_share": (0.0, 0.5, 0.7, 1.0),
    "caution": (0.0, 0.4, 0.8, 1.2, 1.6, 2.0),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpus_arguments(parser)
    arguments = parser.parse_args()
    pairs = read_corpus(arguments.vqa, arguments.chatgpt).tuning
    texts = [(pair.original, pair.rewrite) for pair in pairs]
    threshold = Recipe().guard.threshold
    guard = Guard(find_guard_models(), threshold, best_device())
    quick, careful = guard.quick.read(texts).keep, guard.careful.read(texts).keep

    print("| Setting | Good that pass | Drifted that pass | Ungrammatical that pass | Drift in what passes |")
    for name, values in _TRIED.items():
        for value in values:
            cascade = Cascade(**{name: value})
            unsure = cascade.is_unsure(quick)
            passed = cascade.score(cascade.blend(quick, careful).where(unsure, quick)) >= threshold
            setting = f"{name} {value}, {unsure.float().mean():.0%} read twice"
            print(table_row(setting, map(Outcome, pairs, passed.tolist())))


if __name__ == "__main__":
    main()
