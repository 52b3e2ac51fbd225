"""Means with 95% intervals, by a bootstrap over photos: a photo's rows are far from independent."""

from typing import Any, NamedTuple

import numpy as np

from vqagen.evaluation.report import Percentage

REPLICATES = 1000


class Mean(NamedTuple):
    value: float
    resampled: np.ndarray
    """NaN where a resample has none of the rows."""

    def less(self, other: "Mean") -> "Mean":
        """Both are of the same resamples, so the difference is a paired one."""
        return Mean(self.value - other.value, self.resampled - other.resampled)


class Bootstrap:
    def __init__(self, photo_of_question: np.ndarray, seed: int = 0) -> None:
        self._photo, rng = photo_of_question, np.random.default_rng(seed)
        self._photos = count = int(photo_of_question.max()) + 1
        self._draws = np.empty((REPLICATES, count), np.float32)
        for draw in self._draws:
            draw[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def percentage(self, values: np.ndarray, question: np.ndarray, weights: np.ndarray | None = None) -> Percentage:
        """The weighted mean of a value for each row, times 100. One photo gives no interval."""
        return summed_up(self._mean(values, question, np.ones(len(values)) if weights is None else weights))

    def by_question(self, values: np.ndarray, question: np.ndarray) -> Percentage | None:
        """Each question counts once. None without rows."""
        return summed_up(self.mean_by_question(values, question)) if len(values) else None

    def mean_by_question(self, values: np.ndarray, question: np.ndarray) -> Mean:
        return self._mean(values, question, each_question_once(question))

    def difference(self, values: np.ndarray, question: np.ndarray, some: np.ndarray, others: np.ndarray) -> Percentage:
        """The mean under some weights, less that under others."""
        first, second = (self._mean(values, question, weights) for weights in (some, others))
        return summed_up(first.less(second))

    def _mean(self, values: np.ndarray, question: np.ndarray, weights: np.ndarray) -> Mean:
        photo = self._photo[question]
        sums = np.column_stack([np.bincount(photo, terms, self._photos) for terms in (values * weights, weights)])
        resampled = np.full(REPLICATES, np.nan, np.float32)
        if np.count_nonzero(sums[:, 1]) > 1:
            totals, sizes = (self._draws @ sums.astype(np.float32)).T
            np.divide(totals, sizes, out=resampled, where=sizes > 0)
        return Mean(sums[:, 0].sum() / sums[:, 1].sum(), resampled)


def summed_up(mean: Mean) -> Percentage:
    drawn = mean.resampled[~np.isnan(mean.resampled)]
    interval = [percent(bound) for bound in np.percentile(drawn, [2.5, 97.5])] if len(drawn) else None
    return {"value": percent(mean.value), "interval": interval}


def percent(share: Any) -> float:
    return round(100 * float(share), 4) + 0.0


def each_question_once(question: np.ndarray) -> np.ndarray:
    """Weights under which a question counts the same, however many of its rows there are."""
    return 1 / np.bincount(question)[question]
