"""Readers of VQA datasets. A new one is a subclass of `Source` and an entry in `SOURCES`."""

from collections.abc import Iterator, Sequence
from os import PathLike, fspath

from vqagen.core import plugins
from vqagen.core.errors import unknown
from vqagen.core.settings import SourceSettings
from vqagen.sources import (
    benchmarks,
    gqa,
    huggingface,
    others,
    sample,
    table,
    vlmevalkit,
    vqa_reasoning,
    vqa_relatives,
    vqa_v2,
)
from vqagen.sources.base import Source, SourceRequest
from vqagen.sources.columns import SourceRow
from vqagen.sources.rows import RowSource

SOURCES: dict[str, type[Source]] = {
    source.name: source
    for source in (
        vqa_v2.VQAv2,
        sample.SampleSource,
        table.TableSource,
        huggingface.HuggingFace,
        table.LLaVA,
        vlmevalkit.VLMEvalKit,
        benchmarks.POPE,
        benchmarks.TextVQA,
        benchmarks.ChartQA,
        benchmarks.DocVQA,
        vqa_relatives.VQAv1,
        vqa_relatives.AbstractScenes,
        gqa.GQA,
        others.CLEVR,
        others.VizWiz,
        others.VisualGenome,
        others.Visual7W,
        others.COCOQA,
        vqa_relatives.VQACP,
        vqa_relatives.Rephrasings,
        vqa_reasoning.LOLCompose,
        vqa_reasoning.LOLSupplement,
        vqa_reasoning.Introspect,
        vqa_relatives.InvariantVQA,
        vqa_relatives.CovariantVQA,
        gqa.GQAOOD,
    )
}


class _Registered(RowSource):
    def __init__(self, name: str, request: SourceRequest) -> None:
        self.name, self.credit = name, f"Photos, questions and answers: {name}, under its own terms."
        super().__init__(request)

    def rows(self, data: str) -> Iterator[tuple[str, SourceRow]]:
        for number, row in enumerate(plugins.load(plugins.SOURCES, self.name)(data), 1):
            yield f"row {number}", {key: fspath(v) if isinstance(v, PathLike) else v for key, v in row.items()}


def open_source(
    name: str,
    data: str | None,
    splits: Sequence[str] | None,
    settings: SourceSettings | None = None,
    needs_photos: bool = True,
    as_first_release: bool = False,
) -> Source:
    request = SourceRequest(data, list(splits or ()), settings or SourceSettings(), needs_photos, as_first_release)
    if name in SOURCES:
        return SOURCES[name](request)
    if name not in plugins.registered(plugins.SOURCES):
        raise unknown("source", name, [*SOURCES, *plugins.registered(plugins.SOURCES)])
    return _Registered(name, request)
