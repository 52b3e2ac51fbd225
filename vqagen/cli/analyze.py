import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vqagen.cli.options import (
    AllowIncomplete,
    AnswerKey,
    AsJson,
    Assignments,
    IdKey,
    Out,
    Split,
    TableFormat,
    parse_assignments,
)
from vqagen.cli.score import Metric, Mode
from vqagen.core.errors import InputError
from vqagen.core.extras import needs_extra

if TYPE_CHECKING:
    from vqagen.analysis.report import Analysis
    from vqagen.dataset.built import Built
    from vqagen.dataset.corpus import Corpus

Seed = Annotated[int, Option(min=0, help="Chooses the sample.")]
_AGAINST = "Another dataset, for the matrix of gaps: a build or SOURCE=PATH, with an optional @SPLIT. May be repeated."


def _analysis(
    corpus: "Built", assignments: list[str] | None, size: int, seed: int, others: list["Corpus"]
) -> "Analysis":
    needs_extra("analysis", "nltk", "torch_fidelity")
    from vqagen.analysis import analyze as analyzing
    from vqagen.core.recipe import load_recipe

    stored = {"analysis": corpus.manifest["recipe"]["analysis"]}
    return analyzing.analyze(
        corpus, load_recipe("full", stored | parse_assignments(assignments)).analysis, size, seed, others
    )


def analyze(
    dataset: Out,
    split: Split = None,
    sample: Annotated[int, Option(min=2, max=50_000, help="Rows to measure.")] = 10_000,
    seed: Seed = 0,
    against: Annotated[list[str] | None, Option(help=_AGAINST)] = None,
    assignments: Assignments = None,
    table_format: TableFormat = "terminal",
    allow_incomplete: AllowIncomplete = False,
    as_json: AsJson = False,
) -> None:
    """Measure how far a dataset has shifted: MMD, BLEU, METEOR, diversity, FID."""
    from vqagen.analysis.summary import analysis_tables
    from vqagen.checks.strength import wrapper_warnings
    from vqagen.core.tables import check_format, render
    from vqagen.dataset.built import Built
    from vqagen.dataset.opening import open_corpus

    check_format(table_format)
    others = [open_corpus(spec, allow_incomplete) for spec in against or ()]
    found = _analysis(Built(dataset, split, allow_incomplete), assignments, sample, seed, others)
    print(json.dumps(found, indent=1) if as_json else render(analysis_tables(found), table_format).rstrip("\n"))
    for warning in wrapper_warnings(found["strength"]):
        print(warning, file=sys.stderr)
    for measure, reason in found["not_computed"].items():
        print(f"Not computed: {measure}. {reason}", file=sys.stderr)


def report(
    dataset: Out,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("vqagen-report.html"),
    predictions: Annotated[
        list[Path] | None, Option(help="Adds a model's scores and failures. May be repeated.")
    ] = None,
    answer_key: AnswerKey = None,
    id_key: IdKey = None,
    split: Split = None,
    analysis: Annotated[bool, Option(help="Run vqagen analyze, for its charts.")] = True,
    sample: Annotated[int, Option(min=2, max=50_000, help="Rows for the analysis.")] = 1000,
    seed: Seed = 0,
    metric: Metric = None,
    mode: Mode = None,
    assignments: Assignments = None,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Write one HTML page that shows what was built."""
    from vqagen.dataset.built import Built
    from vqagen.evaluation.keys import KeyChoice
    from vqagen.evaluation.score import Reading, score
    from vqagen.figures import check_model_count
    from vqagen.pages import check_target, is_survey
    from vqagen.pages.report import write_report

    check_target(out)
    if is_survey(out):
        raise InputError(f"{out} is a survey or audit page, which its raters need. Choose another --out.")
    check_model_count(len(predictions or ()))
    corpus = Built(dataset, split, allow_incomplete)
    reading = Reading(keys=KeyChoice(id_key, answer_key))
    scored = score(corpus, predictions, mode, None, reading, metric) if predictions else None
    write_report(corpus, out, _analysis(corpus, assignments, sample, seed, []) if analysis else None, scored, seed)
    print(out.absolute())


def review(
    dataset: Out,
    out: Annotated[Path, Option(help="The page for raters. Its key is written beside it.")] = Path(
        "vqagen-survey.html"
    ),
    sets: Annotated[int, Option(help="Pictures to rate, each with three questions.")] = 10,
    split: Split = None,
    seed: Seed = 0,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Write a blind relevance survey, as a page that raters fill in and save."""
    from vqagen.dataset.built import Built
    from vqagen.pages import check_target
    from vqagen.pages.survey import key_path, write_survey

    check_target(out)
    written = write_survey(Built(dataset, split, allow_incomplete), out, sets, seed)
    if count := written.built_in_controls:
        print(f"The dataset has few questions that are sure not to fit, so {count} irrelevant ones are vqagen's own.")
    print(f"Send raters {out}, which has {written.sets} sets. Keep {key_path(out)} from them. Then:")
    print(f"  vqagen ratings {key_path(out)} ratings-*.json")


def ratings(
    key: Annotated[Path, Argument(help="The survey's .key.json file.")],
    files: Annotated[list[Path], Argument(help="The files that raters saved.")],
    table_format: TableFormat = "terminal",
    as_json: AsJson = False,
) -> None:
    """Summarise a survey's saved ratings: means, ANOVA, paired contrasts and agreement."""
    from vqagen.analysis.ratings import rating_tables, summarise
    from vqagen.core.tables import render

    summary = summarise(key, files)
    print(json.dumps(summary, indent=1) if as_json else render(rating_tables(summary), table_format).rstrip("\n"))
