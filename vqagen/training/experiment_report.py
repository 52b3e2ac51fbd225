"""An experiment's figures over its seeds, and its tables."""

from collections.abc import Mapping
from statistics import fmean, stdev
from typing import Any, TypedDict

from scipy import stats

from vqagen.core.metrics.accuracy import Mode
from vqagen.core.tables import Table

Runs = dict[str, dict[str, list[float | None]]]
"""A figure for each seed, by training arm and then by test."""


class OverSeeds(TypedDict):
    value: float | None
    deviation: float | None
    runs: list[float | None]


class Difference(TypedDict):
    value: float | None
    interval: list[float] | None


class Trial(TypedDict):
    settings: dict[str, Any]
    validation: float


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
    baseline: str | None
    differences: dict[str, dict[str, Difference]]
    """Of each other arm from the baseline."""
    tuning: dict[str, list[Trial]]
    """Each arm's trials. The first is the best, and was used."""
    excluded_questions: dict[str, dict[str, int]]


def over_seeds(runs: list[Any]) -> OverSeeds:
    if None in runs:
        return {"value": None, "deviation": None, "runs": runs}
    return {"value": round(fmean(runs), 4), "deviation": round(stdev(runs), 4) if len(runs) > 1 else None, "runs": runs}


def paired_difference(runs: list[Any], baseline: list[Any]) -> Difference:
    """With Student's 95% interval. Runs of one seed share their starting weights and their order of rows."""
    if None in runs or None in baseline:
        return {"value": None, "interval": None}
    gaps = [run - other for run, other in zip(runs, baseline, strict=True)]
    mean = fmean(gaps)
    if len(gaps) == 1:
        return {"value": round(mean, 4), "interval": None}
    reach = float(stats.t.ppf(0.975, len(gaps) - 1)) * stdev(gaps) / len(gaps) ** 0.5
    return {"value": round(mean, 4), "interval": [round(mean - reach, 4), round(mean + reach, 4)]}


def differences_from(baseline: str, runs: Runs) -> dict[str, dict[str, Difference]]:
    return {
        label: {test: paired_difference(each, runs[baseline][test]) for test, each in tests.items()}
        for label, tests in runs.items()
        if label != baseline
    }


def _table(title: str, rows: Mapping[str, Mapping[str, object]]) -> Table:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    return Table(title, ["training", *columns], [[label, *map(row.get, columns)] for label, row in rows.items()])


def _tuning_table(tuning: dict[str, list[Trial]]) -> Table:
    rows = []
    for label, (best, *_) in tuning.items():
        chosen = ", ".join(f"{key}={value}" for key, value in best["settings"].items())
        rows.append([label, chosen, best["validation"]])
    trials = len(next(iter(tuning.values())))
    return Table(f"The best of {trials} trials, on held-out training photos", ["training", "chosen", "row mean"], rows)


def experiment_tables(report: ExperimentReport) -> list[Table]:
    seeds = ", ".join(map(str, report["seeds"]))
    metrics = set(report["metrics"].values())
    named = metrics if len(metrics) == 1 else [f"{metric} for {test}" for test, metric in report["metrics"].items()]
    title = (
        f"{report['experiment']}: row mean, averaged with its deviation over seeds {seeds} (metric: {'; '.join(named)})"
    )
    tables = [_table(title, report["results"])]
    if report["differences"]:
        title = f"Difference from {report['baseline']}, paired by seed, with a 95% interval over seeds"
        tables.append(_table(title, report["differences"]))
    if report["tuning"]:
        tables.append(_tuning_table(report["tuning"]))
    if any(count for row in report["excluded_questions"].values() for count in row.values()):
        tables.append(_table("Test questions left out, since training has them too", report["excluded_questions"]))
    return tables
