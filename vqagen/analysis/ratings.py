"""What raters made of the survey: means, a repeated-measures ANOVA, paired contrasts and agreement."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from scipy import stats

from vqagen.core.errors import InputError
from vqagen.core.json_files import json_records
from vqagen.core.tables import Table

CONDITIONS = ("original", "generated", "irrelevant")
AUDIT_KEY_FORMAT = "vqagen-audit"
_VERDICTS = {"yes": 1.0, "no": 0.0, "unsure": np.nan, None: np.nan}


class Anova(TypedDict):
    F: float
    df: list[int]
    p: float
    partial_eta_squared: float


class Contrast(TypedDict):
    difference: float
    t: float | None
    df: int
    p: float | None
    p_holm: float | None


class ConditionFigures(TypedDict):
    mean: float
    deviation: float | None
    answer_right: float | None
    verdicts: int


class RatingsReport(TypedDict):
    raters: int
    sets: int
    conditions: dict[str, ConditionFigures]
    anova: Anova | None
    contrasts: dict[str, Contrast]
    agreement: dict[str, float | None]


def read_document(path: Path, field: str, what: str) -> dict[str, Any]:
    documents = [document for _, document in json_records(path)]
    if len(documents) != 1 or not isinstance(documents[0], dict) or not isinstance(documents[0].get(field), dict):
        raise InputError(f"{path} is not {what}.")
    return documents[0]


def saved_ratings(key: dict[str, Any], paths: list[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each rater's, by item."""
    raters: dict[str, Path] = {}
    for path in paths:
        saved = read_document(path, "ratings", "a file saved from the survey page")
        if saved.get("survey") != key["survey"]:
            raise InputError(f"{path} is from another survey than this key's.")
        if (rater := str(saved.get("rater", "")).strip().casefold()) in raters:
            raise InputError(f"{raters[rater]} and {path} have the same rater. Give each rater's file once.")
        raters[rater] = path
        yield path, saved["ratings"]


def _read(key: dict[str, Any], paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Relevance, and whether the answer is right, as raters by items."""
    ratings, verdicts = [], []
    for path, saved in saved_ratings(key, paths):
        given: list[Any] = [saved.get(item) for item in key["items"]]
        for item, rating in zip(key["items"], given, strict=True):
            if not isinstance(rating, dict) or rating.get("relevance") not in range(1, 6):
                raise InputError(f"{path} has no rating from 1 to 5 for question {item}.")
            if rating.get("answer_right") not in list(_VERDICTS):
                raise InputError(f"In {path}, answer_right of question {item} is not yes, no or unsure.")
        ratings.append([rating["relevance"] for rating in given])
        verdicts.append([_VERDICTS[rating.get("answer_right")] for rating in given])
    return np.array(ratings, float), np.array(verdicts)


def repeated_measures_anova(means: np.ndarray) -> Anova | None:
    """For raters by conditions. None if the raters leave no error to test against."""
    raters, conditions = means.shape
    effects = means.mean(0) - means.mean()
    error = np.square(means - means.mean(1, keepdims=True) - effects).sum()
    if raters < 2 or error < 1e-12:
        return None
    between, freedom = raters * np.square(effects).sum(), [conditions - 1, (conditions - 1) * (raters - 1)]
    ratio = float(between / freedom[0] / (error / freedom[1]))
    return {
        "F": ratio,
        "df": freedom,
        "p": float(stats.f.sf(ratio, *freedom)),
        "partial_eta_squared": between / (between + error),
    }


def _contrasts(means: np.ndarray) -> dict[str, Contrast]:
    contrasts = {}
    for first, second in combinations(range(len(CONDITIONS)), 2):
        gaps = means[:, first] - means[:, second]
        contrast = Contrast(difference=float(gaps.mean()), t=None, df=len(gaps) - 1, p=None, p_holm=None)
        if np.ptp(gaps) > 1e-12:
            test = stats.ttest_1samp(gaps, 0)
            contrast["t"], contrast["p"] = float(test.statistic), float(test.pvalue)
        contrasts[f"{CONDITIONS[first]} - {CONDITIONS[second]}"] = contrast
    # Holm's correction: from the smallest p upwards, and never less than the one before.
    tested = sorted((each["p"], name) for name, each in contrasts.items() if each["p"] is not None)
    corrected = 0.0
    for rank, (p, name) in enumerate(tested):
        corrected = min(1.0, max(corrected, (len(contrasts) - rank) * p))
        contrasts[name]["p_holm"] = corrected
    return contrasts


def krippendorff_alpha(values: np.ndarray) -> float | None:
    """For raters by items, with NaN where there is no value. Distances are squared, which for 0 and 1 is nominal."""
    units = [unit for column in values.T if len(unit := column[~np.isnan(column)]) > 1]
    if not units or not (pooled := np.concatenate(units)).var():
        return None
    return float(1 - sum(len(unit) * unit.var(ddof=1) for unit in units) / len(pooled) / pooled.var(ddof=1))


def summarise(key_file: Path, paths: list[Path]) -> RatingsReport:
    key = read_document(key_file, "items", "a survey's .key.json file")
    if key.get("format") == AUDIT_KEY_FORMAT:
        raise InputError(f"{key_file} is an audit's key. Use: vqagen audit OUT --key {key_file} FILE...")
    ratings, verdicts = _read(key, paths)
    condition = np.array([item["condition"] for item in key["items"].values()])
    means = np.column_stack([ratings[:, condition == name].mean(1) for name in CONDITIONS])

    conditions = {}
    for number, name in enumerate(CONDITIONS):
        given = verdicts[:, condition == name]
        sure = given[~np.isnan(given)]
        conditions[name] = ConditionFigures(
            mean=float(means[:, number].mean()),
            deviation=float(means[:, number].std(ddof=1)) if len(means) > 1 else None,
            answer_right=float(np.mean(100 * sure)) if len(sure) else None,
            verdicts=len(sure),
        )
    return {
        "raters": len(ratings),
        "sets": len(condition) // len(CONDITIONS),
        "conditions": conditions,
        "anova": repeated_measures_anova(means),
        "contrasts": _contrasts(means),
        "agreement": {"relevance": krippendorff_alpha(ratings), "answer_right": krippendorff_alpha(verdicts)},
    }


def rating_tables(summary: RatingsReport) -> list[Table]:
    means = [
        [name, {"value": c["mean"], "deviation": c["deviation"]}, c["answer_right"]]
        for name, c in summary["conditions"].items()
    ]
    anova = summary["anova"]
    tests: list[list[Any]] = (
        [["ANOVA, F", None, anova["F"], "{}, {}".format(*anova["df"]), anova["p"], None]] if anova else []
    )
    tests += [[f"{name}, t", *contrast.values()] for name, contrast in summary["contrasts"].items()]
    return [
        Table(
            f"{summary['raters']} raters, {summary['sets']} sets", ["question", "relevance", "answer right, %"], means
        ),
        Table("Tests over raters' means", ["test", "difference", "statistic", "df", "p", "p, Holm"], tests, 4),
        Table("Agreement", ["rating", "Krippendorff's alpha"], list(map(list, summary["agreement"].items())), 3),
    ]
