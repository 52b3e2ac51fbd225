"""Readers of VQA datasets. A new source is a subclass of `Source` and an entry in `SOURCES`."""

from collections.abc import Sequence

from vqagen.errors import unknown
from vqagen.sources.base import Source
from vqagen.sources.sample import Sample
from vqagen.sources.vqa_v2 import VQAv2

SOURCES: dict[str, type[Source]] = {source.name: source for source in (VQAv2, Sample)}


def open_source(name: str, data: str | None, splits: Sequence[str] | None) -> Source:
    if name not in SOURCES:
        raise unknown("source", name, SOURCES)
    source = SOURCES[name]
    for split in splits or ():
        if split not in source.known_splits:
            raise unknown(f"{name} split", split, source.known_splits)
    return source(data, [split for split in source.known_splits if split in (splits or ())])
