"""The rewrites that a build rejected: the manifest's counts, and a few examples of each shift and reason."""

import json
import random
from collections import defaultdict
from itertools import islice
from typing import NamedTuple

from vqagen.dataset.built import Built
from vqagen.dataset.folder import REJECTED
from vqagen.dataset.schema import Row
from vqagen.pages.exhibits import compared

EXAMPLES, _LINES_READ = 3, 200_000


class Rejected(NamedTuple):
    reason: str
    total: int
    examples: list[Row]


def rejects(corpus: Built, seed: int) -> dict[str, list[Rejected]]:
    """By shift, with the commonest reason first."""
    read, rng = defaultdict(list), random.Random(seed)
    if corpus.dataset.exists(REJECTED):
        with corpus.dataset.open(REJECTED) as file:
            for reject in map(json.loads, islice(file, _LINES_READ)):
                read[reject["shift"], reject["reason"]].append(reject)

    def examples(found: list[Row]) -> list[Row]:
        return [compared(each["original"], each["rewrite"]) for each in rng.sample(found, min(len(found), EXAMPLES))]

    return {
        shift: [
            Rejected(reason, total, examples(read[shift, reason])) for reason, total in figures["rejections"].items()
        ]
        for shift, figures in corpus.manifest.get("acceptance", {}).items()
        if figures["rejections"]
    }
