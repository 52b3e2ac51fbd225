"""The guard's two readers: pretrained DeBERTa entailment models, each with a low-rank adapter and a head of ours."""

from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vqagen.checks.guard_models import REASONS
from vqagen.models.batching import batches_by_length, halving_if_memory_runs_out
from vqagen.models.devices import move_model
from vqagen.models.hub import ModelRef, load_model, load_tokenizer
from vqagen.models.int8 import quantize
from vqagen.models.low_rank import merge_adapter, read_adapter

# DeBERTa tells 512 distances between tokens apart, and on a short pair that costs more than the pair itself.
# The adapters were trained with all distances past this one counted as equal.
_FARTHEST_DISTANCE = 32
_BATCH_TOKENS = {"cpu": 1024, "cuda": 32_768}


class Logits(NamedTuple):
    keep: Tensor
    """For each pair, the log odds that the rewrite is good."""
    reasons: Tensor
    """For each pair, a column for each of REASONS: what is wrong with it, supposing that something is."""


def load_base(ref: ModelRef) -> Any:
    """The pretrained model, on the CPU, with its reach shortened and an untrained head."""
    model = load_model("AutoModelForSequenceClassification", ref, "cpu")
    encoder = model.deberta.encoder
    distances = encoder.rel_embeddings.weight
    middle = len(distances) // 2
    near = distances[middle - _FARTHEST_DISTANCE : middle + _FARTHEST_DISTANCE]
    encoder.rel_embeddings = nn.Embedding.from_pretrained(near.clone())
    for layer in encoder.layer:
        layer.attention.self.pos_ebd_size = _FARTHEST_DISTANCE
    model.classifier = nn.Linear(model.classifier.in_features, 1 + len(REASONS))
    return model


def _apply_adapter(model: Any, path: Path) -> None:
    adapter = read_adapter(path)
    model.classifier.load_state_dict({"weight": adapter["classifier.weight"], "bias": adapter["classifier.bias"]})
    merge_adapter(model, adapter)


def encode(tokenizer: Any, pairs: list[tuple[str, str]]) -> list[list[int]]:
    """Nothing is cut off, since the fault may be at the end. A control token spelled in a question stays text."""
    originals = [original for original, _ in pairs]
    rewrites = [rewrite for _, rewrite in pairs]
    return tokenizer(originals, rewrites, split_special_tokens=True).input_ids if pairs else []


def forward(model: Any, encoded: list[list[int]]) -> Logits:
    padding = model.config.pad_token_id
    tokens = nn.utils.rnn.pad_sequence(list(map(torch.tensor, encoded)), batch_first=True, padding_value=padding)
    tokens = tokens.to(model.device)
    logits = model(input_ids=tokens, attention_mask=tokens != padding).logits.float().cpu()
    return Logits(keep=logits[:, 0], reasons=logits[:, 1:])


class Reader:
    def __init__(self, base: ModelRef, adapter: Path, device: str, precision: str) -> None:
        self.tokenizer = load_tokenizer(base)
        model = load_base(base)
        _apply_adapter(model, adapter)
        if precision == "int8":
            quantize(model.deberta.encoder.layer)
        else:
            model.to(getattr(torch, precision))
        self._model, self._batch_tokens = move_model(model, "the guard", device), _BATCH_TOKENS[device]

    @torch.inference_mode()
    def read(self, pairs: list[tuple[str, str]]) -> Logits:
        encoded = encode(self.tokenizer, pairs)
        found = Logits(keep=torch.empty(len(pairs)), reasons=torch.empty(len(pairs), len(REASONS)))
        for batch in batches_by_length(encoded, self._batch_tokens):
            pairs_read = [encoded[position] for position in batch]
            parts = halving_if_memory_runs_out(lambda some: [forward(self._model, some)], pairs_read)
            found.keep[batch] = torch.cat([part.keep for part in parts])
            found.reasons[batch] = torch.cat([part.reasons for part in parts])
        return found
