"""Opening a dataset or a source that is named in one word on the command line."""

import os

from vqagen.dataset.built import Built
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.unshifted import Unshifted


def open_corpus(spec: str, allow_incomplete: bool = False) -> Corpus:
    """A build's folder or `SOURCE=PATH`, either with an optional `@SPLIT`."""
    place, _, split = spec.rpartition("@") if "@" in spec and not os.path.exists(spec) else (spec, "", "")
    source, equals, data = place.partition("=")
    if equals and source.isidentifier() and not os.path.exists(place):
        corpus: Corpus = Unshifted(source, data or None, split or None, None, needs_photos=True)
    else:
        corpus = Built(place, split or None, allow_incomplete)
    corpus.name += f"@{split}" if split else ""
    return corpus
