import json
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vqagen.cli.options import (
    AllowIncomplete,
    AsJson,
    Assignments,
    Shifts,
    SkipRisky,
    TableFormat,
    parse_assignments,
    parse_filter,
)
from vqagen.cli.score import Mode
from vqagen.core.errors import InputError, unknown
from vqagen.core.extras import needs_extra

_DEFAULTS: dict[str, Any] = {"method": "standard", "steps": 1000, "init": None}
_MODEL = "relnet, mac, vilt, lxmert, your own FILE.py:CLASS, or the name or folder of BLIP or a chat model."
_TUNE = "Try these values of a setting on held-out photos. METHOD.KEY is for one method. May be repeated."

ModelName = Annotated[str, Option("--model", help=_MODEL)]
Method = Annotated[str | None, Option(help="standard (the default), gaussian, pgd or mango.")]
Steps = Annotated[int | None, Option(help="Optimiser steps. Default: 1000.")]
Init = Annotated[str | None, Option(help="Start from a pretrained ViLT or LXMERT, or a folder from vqagen train.")]
Preset = Annotated[str | None, Option(help="MANGO with its paper's settings for a benchmark, such as vqa_cp_v2.")]


def _values(preset: str | None, assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    needs_extra("train", "accelerate")
    from vqagen.training.presets import preset_values

    given = {name: value for name, value in flags.items() if value is not None}
    return _DEFAULTS | (preset_values(preset) if preset else {}) | given | parse_assignments(assignments)


def _choices(tune: list[str], assignments: list[str] | None, steps: int | None) -> dict[str, str]:
    choices = parse_assignments(tune, "--tune")
    if len(choices) < len(tune):
        raise InputError("--tune names a setting twice. Give all its values at once, separated by commas.")
    for key in choices.keys() & parse_assignments(assignments).keys():
        raise InputError(f"{key} is in both --set and --tune. Give one of them.")
    if steps and "steps" in choices:
        raise InputError("--tune has steps. Leave out --steps.")
    return choices


def train(
    dataset: Annotated[str, Argument(metavar="OUT", help="A built dataset, or a source as SOURCE=PATH.")],
    out: Annotated[Path, Option(help="The model's folder. Run again to resume it.")],
    model: ModelName = "relnet",
    method: Method = None,
    steps: Steps = None,
    preset: Preset = None,
    split: Annotated[str | None, Option(help="Default: train, or the only split.")] = None,
    views: Annotated[
        str | None, Option("--view", "--views", help="One or more, such as clean,joint. Default: joint.")
    ] = None,
    image_shifts: Shifts = None,
    question_shifts: Shifts = None,
    skip_risky: SkipRisky = False,
    init: Init = None,
    seed: int = 0,
    assignments: Assignments = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Start the run in --out again.")] = False,
    allow_incomplete: AllowIncomplete = False,
    as_json: AsJson = False,
) -> None:
    """Train a VQA model, plainly or with Gaussian, PGD or MANGO noise."""
    values = _values(preset, assignments, model=model, method=method, steps=steps, init=init, seed=seed)
    from vqagen.core.settings import as_list
    from vqagen.dataset.built import Built
    from vqagen.dataset.corpus import Subset
    from vqagen.dataset.opening import open_corpus
    from vqagen.training import train as training
    from vqagen.training.designs import training_split
    from vqagen.training.settings import train_settings

    settings, wanted = train_settings(values), parse_filter(image_shifts, question_shifts, skip_risky)
    corpus = open_corpus(f"{dataset}@{split}" if split else dataset, allow_incomplete)
    if isinstance(corpus, Built):
        wanted.check(corpus.manifest)
    chosen = list(dict.fromkeys(as_list(views) or ["joint" if "joint" in corpus.views else "clean"]))
    for view in set(chosen).difference(corpus.views):
        raise unknown(f"view of {corpus.name}:", view, corpus.views)
    if summary := training.train(Subset(training_split(corpus), None, wanted), chosen, settings, out, overwrite):
        line = (
            f"{out}: {summary['steps']:,} steps on {summary['rows']:,} rows, {summary['trained_parameters']:,} "
            f"parameters trained. Accuracy on training rows: {summary['train_accuracy']:.1f}%."
        )
        print(json.dumps(summary) if as_json else line)


def experiment(
    name: Annotated[str, Argument(help="shifts, transfer, splits, methods, ablation or components.")],
    datasets: Annotated[list[str], Argument(metavar="OUT...", help="A build or SOURCE=PATH; for transfer, several.")],
    out: Annotated[Path, Option(help="The folder for its models and predictions. Run again to resume it.")],
    model: ModelName = "relnet",
    method: Annotated[
        str | None, Option(help="For shifts, transfer and splits: standard (the default), gaussian, pgd or mango.")
    ] = None,
    steps: Steps = None,
    preset: Preset = None,
    tune: Annotated[list[str] | None, Option(metavar="KEY=A,B", help=_TUNE)] = None,
    seeds: Annotated[str, Option(help="Separated by commas.")] = "0,1,2",
    test: Annotated[
        list[str] | None, Option(help="Also test on this build or SOURCE=PATH[@SPLIT]. May be repeated.")
    ] = None,
    sample: Annotated[int | None, Option(help="Test on only this many questions of each set.")] = None,
    init: Init = None,
    mode: Mode = None,
    assignments: Assignments = None,
    table_format: TableFormat = "terminal",
    as_json: AsJson = False,
) -> None:
    """Run one of the papers' experiments, over several seeds."""
    values = _values(preset, assignments, model=model, method=method, steps=steps, init=init)
    from vqagen.core.metrics.accuracy import MODES
    from vqagen.core.settings import as_list
    from vqagen.core.tables import check_format, render
    from vqagen.training.experiment_report import experiment_tables
    from vqagen.training.experiments import ExperimentRequest, run_experiment

    check_format(table_format)
    if mode and mode not in MODES:
        raise unknown("mode", mode, MODES)
    if not as_list(seeds) or not all(map(str.isdecimal, as_list(seeds))):
        raise InputError(f"--seeds takes whole numbers, such as 0,1,2; not {seeds!r}.")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("An experiment runs in one process. To use several GPUs, give each its own --seeds and --out.")
    numbers = list(dict.fromkeys(map(int, as_list(seeds))))
    choices = _choices(tune or [], assignments, steps)
    request = ExperimentRequest(name, datasets, test or [], values, choices, numbers, sample, mode)  # type: ignore[arg-type]
    report = run_experiment(request, out)
    print(json.dumps(report, indent=1) if as_json else render(experiment_tables(report), table_format).rstrip("\n"))
