"""ImageNet-C's mean corruption error, from two models' reports. Errors are averaged over the severities built."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np

from vqagen.evaluation.exam import Exam
from vqagen.evaluation.intervals import percent
from vqagen.evaluation.report import CorruptionError, Figures, Matrix, ModelReport


def severity_curves(report: ModelReport) -> Matrix:
    return report["views"]["image"]["severity_curves"] if "image" in report["views"] else {}


def corruptions_in(exam: Exam) -> set[str]:
    """Another family's shifts may have severities too, and are no part of this measure."""
    if "image" not in exam.rows:
        return set()
    by = exam.rows["image"].by
    codes = np.unique(by["image_shift"].codes[by["image_family"].equals("corruption")])
    return {by["image_shift"].names[code] for code in codes}


def corruption_error(model: ModelReport, baseline: ModelReport | None, names: set[str]) -> CorruptionError | None:
    errors = _errors(model, names, relative=False)
    if not errors:
        return None
    result = CorruptionError(corruptions=len(errors), unnormalised=_mean(errors))
    if baseline:
        ratios = _ratios(model, baseline, names, relative=False)
        result["baseline"] = baseline["name"]
        result["mce"] = _mean(ratios)
        result["by_corruption"] = ratios
        if "clean" in model["accuracy"] and "clean" in baseline["accuracy"]:
            result["relative_mce"] = _mean(_ratios(model, baseline, names, relative=True))
    return result


def _errors(report: ModelReport, names: set[str], relative: bool) -> dict[str, float]:
    """A relative error is measured from the clean accuracy on the questions that have the corruption."""
    return {
        name: fmean((cell["clean"] if relative else 100) - cell["accuracy"] for cell in cells.values())
        for name, cells in severity_curves(report).items()
        if name in names
    }


def _ratios(model: ModelReport, baseline: ModelReport, names: set[str], relative: bool) -> Figures:
    own, other = _errors(model, names, relative), _errors(baseline, names, relative)
    return {name: percent(own[name] / other[name]) if abs(other.get(name, 0)) > 1e-9 else None for name in own}


def _mean(figures: Mapping[str, float | None]) -> float | None:
    values = [value for value in figures.values() if value is not None]
    return round(fmean(values), 4) if len(values) == len(figures) else None
