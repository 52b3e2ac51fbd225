"""Means with 95% intervals, by a bootstrap over photos: a photo's rows are far from independent."""

from typing import Any

import numpy as np

from vqagen.evaluation.report import Percentage

REPLICATES = 1000


class Bootstrap:
    def __init__(self, photo_of_question: np.ndarray, seed: int = 0) -> None:
        self._photo, rng = photo_of_question, np.random.default_rng(seed)
        self._photos = count = int(photo_of_question.max()) + 1
        self._draws = np.empty((REPLICATES, count), np.float32)
        for draw in self._draws:
            draw[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def percentage(self, values: np.ndarray, question: np.ndarray, weights: np.ndarray | None = None) -> Percentage:
        """The weighted mean of a value for each row, times 100. One photo gives no interval."""
        photo, weights = self._photo[question], np.ones(len(values)) if weights is None else weights
        sums = np.column_stack([np.bincount(photo, terms, self._photos) for terms in (values * weights, weights)])
        interval = None
        if np.count_nonzero(sums[:, 1]) > 1:
            totals, sizes = (self._draws @ sums.astype(np.float32)).T
            interval = [percent(bound) for bound in np.percentile(totals[sizes > 0] / sizes[sizes > 0], [2.5, 97.5])]
        return {"value": percent(sums[:, 0].sum() / sums[:, 1].sum()), "interval": interval}


def percent(share: Any) -> float:
    return round(100 * float(share), 4) + 0.0


def each_question_once(question: np.ndarray) -> np.ndarray:
    """Weights under which a question counts the same, however many of its rows there are."""
    return 1 / np.bincount(question)[question]
