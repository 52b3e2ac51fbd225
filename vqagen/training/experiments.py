"""Running an experiment: train each arm with each seed, predict, score, and take means. All of it resumes."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, TypedDict

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import digest
from vqagen.core.metrics.accuracy import Mode
from vqagen.core.tables import Table
from vqagen.core.text import wording
from vqagen.dataset.corpus import Corpus, Subset
from vqagen.dataset.schema import Row
from vqagen.evaluation.predict import PredictRequest, predict
from vqagen.evaluation.report import ScoreReport
from vqagen.evaluation.scope import metric_words
from vqagen.evaluation.score import score
from vqagen.training.designs import DESIGNS, LabelledView, further_tests
from vqagen.training.settings import train_settings
from vqagen.training.train import train
from vqagen.training.trained_model import trained_model

_PREDICTION_BATCH = 128
_PARENTS = ("group", "original_question_id", "main_question_id")
log = logging.getLogger("vqagen")


class OverSeeds(TypedDict):
    value: float | None
    deviation: float | None
    runs: list[float | None]


class ExperimentReport(TypedDict):
    experiment: str
    settings: dict[str, Any]
    seeds: list[int]
    sample: int | None
    mode: Mode
    """Unless it was chosen, a test whose benchmark always normalises does so."""
    metrics: dict[str, str]
    """By test."""
    results: dict[str, dict[str, OverSeeds]]
    """By training arm, then by test."""
    excluded_questions: dict[str, dict[str, int]]


def _source_questions(corpus: Corpus) -> Iterator[Row]:
    columns = ["question_id", "image_id", "source_question", "metadata"]
    for part in corpus.parts:
        yield from corpus.rows(part, "clean", columns).select(columns).to_pylist()


def leaked_questions(training: Corpus, test: Corpus) -> frozenset[str]:
    """The test questions that training has too, and those that are rephrasings, edits or parts of them.

    A question is known by its photo and words, since datasets reuse each other's ids for other questions.
    """
    seen = {(row["image_id"], wording(row["source_question"])) for row in _source_questions(training)}
    rows = list(_source_questions(test))
    leaked = {row["question_id"] for row in rows if (row["image_id"], wording(row["source_question"])) in seen}
    notes = ((row["question_id"], json.loads(row["metadata"] or "{}")) for row in rows)
    return frozenset(leaked | {name for name, metadata in notes if not leaked.isdisjoint(map(metadata.get, _PARENTS))})


def _slug(label: str) -> str:
    plain = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")
    return plain if re.fullmatch(r"[\w ,+()-]+", label) else f"{plain}-{digest(label)[:6]}"


def _tested(folder: Path, own_class: str, test: LabelledView, sample: int | None, mode: Mode | None) -> ScoreReport:
    path = folder / "predictions" / f"{_slug(test.label)}.jsonl"
    request = PredictRequest(test.corpus, [test.view], sample, batch_size=_PREDICTION_BATCH)
    predict(request, trained_model(folder, own_class), path)
    report = score(test.corpus, [path], mode).report
    for warning in report["warnings"]:
        log.warning("%s", warning)
    return report


def _headlines(test: LabelledView, report: ScoreReport) -> dict[str, float | None]:
    """Accuracy; and a benchmark's own measure, where that is something else."""
    figures: dict[str, float | None] = {test.label: report["accuracy"][test.view]}
    for key, value in (report["benchmark"] or {}).items():
        if key in ("flips", "main_right_sub_right") and not isinstance(value, str):
            figures[f"{test.label} {key}"] = value
    return figures


def run_experiment(
    name: str,
    datasets: list[str],
    tests: list[str],
    values: dict[str, Any],
    seeds: list[int],
    out: Path,
    sample: int | None,
    mode: Mode | None,
) -> ExperimentReport:
    if name not in DESIGNS:
        raise unknown("experiment", name, DESIGNS)
    if (len(datasets) > 1) and name != "transfer":
        raise InputError(f"{name} trains on one dataset. Give others to test on with --test.")
    train_settings(values)
    arms, extra, overlaps = DESIGNS[name](datasets), further_tests(tests), {}
    results: dict[str, dict[str, list[float | None]]] = {}
    excluded: dict[str, dict[str, int]] = {}
    metrics: dict[str, str] = {}
    for arm in arms:
        fair = []
        for test in [*arm.tests, *extra]:
            if (pair := (id(arm.training.corpus), id(test.corpus))) not in overlaps:
                overlaps[pair] = leaked_questions(arm.training.corpus, test.corpus)
            excluded.setdefault(arm.label, {})[test.label] = len(overlaps[pair])
            fair.append(test._replace(corpus=Subset(test.corpus, without=overlaps[pair])))
        for seed in seeds:
            log.info("%s, seed %d", arm.label, seed)
            folder, settings = (
                out / _slug(arm.label) / f"seed-{seed}",
                train_settings(values | arm.settings | {"seed": seed}),
            )
            train(arm.training.corpus, [arm.training.view], settings, folder)
            for test in fair:
                left = any(test.corpus.size(part, test.view) for part in test.corpus.parts)
                figures: dict[str, float | None] = {test.label: None}
                if left:
                    scored = _tested(folder, settings.model, test, sample, mode)
                    figures, metrics[test.label] = _headlines(test, scored), metric_words(scored)
                for column, value in figures.items():
                    results.setdefault(arm.label, {}).setdefault(column, []).append(value)
    summary = {label: {column: _over_seeds(runs) for column, runs in row.items()} for label, row in results.items()}
    report = ExperimentReport(
        experiment=name,
        settings=values,
        seeds=seeds,
        sample=sample,
        mode=mode or "official",
        metrics=metrics,
        results=summary,
        excluded_questions=excluded,
    )
    (out / f"{name}.json").write_text(json.dumps(report, indent=1) + "\n")
    return report


def _over_seeds(runs: list[Any]) -> OverSeeds:
    if None in runs:
        return {"value": None, "deviation": None, "runs": runs}
    return {"value": round(fmean(runs), 4), "deviation": round(stdev(runs), 4) if len(runs) > 1 else None, "runs": runs}


def experiment_tables(report: ExperimentReport) -> list[Table]:
    def table(title: str, rows: Mapping[str, Mapping[str, object]]) -> Table:
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        return Table(title, ["training", *columns], [[label, *map(row.get, columns)] for label, row in rows.items()])

    seeds = ", ".join(map(str, report["seeds"]))
    metrics = set(report["metrics"].values())
    named = metrics if len(metrics) == 1 else [f"{metric} for {test}" for test, metric in report["metrics"].items()]
    title = (
        f"{report['experiment']}: row mean, averaged with its deviation over seeds {seeds} (metric: {'; '.join(named)})"
    )
    tables = [table(title, report["results"])]
    if any(count for row in report["excluded_questions"].values() for count in row.values()):
        tables.append(table("Test questions left out, since training has them too", report["excluded_questions"]))
    return tables
