"""What the learned part of the guard sees of a pair that passed the explicit checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vqagen.guard.checks import Pair
from vqagen.hub import ModelRef, load_model, load_tokenizer

FEATURES = (
    "words_dropped",
    "words_added",
    "words_inserted",
    "object_or_relation_reworded",
    "worst_dropped_match",
    "worst_added_match",
    "cosine",
    "entails_rewrite",
    "entails_original",
    "contradiction",
)
_BATCH, _MAX_TOKENS = 32, 256


def _in_batches(tokenizer: Any, columns: list[list[str]], run: Callable[[Any], torch.Tensor]) -> np.ndarray:
    order = sorted(range(len(columns[0])), key=lambda index: sum(len(column[index]) for column in columns))
    results = []
    for start in range(0, len(order), _BATCH):
        texts = [[column[index] for index in order[start : start + _BATCH]] for column in columns]
        results.append(
            run(tokenizer(*texts, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"))
        )
    return torch.cat(results).numpy()[np.argsort(order)]


class FeatureModels:
    def __init__(self, embedding: ModelRef, entailment: ModelRef) -> None:
        self._embedding_tokenizer, self._embedder = load_tokenizer(embedding), load_model("AutoModel", embedding, "cpu")
        self._nli_tokenizer = load_tokenizer(entailment)
        self._nli = load_model("AutoModelForSequenceClassification", entailment, "cpu")

    def _embed(self, texts: list[str]) -> dict[str, np.ndarray]:
        def run(inputs: Any) -> torch.Tensor:
            states = self._embedder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
            return torch.nn.functional.normalize(states.sum(dim=1))

        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, _in_batches(self._embedding_tokenizer, [distinct], run), strict=True))

    def _infer(self, premises: list[str], hypotheses: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of entailment and of contradiction."""
        found = _in_batches(self._nli_tokenizer, [premises, hypotheses], lambda x: self._nli(**x).logits.softmax(dim=1))
        labels = self._nli.config.label2id
        return found[:, labels["entailment"]], found[:, labels["contradiction"]]

    def __call__(self, pairs: list[Pair]) -> np.ndarray:
        """One row for each pair, in the order of FEATURES."""
        originals, rewrites = [pair.original.gist for pair in pairs], [pair.rewrite.gist for pair in pairs]
        dropped = [[pair.original.spelling(term) for term in pair.dropped] for pair in pairs]
        added = [[pair.rewrite.spelling(term) for term in pair.added] for pair in pairs]
        vectors = self._embed([*originals, *rewrites, *(word for group in dropped + added for word in group)])
        forward, forward_contradiction = self._infer(originals, rewrites)
        backward, backward_contradiction = self._infer(rewrites, originals)

        def worst_match(words: list[str], others: list[str]) -> float:
            distances = [min((1 - vectors[word] @ vectors[other] for other in others), default=1) for word in words]
            return max(distances, default=0)

        return np.column_stack(
            [
                [np.log1p(len(words)) for words in dropped],
                [np.log1p(len(words)) for words in added],
                [np.log1p(len(pair.inserted)) for pair in pairs],
                [pair.touches_objects_or_relations for pair in pairs],
                list(map(worst_match, dropped, added)),
                list(map(worst_match, added, dropped)),
                [vectors[one] @ vectors[other] for one, other in zip(originals, rewrites, strict=True)],
                forward,
                backward,
                np.maximum(forward_contradiction, backward_contradiction),
            ]
        )
