"""The rewrite guard: a quick model reads every pair, and a careful one reads those that the first is unsure of."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from vqagen.checks.guard_models import CAREFUL, QUICK, REASONS
from vqagen.checks.guard_network import Logits, Reader, encode
from vqagen.checks.order import Pairs
from vqagen.checks.screening import GuardStandard, Screened, screen
from vqagen.core.records import Verdict
from vqagen.models.hub import ModelRef
from vqagen.models.int8 import has_int8

# Time grows with the square of the length. The longest pairs of real words are well under this.
_MOST_TOKENS = 512


class Cascade(NamedTuple):
    """How the two models' log odds make one score. `scripts/guard/calibrate.py` compares settings."""

    surely_bad: float = -1.5
    surely_good: float = 4.5
    careful_share: float = 0.7
    caution: float = 1.2
    """Taken off every pair's log odds, since passing drift costs more than losing a good rewrite."""

    def is_unsure(self, quick: Tensor) -> Tensor:
        return (quick > self.surely_bad) & (quick < self.surely_good)

    def blend(self, quick: Tensor, careful: Tensor) -> Tensor:
        return quick.lerp(careful, self.careful_share)

    def score(self, log_odds: Tensor) -> Tensor:
        return (log_odds - self.caution).sigmoid()


def default_precision(device: str) -> str:
    if device == "cuda":
        return "float16"
    return "int8" if has_int8() else "float32"


class Guard:
    def __init__(
        self, models: Mapping[str, ModelRef], threshold: float, device: str, precision: str | None = None
    ) -> None:
        precision = precision or default_precision(device)
        self.quick = Reader(models[QUICK.role], QUICK.adapter, device, precision)
        self.careful = Reader(models[CAREFUL.role], CAREFUL.adapter, device, precision)
        self.precisions = {QUICK.role: precision, CAREFUL.role: precision}
        self._threshold = threshold

    def check(self, texts: Pairs) -> list[Verdict]:
        return self.check_screened([screen(original, rewrite) for original, rewrite in texts], GuardStandard())

    def check_screened(self, pairs: list[Screened], standard: GuardStandard) -> list[Verdict]:
        verdicts = self._one_way(pairs, standard.certainty)
        if standard.both_ways:
            kept = [at for at, verdict in enumerate(verdicts) if verdict.keep]
            turned = [screen(pairs[at].rewrite, pairs[at].original) for at in kept]
            for at, backward in zip(kept, self._one_way(turned, standard.certainty), strict=True):
                if not backward.keep:
                    verdicts[at] = Verdict(False, verdicts[at].score, "uncertain")
        return verdicts

    def _one_way(self, pairs: list[Screened], certainty: float) -> list[Verdict]:
        """A pair with a fault that needs no model scores 0."""
        verdicts = {at: Verdict(False, 0.0, pair.fault) for at, pair in enumerate(pairs) if pair.fault}
        readable = {at: (pair.original, pair.rewrite) for at, pair in enumerate(pairs) if not pair.fault}
        for at, tokens in zip(list(readable), encode(self.quick.tokenizer, list(readable.values())), strict=True):
            if len(tokens) > _MOST_TOKENS:
                verdicts[at] = Verdict(False, 0.0, "malformed")
                del readable[at]
        verdicts.update(zip(readable, self._verdicts(list(readable.values()), certainty), strict=True))
        return [verdicts[at] for at in range(len(pairs))]

    @torch.inference_mode()
    def _verdicts(self, pairs: list[tuple[str, str]], certainty: float) -> list[Verdict]:
        cascade = Cascade()
        quick = self.quick.read(pairs)
        unsure = cascade.is_unsure(quick.keep)
        # Where the careful model is not asked, the quick one's opinion stands for both.
        careful = Logits(quick.keep.clone(), quick.reasons.clone())
        asked = unsure | (quick.keep.sigmoid() >= certainty) if certainty else unsure
        careful.keep[asked], careful.reasons[asked] = self.careful.read(list(compress(pairs, asked)))

        scores = cascade.score(torch.where(unsure, cascade.blend(quick.keep, careful.keep), quick.keep))
        reasons = cascade.blend(quick.reasons, careful.reasons).argmax(dim=1)
        both_certain = quick.keep.minimum(careful.keep).sigmoid() >= certainty

        verdicts = []
        for probability, likeliest, is_certain in zip(
            scores.tolist(), reasons.tolist(), both_certain.tolist(), strict=True
        ):
            score = round(probability, 3)
            reason = None if is_certain else "uncertain"
            if score < self._threshold:
                reason = REASONS[likeliest]
            verdicts.append(Verdict(reason is None, score, reason))
        return verdicts
