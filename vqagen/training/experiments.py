"""Running an experiment: tune each arm, train it with each seed, predict and score. All of it resumes."""

import gc
import json
import logging
import re
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import digest, file_digest
from vqagen.core.metrics.accuracy import Mode
from vqagen.dataset.corpus import Subset
from vqagen.evaluation.predict import PredictRequest, predict
from vqagen.evaluation.report import ScoreReport
from vqagen.evaluation.scope import metric_words
from vqagen.evaluation.score import score
from vqagen.models.answering.interface import Generation
from vqagen.training import checkpoint
from vqagen.training.designs import COMPARISONS, DESIGNS, Arm, LabelledView, further_tests
from vqagen.training.experiment_report import ExperimentReport, Runs, Trial, differences_from, over_seeds
from vqagen.training.leaks import leaked_questions
from vqagen.training.run_folder import is_version_1
from vqagen.training.settings import VERSION_1_DEFAULTS, train_settings
from vqagen.training.train import train
from vqagen.training.trained_model import trained_model
from vqagen.training.tuning import Values, on_validation, trials_by_arm

_CLASSIFIER_BATCH, _GENERATIVE_BATCH = 128, 16
log = logging.getLogger("vqagen")


class ExperimentRequest(NamedTuple):
    name: str
    datasets: list[str]
    tests: list[str]
    values: Values
    choices: dict[str, str]
    """What `--tune` gave."""
    seeds: list[int]
    sample: int | None
    mode: Mode | None


def _slug(label: str) -> str:
    plain = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")
    return plain if re.fullmatch(r"[\w ,+()-]+", label) else f"{plain}-{digest(label)[:6]}"


def _headlines(test: LabelledView, report: ScoreReport) -> dict[str, float | None]:
    """Accuracy; and a benchmark's own measure, where that is something else."""
    figures: dict[str, float | None] = {test.label: report["accuracy"][test.view]}
    for key, value in (report["benchmark"] or {}).items():
        if key in ("flips", "main_right_sub_right") and not isinstance(value, str):
            figures[f"{test.label} {key}"] = value
    return figures


def _with_earlier_defaults(request: ExperimentRequest, arms: list[Arm], out: Path) -> ExperimentRequest:
    """Otherwise one mean would be over runs of two kinds."""
    runs = (run for arm in arms for run in (out / _slug(arm.label)).glob("seed-*"))
    if train_settings(request.values).is_generative or not any(map(is_version_1, runs)):
        return request
    log.warning("An earlier vqagen began this experiment, so all its runs keep that version's default settings.")
    return request._replace(values=VERSION_1_DEFAULTS | request.values)


class _Runner:
    def __init__(self, request: ExperimentRequest, out: Path) -> None:
        self._request, self._out = request, out
        self.metrics: dict[str, str] = {}
        self._first_with_weights: dict[str, Path] = {}

    def _warn_if_trained_before(self, folder: Path) -> None:
        first = self._first_with_weights.setdefault(file_digest(folder / checkpoint.STATE), folder)
        if first != folder:
            log.warning("%s is the same model as %s: the settings in which they differ had no effect.", folder, first)

    def run(self, arm: Arm, values: Values, name: str) -> dict[str, float | None]:
        """Train one model, and give its figure on each of the arm's tests."""
        folder = self._out / _slug(arm.label) / name
        settings = train_settings(self._request.values | arm.settings | values)
        train(arm.training.corpus, [arm.training.view], settings, folder)
        self._warn_if_trained_before(folder)
        if settings.is_generative:
            # A trainer and its method refer to each other, and would keep the GPU's memory until Python noticed.
            gc.collect()
        model = trained_model(folder, Generation(), settings.model)
        batch_size = _GENERATIVE_BATCH if settings.is_generative else _CLASSIFIER_BATCH
        figures: dict[str, float | None] = {}
        for test in arm.tests:
            if not any(test.corpus.size(part, test.view) for part in test.corpus.parts):
                figures[test.label] = None
                continue
            path = folder / "predictions" / f"{_slug(test.label)}.jsonl"
            predict(PredictRequest(test.corpus, [test.view], self._request.sample, batch_size=batch_size), model, path)
            report = score(test.corpus, [path], self._request.mode).report
            for warning in report["warnings"]:
                log.warning("%s", warning)
            figures |= _headlines(test, report)
            self.metrics[test.label] = metric_words(report)
        return figures

    def tune(self, arm: Arm, trials: list[Values]) -> list[Trial]:
        """Best first. The seed is always 0, so that experiments with other seeds choose alike."""
        validating, results = on_validation(arm), []
        for trial in trials:
            label = ", ".join(f"{key}={value}" for key, value in sorted(trial.items()))
            log.info("%s, trying %s", arm.label, label)
            figures = self.run(validating, trial | {"seed": 0}, f"trial-{digest(label)[:8]}")
            scores: list[Any] = [figures[test.label] for test in validating.tests]
            if None in scores:
                raise InputError(f"The photos that --tune holds out of training have no rows for {arm.label}.")
            results.append(Trial(settings=trial, validation=round(fmean(scores), 4)))
        return sorted(results, key=lambda trial: -trial["validation"])


def run_experiment(request: ExperimentRequest, out: Path) -> ExperimentReport:
    name = request.name
    if name not in DESIGNS:
        raise unknown("experiment", name, DESIGNS)
    if len(request.datasets) > 1 and name != "transfer":
        raise InputError(f"{name} trains on one dataset. Give others to test on with --test.")
    train_settings(request.values)
    arms, extra = DESIGNS[name](request.datasets), further_tests(request.tests)
    request = _with_earlier_defaults(request, arms, out)
    trials = trials_by_arm(arms, request.values, request.choices)
    runner, leaked = _Runner(request, out), cache(leaked_questions)
    tuning = {arm.label: runner.tune(arm, trials[arm.label]) for arm in arms if request.choices}
    runs: Runs = {arm.label: {} for arm in arms}
    excluded: dict[str, dict[str, int]] = {arm.label: {} for arm in arms}
    for arm in arms:
        fair = []
        for test in [*arm.tests, *extra]:
            known = leaked(arm.training.corpus, test.corpus)
            excluded[arm.label][test.label] = len(known)
            fair.append(test._replace(corpus=Subset(test.corpus, without=known)))
        chosen = tuning[arm.label][0]["settings"] if tuning else {}
        for seed in request.seeds:
            log.info("%s, seed %d", arm.label, seed)
            for column, value in runner.run(arm._replace(tests=fair), chosen | {"seed": seed}, f"seed-{seed}").items():
                runs[arm.label].setdefault(column, []).append(value)
    baseline = arms[0].label if name in COMPARISONS else None
    report = ExperimentReport(
        experiment=name,
        settings=request.values,
        seeds=request.seeds,
        sample=request.sample,
        mode=request.mode or "official",
        metrics={test: words for test, words in runner.metrics.items() if test in runs[arms[0].label]},
        results={label: {column: over_seeds(each) for column, each in row.items()} for label, row in runs.items()},
        baseline=baseline,
        differences=differences_from(baseline, runs) if baseline else {},
        tuning=tuning,
        excluded_questions=excluded,
    )
    (out / f"{name}.json").write_text(json.dumps(report, indent=1) + "\n")
    return report
