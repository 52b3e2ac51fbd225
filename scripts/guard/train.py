"""Train one of the guard's two adapters. `docs/development.md` has the commands."""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from scripts.guard.broken_sources import with_broken_sources
from scripts.guard.edits import edited_pairs
from scripts.guard.pairs import KEEP, Corpus, Pair, add_corpus_arguments, read_corpus
from scripts.low_rank import adapt_linear_layers, load_adapter, save_adapter
from vqagen.checks.guard_models import CAREFUL, QUICK, REASONS, GuardModel
from vqagen.checks.guard_network import Logits, encode, forward, load_base
from vqagen.models.batching import batches_by_length
from vqagen.models.devices import best_device
from vqagen.models.hub import find_model, load_tokenizer

_BATCH_TOKENS = 900
_FIRST_ADAPTED_LAYER = 2
_RULE_EDITS_PER_EPOCH = 5000
_WARM_UP_SHARE = 0.04
_FURTHER_RATE_SHARE = 0.4
_REASON_WEIGHT = 0.3
_NO_REASON = -100
# These faults are as bad read backwards. A demand or a slip that is taken away is another matter.
_REVERSIBLE = {KEEP, "changed_number", "changed_color", "changed_relation", "changed_roles", "antonym"}
_STANDARD_ENGLISH = {"deep", "light", "persona", "translation", "twin", "word"}


class Schedule(NamedTuple):
    model: GuardModel
    rank: int
    learning_rate: float
    epochs: int


SCHEDULES = {
    "quick": Schedule(QUICK, rank=48, learning_rate=7e-4, epochs=3),
    "careful": Schedule(CAREFUL, rank=32, learning_rate=4e-4, epochs=2),
}


class _Head(nn.Linear):
    """Stays in float32 when the model is not, since half precision would lose its small updates."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs.float())


def _add_adapter(model: Any, rank: int) -> None:
    for part in (*model.deberta.encoder.layer[_FIRST_ADAPTED_LAYER:], model.pooler):
        adapt_linear_layers(part, rank)
    model.classifier = _Head(model.classifier.in_features, model.classifier.out_features)


def _varied(pair: Pair, good_wordings: list[str], rng: random.Random) -> Pair:
    """The same lesson in another form, so that the model cannot lean on the original being short and plain."""
    others = [text for text in good_wordings if text != pair.rewrite]
    chance = rng.random()
    if chance < 0.15 and others and pair.kind in _STANDARD_ENGLISH:
        pair = pair._replace(original=rng.choice(others))
    elif chance > 0.9 and pair.label in _REVERSIBLE and pair.kind in _STANDARD_ENGLISH:
        pair = pair._replace(original=pair.rewrite, rewrite=pair.original)
    if rng.random() < 0.05:
        pair = pair._replace(original=pair.original.lower().removesuffix("?"))
    if rng.random() < 0.04 and pair.label != "malformed":
        pair = pair._replace(rewrite=pair.rewrite.lower())
    return pair


def _epoch(corpus: Corpus, rng: random.Random) -> list[Pair]:
    good_wordings = defaultdict(list)
    for pair in corpus.train:
        if pair.label == KEEP:
            good_wordings[pair.original].append(pair.rewrite)
    pairs = [_varied(pair, good_wordings[pair.original], rng) for pair in corpus.train]
    pairs += with_broken_sources(corpus.train)
    pairs += islice(edited_pairs(corpus.spare_questions, rng), _RULE_EDITS_PER_EPOCH)
    rng.shuffle(pairs)
    return pairs


class Batch(NamedTuple):
    pairs: list[Pair]
    tokens: list[list[int]]


def _batched(pairs: list[Pair], tokenizer: Any) -> Iterator[Batch]:
    encoded = encode(tokenizer, [(pair.original, pair.rewrite) for pair in pairs])
    for positions in batches_by_length(encoded, _BATCH_TOKENS):
        yield Batch([pairs[position] for position in positions], [encoded[position] for position in positions])


def _loss(logits: Logits, pairs: list[Pair]) -> Tensor:
    """A sum, so that a pair counts the same in a batch of many short ones as in one of a few long ones."""
    is_good = torch.tensor([float(pair.label == KEEP) for pair in pairs])
    reasons = torch.tensor([REASONS.index(pair.label) if pair.label in REASONS else _NO_REASON for pair in pairs])
    # Some labels are wrong, so the model is not pushed to certainty.
    verdict_loss = functional.binary_cross_entropy_with_logits(logits.keep, 0.005 + 0.99 * is_good, reduction="sum")
    reason_loss = functional.cross_entropy(logits.reasons, reasons, ignore_index=_NO_REASON, reduction="sum")
    return verdict_loss + _REASON_WEIGHT * reason_loss


@torch.no_grad()
def _tuning_auc(model: Any, tuning: list[Batch]) -> float:
    scores = torch.cat([forward(model, batch.tokens).keep for batch in tuning])
    return roc_auc_score([pair.label == KEEP for batch in tuning for pair in batch.pairs], scores)


def train(schedule: Schedule, corpus: Corpus, precision: str, out: Path, further_steps: int | None) -> None:
    rng = random.Random(0)
    torch.manual_seed(0)
    base = find_model(schedule.model.base)
    tokenizer = load_tokenizer(base)
    model = load_base(base).to(getattr(torch, precision))
    _add_adapter(model, schedule.rank)
    learning_rate = schedule.learning_rate
    if further_steps:
        load_adapter(model, schedule.model.adapter)
        learning_rate *= _FURTHER_RATE_SHARE
    model.to(best_device())

    steps: list[Batch] = []
    for _ in range(schedule.epochs):
        epoch = list(_batched(_epoch(corpus, rng), tokenizer))
        rng.shuffle(epoch)
        steps += epoch
    steps = steps[:further_steps]
    tuning = list(_batched(corpus.tuning, tokenizer))
    learnt = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(learnt, learning_rate, betas=(0.9, 0.99), fused=True)
    rates = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARM_UP_SHARE * len(steps)), 1 - step / len(steps))
    )

    started, losses = time.monotonic(), []
    for step, batch in enumerate(steps, start=1):
        loss = _loss(forward(model, batch.tokens), batch.pairs)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learnt, 60.0)
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
        losses.append(loss.item() / len(batch.pairs))
        if step % 50 == 0:
            minutes = (time.monotonic() - started) / 60
            print(f"step {step} of {len(steps)}, {minutes:.1f} min, loss {sum(losses[-50:]) / 50:.3f}", flush=True)
        if step % 750 == 0 or step == len(steps):
            save_adapter(model, out)
            print(f"tuning AUC {_tuning_auc(model, tuning):.4f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SCHEDULES)
    parser.add_argument("--out", type=Path, help="by default, the shipped adapter is replaced")
    parser.add_argument(
        "--precision", choices=("bfloat16", "float32"), default="bfloat16", help="of the frozen weights"
    )
    parser.add_argument("--further", type=int, metavar="STEPS", help="go on from the shipped adapter, at a lower rate")
    add_corpus_arguments(parser)
    arguments = parser.parse_args()
    schedule = SCHEDULES[arguments.model]
    corpus = read_corpus(arguments.vqa, arguments.chatgpt)
    train(schedule, corpus, arguments.precision, arguments.out or schedule.model.adapter, arguments.further)


if __name__ == "__main__":
    main()
