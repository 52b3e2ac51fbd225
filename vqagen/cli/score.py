import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vqagen.cli.options import (
    AllowIncomplete,
    AnswerKey,
    AsJson,
    Assignments,
    Data,
    IdKey,
    Shifts,
    SkipRisky,
    Source,
    Split,
    TableFormat,
    chosen_corpus,
    parse_assignments,
    parse_filter,
)
from vqagen.core.errors import InputError, unknown

if TYPE_CHECKING:
    from vqagen.evaluation.report import ScoreReport

_MODE = "For the vqa metric: official, or lmms-eval, which always normalises answers. Default: the dataset's."
Mode = Annotated[str | None, Option(help=_MODE)]
Metric = Annotated[str | None, Option(help="vqa, exact, choice, anls, relaxed or pope. Default: the dataset's.")]
_PATHS = "The dataset, then one or more files of predictions. With --source, only the files."
_ONLY_ANSWERED = "Score only the questions that have a prediction for every row. Otherwise a missing one scores 0."
DefaultView = Annotated[str, Option(help="The view of predictions that name none.")]
OnlyAnswered = Annotated[bool, Option("--only-answered", help=_ONLY_ANSWERED)]
_TABLES = (
    "summary, drops, worst, shifts, shift-accuracy, comparison, measures, details, matrix or all. May be repeated."
)


def print_warnings(report: "ScoreReport", further: Iterable[str]) -> None:
    from vqagen.evaluation.report import warnings_of

    for warning in (*warnings_of(report), *further):
        print(f"Warning: {warning}", file=sys.stderr)


def score(
    paths: Annotated[list[str], Argument(metavar="OUT FILE...", help=_PATHS)],
    source: Source = None,
    data: Data = None,
    split: Split = None,
    metric: Metric = None,
    mode: Mode = None,
    baseline: Annotated[Path | None, Option(help="Another model's predictions, for the mean corruption error.")] = None,
    view: DefaultView = "clean",
    answer_key: AnswerKey = None,
    id_key: IdKey = None,
    image_shifts: Shifts = None,
    question_shifts: Shifts = None,
    skip_risky: SkipRisky = False,
    only_answered: OnlyAnswered = False,
    table: Annotated[list[str] | None, Option(metavar="NAME", help=_TABLES)] = None,
    detailed: Annotated[bool, Option("--detailed", help="The same as --table all.")] = False,
    table_format: TableFormat = "terminal",
    assignments: Assignments = None,
    allow_incomplete: AllowIncomplete = False,
    as_json: AsJson = False,
) -> None:
    """Score predictions: how much a model loses, and to which shift."""
    from vqagen.core.recipe import load_recipe
    from vqagen.core.tables import check_format, render
    from vqagen.dataset.built import Built
    from vqagen.evaluation import score as scoring
    from vqagen.evaluation.keys import KeyChoice
    from vqagen.evaluation.table_choice import ranking_warnings, score_tables, table_names

    asked = [name.strip() for each in table or () for name in each.split(",")] + ["all"] * detailed
    names = table_names(asked, check_format(table_format))
    dataset, files = (None, paths) if source else (paths[0], paths[1:])
    if not files:
        raise InputError("Give a dataset and a file of predictions, or the file with --source and --data.")
    settings = load_recipe("full", parse_assignments(assignments)).source
    corpus = chosen_corpus(dataset, source, data, split, settings, allow_incomplete, needs_photos=False)
    wanted = parse_filter(image_shifts, question_shifts, skip_risky)
    if isinstance(corpus, Built):
        wanted.check(corpus.manifest)
    elif image_shifts or question_shifts:
        raise InputError("A source has no shifts to choose among. Give a built dataset in place of --source.")
    reading = scoring.Reading(view, KeyChoice(id_key, answer_key), wanted, only_answered)
    report = scoring.score(corpus, list(map(Path, files)), mode, baseline, reading, metric).report
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        print(render(score_tables(report, names, required=asked), table_format).rstrip("\n"))
    if table_format == "terminal" and not (asked or as_json) and report["ranking"]:
        print("For every shift, add --table shifts. For every table, add --table all.")
    print_warnings(report, [] if as_json else ranking_warnings(report, names))


def meta_ave(
    scores: Annotated[list[str], Argument(help="Files from score --json, or figures such as vqa_v2=72.70.")],
    as_json: AsJson = False,
) -> None:
    """MANGO's Meta-Ave: the mean over its nine benchmarks and VQA v2, with both flip rates negated."""
    from vqagen.core.json_files import json_records
    from vqagen.evaluation.benchmarks import BENCHMARKS, meta_average

    headlines: dict[str, float] = {}
    for given in scores:
        try:
            if Path(given).is_file() or "=" not in given:
                [(_, report)] = json_records(Path(given))
                name, value = report["benchmark"]["name"], float(report["benchmark"]["headline"])
            else:
                name, value = given.partition("=")[0], float(given.partition("=")[2])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{given} is neither a benchmark's score --json nor NAME=PERCENTAGE.") from error
        if name not in BENCHMARKS:
            raise unknown("benchmark", name, BENCHMARKS)
        if name in headlines or not 0 <= value <= 100:
            raise InputError(f"Give {name} once, as a percentage from 0 to 100.")
        headlines[name] = value
    average = round(meta_average(headlines), 2)
    print(json.dumps({"meta_ave": average, "scores": headlines}) if as_json else f"Meta-Ave: {average:.2f}")
