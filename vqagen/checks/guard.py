"""The rewrite guard: a quick model reads every pair, and a careful one reads those that the first is unsure of."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from vqagen.checks.guard_models import CAREFUL, QUICK, REASONS
from vqagen.checks.guard_network import Logits, Reader, encode
from vqagen.checks.language import other_language
from vqagen.checks.numbers import exchanges_number
from vqagen.core.records import Verdict
from vqagen.core.text import tidy
from vqagen.models.hub import ModelRef
from vqagen.models.int8 import has_int8

# Time grows with the square of the length. The longest pairs of real words are well under this.
_MOST_TOKENS = 512
# JSON, Markdown, tags, and bytes that were no text.
_MARKUP = re.compile(r"[{}\[\]\\*_\ufffd]|<[/|]?[a-z]")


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
        self._threshold = threshold

    def check(self, texts: list[tuple[str, str]], certainty: float = 0) -> list[Verdict]:
        """A verdict on each (original, rewrite). A pair with a plain fault scores 0.

        With a `certainty`, a pair passes only if each of the two models alone gives it that probability.
        """
        pairs = [(tidy(original), tidy(rewrite)) for original, rewrite in texts]
        faults = [self._plain_fault(*pair) for pair in pairs]
        readable = [pair for pair, fault in zip(pairs, faults, strict=True) if not fault]
        learnt = iter(self._verdicts(readable, certainty))
        return [Verdict(False, 0.0, fault) if fault else next(learnt) for fault in faults]

    def check_both_ways(self, texts: list[tuple[str, str]], certainty: float) -> list[Verdict]:
        """The original must pass as a rewrite of its rewrite too. A lost detail is easier to see as an added one."""
        verdicts = self.check(texts, certainty)
        kept = [at for at, verdict in enumerate(verdicts) if verdict.keep]
        backwards = self.check([(texts[at][1], texts[at][0]) for at in kept], certainty)
        for at, backward in zip(kept, backwards, strict=True):
            if not backward.keep:
                verdicts[at] = Verdict(False, verdicts[at].score, "uncertain")
        return verdicts

    def _plain_fault(self, original: str, rewrite: str) -> str | None:
        """What can be told without a model."""
        new_markup = set(_MARKUP.findall(rewrite)) - set(_MARKUP.findall(original))
        new_characters = set(rewrite) - set(original)
        if new_markup or not all(map(str.isprintable, new_characters)):
            return "malformed"
        if other_language(original) or other_language(rewrite):
            return "not_english"
        if exchanges_number(original, rewrite):
            return "changed_number"
        [tokens] = encode(self.quick.tokenizer, [(original, rewrite)])
        return "malformed" if len(tokens) > _MOST_TOKENS else None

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
        for probability, likeliest, is_certain in zip(scores.tolist(), reasons, both_certain, strict=True):
            score = round(probability, 3)
            reason = REASONS[likeliest] if score < self._threshold else None if is_certain else "uncertain"
            verdicts.append(Verdict(reason is None, score, reason))
        return verdicts
