"""The rewrite guard: a quick model reads every pair, and a careful one reads those that the first is unsure of."""

import platform
import re
from collections.abc import Mapping

import torch

from vqagen.guard.language import other_language
from vqagen.guard.models import CAREFUL, QUICK, REASONS
from vqagen.guard.network import Logits, Reader, encode
from vqagen.hub import ModelRef
from vqagen.questions.text import tidy
from vqagen.records import Verdict

# These four are in log odds, and were chosen on the tuning pairs of scripts/guard.
_SURELY_BAD, _SURELY_GOOD = -2.5, 3.5
_CAREFUL_SHARE = 0.75
_CAUTION = 0.0

# Time grows with the square of the length. The longest pairs of real words are well under this.
_MOST_TOKENS = 512
_MARKUP = re.compile(r"[{}\[\]<>|\\*#_=\ufffd]")


def default_precision(device: str) -> str:
    if device == "cuda":
        return "float16"
    return "int8" if platform.machine().lower() in ("x86_64", "amd64") else "float32"


class Guard:
    def __init__(
        self, models: Mapping[str, ModelRef], threshold: float, device: str, precision: str | None = None
    ) -> None:
        precision = precision or default_precision(device)
        self.quick = Reader(models[QUICK.role], QUICK.adapter, device, precision)
        self.careful = Reader(models[CAREFUL.role], CAREFUL.adapter, device, precision)
        self._threshold = threshold

    def check(self, texts: list[tuple[str, str]]) -> list[Verdict]:
        """A verdict on each (original, rewrite). A pair with a plain fault scores 0."""
        pairs = [(tidy(original), tidy(rewrite)) for original, rewrite in texts]
        faults = [self._plain_fault(*pair) for pair in pairs]
        learnt = iter(self._verdicts([pair for pair, fault in zip(pairs, faults, strict=True) if not fault]))
        return [Verdict(False, 0.0, fault) if fault else next(learnt) for fault in faults]

    def _plain_fault(self, original: str, rewrite: str) -> str | None:
        """What can be told without a model."""
        new_characters = "".join(set(rewrite) - set(original))
        if _MARKUP.search(new_characters) or not new_characters.isprintable():
            return "malformed"
        if other_language(original) or other_language(rewrite):
            return "not_english"
        [tokens] = encode(self.quick.tokenizer, [(original, rewrite)])
        return "malformed" if len(tokens) > _MOST_TOKENS else None

    def _verdicts(self, pairs: list[tuple[str, str]]) -> list[Verdict]:
        logits = self._read(pairs)
        verdicts = []
        for probability, likeliest in zip(logits.keep.sigmoid().tolist(), logits.reasons.argmax(dim=1), strict=True):
            score = round(probability, 3)
            keep = score >= self._threshold
            verdicts.append(Verdict(keep, score, None if keep else REASONS[likeliest]))
        return verdicts

    @torch.inference_mode()
    def _read(self, pairs: list[tuple[str, str]]) -> Logits:
        keep, reasons = self.quick.read(pairs)
        unsure = ((keep > _SURELY_BAD) & (keep < _SURELY_GOOD)).nonzero().flatten().tolist()
        second = self.careful.read([pairs[position] for position in unsure])
        keep[unsure] = keep[unsure].lerp(second.keep, _CAREFUL_SHARE)
        reasons[unsure] = reasons[unsure].lerp(second.reasons, _CAREFUL_SHARE)
        return Logits(keep - _CAUTION, reasons)
