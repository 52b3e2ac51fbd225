"""Pairs whose source question is the ungrammatical side, as a real dataset's sometimes is."""

from collections import defaultdict
from collections.abc import Iterator

from scripts.guard.pairs import KEEP, Pair

ORIGIN = "broken_sources"


def with_broken_sources(pairs: list[Pair]) -> Iterator[Pair]:
    """A rewrite that is only ungrammatical means what its question does, so it can stand in for that question."""
    rewrites_of = defaultdict(list)
    for pair in pairs:
        rewrites_of[pair.original].append(pair)

    for broken in pairs:
        if broken.kind != "broken" or broken.label != "ungrammatical":
            continue
        yield Pair(broken.rewrite, broken.original, KEEP, "mended", ORIGIN, broken.domain)
        for other in rewrites_of[broken.original]:
            if other != broken:
                yield other._replace(original=broken.rewrite, origin=ORIGIN)
