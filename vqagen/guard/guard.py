"""The rewrite guard: explicit checks first, then a logistic model on embedding and entailment features."""

import json
from typing import Any

import numpy as np

from vqagen.guard import lexicon
from vqagen.guard.checks import Pair, failed_check
from vqagen.hub import ModelRef
from vqagen.paths import shipped
from vqagen.records import Verdict

PARAMETERS: dict[str, Any] = json.loads(shipped("guard", "parameters.json").read_bytes())


def needs_models(pair: Pair) -> bool:
    """False if the two differ only in frames and fillers."""
    return pair.original.gist != pair.rewrite.gist


class Guard:
    def __init__(self, embedding: ModelRef, entailment: ModelRef, threshold: float) -> None:
        from vqagen.guard.features import FEATURES, FeatureModels

        self._features, self._threshold = FeatureModels(embedding, entailment), threshold
        self._weights = np.array([PARAMETERS["weights"][name] for name in FEATURES])

    def check(self, texts: list[tuple[str, str]]) -> list[Verdict]:
        """A verdict on each (original, rewrite). A failed explicit check scores 0."""
        pairs = [Pair(original, rewrite) for original, rewrite in texts]
        verdicts = [Verdict(not reason, float(not reason), reason) for reason in map(failed_check, pairs)]
        doubtful = [index for index, pair in enumerate(pairs) if verdicts[index].keep and needs_models(pair)]
        if doubtful:
            logits = self._features([pairs[index] for index in doubtful]) @ self._weights + PARAMETERS["intercept"]
            for index, score in zip(doubtful, (1 / (1 + np.exp(-logits))).round(3).tolist(), strict=True):
                keep = score >= self._threshold
                verdicts[index] = Verdict(keep, score, None if keep else _likely_fault(pairs[index]))
        return verdicts


def _likely_fault(pair: Pair) -> str:
    if not lexicon.OBJECTS.isdisjoint(pair.dropped) and max(len(pair.dropped), len(pair.added)) == 1:
        return "changed_object"
    return "changed_detail" if 1 <= max(len(pair.dropped), len(pair.added)) <= 2 else "other_question"
