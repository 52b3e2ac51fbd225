import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vqagen.cli.options import AllowIncomplete, AnswerKey, IdKey, Out, Shifts, SkipRisky, Split, parse_filter
from vqagen.cli.score import DefaultView, Metric, Mode, OnlyAnswered, print_warnings
from vqagen.core.errors import InputError


def plot(
    dataset: Out,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Each model's predictions.")],
    out: Annotated[Path, Option(help="The folder for the figures.")] = Path("vqagen-figures"),
    split: Split = None,
    metric: Metric = None,
    mode: Mode = None,
    view: DefaultView = "clean",
    answer_key: AnswerKey = None,
    id_key: IdKey = None,
    image_shifts: Shifts = None,
    question_shifts: Shifts = None,
    skip_risky: SkipRisky = False,
    only_answered: OnlyAnswered = False,
    allow_incomplete: AllowIncomplete = False,
) -> None:
    """Draw figures for a paper, as PDF and PNG: drops by shift, severity curves, the joint matrix, and models."""
    from vqagen.dataset.built import Built
    from vqagen.evaluation.keys import KeyChoice
    from vqagen.evaluation.report import doubts_of
    from vqagen.evaluation.score import Reading, score
    from vqagen.figures import check_model_count, pictures
    from vqagen.figures.folder import check_folder, write_folder

    check_model_count(len(files))
    check_folder(out)
    corpus = Built(dataset, split, allow_incomplete)
    wanted = parse_filter(image_shifts, question_shifts, skip_risky)
    wanted.check(corpus.manifest)
    reading = Reading(view, KeyChoice(id_key, answer_key), wanted, only_answered)
    report = score(corpus, files, mode, None, reading, metric).report
    made, lacking = pictures(report, ("pdf", "png"))
    if not made:
        raise InputError("There is nothing to plot without predictions for a shifted view: image, question or joint.")
    older = write_folder(out, made)
    for picture in made:
        print(f"{out / picture.name}.pdf and .png: {picture.caption}")
    for name, needs in lacking.items():
        print(f"Not drawn: {name}, which needs {needs}.", file=sys.stderr)
    stale = [f"{out} also has figures that this run did not draw: {', '.join(older)}."] if older else []
    print_warnings(report, [*doubts_of(report), *stale])
