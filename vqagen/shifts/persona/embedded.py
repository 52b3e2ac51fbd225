"""The built-in personas' rewrites, by Flan-T5 with an adapter that was taught each one's way of asking."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from vqagen.core.text import tidy
from vqagen.models.batching import halving_if_memory_runs_out
from vqagen.models.devices import move_model, text_model_dtype
from vqagen.models.hub import ModelRef, load_model, load_tokenizer
from vqagen.models.int8 import has_int8, quantize
from vqagen.models.low_rank import merge_adapter, read_adapter
from vqagen.shifts.persona.embedded_model import Order, adapter_path, rewriter_prompt
from vqagen.shifts.slots import Candidate

_PROMPTS_AT_ONCE = {"cpu": 96, "cuda": 256}
_TOP_K = 10
_EXTRA_TOKENS = 20
# Chance picks how a sentence opens, and so its structure. Later on, an unlikely word is mostly a mistake.
_OPENING_TOKENS = 3
_LEAST_SHARE_IN_OPENING = 0.12
_LEAST_SHARE_LATER = 0.6
# A sentence that the model itself doubts is faulty several times as often, even if the guard passes it.
_LEAST_LIKELIHOOD = 0.11
# Many openings are right, so an unlikely one counts for less than an unlikely word later on.
_OPENING_WEIGHT = 1 / 3


_Prompt = tuple[int, ...]


class _Branch(NamedTuple):
    """A sentence as far as it is written, and the orders that have all drawn it."""

    prompt: _Prompt
    orders: list[int]
    tokens: tuple[int, ...] = ()
    likelihood: float = 1

    def followed_by(self, token: int, probability: float, orders: list[int]) -> "_Branch":
        weight = _OPENING_WEIGHT if len(self.tokens) < _OPENING_TOKENS else 1
        return _Branch(self.prompt, orders, (*self.tokens, token), self.likelihood * probability**weight)


class EmbeddedPersonas:
    def __init__(self, base: ModelRef, temperature: float, device: str, adapter: Path | None = None) -> None:
        self._tokenizer, self._temperature = load_tokenizer(base), temperature
        model = load_model("AutoModelForSeq2SeqLM", base, "cpu", attn_implementation="eager")
        merge_adapter(model, read_adapter(adapter or adapter_path()))
        self._end_token = self._tokenizer.eos_token_id
        for block in [*model.encoder.block, *model.decoder.block]:
            # The same curve as transformers' own, which takes eight passes over the tensor.
            block.layer[-1].DenseReluDense.act = torch.nn.GELU("tanh")
        self.precision = "int8" if device == "cpu" and has_int8() else text_model_dtype(device)
        if self.precision == "int8":
            quantize(model)
        else:
            model.to(getattr(torch, self.precision))
        self._model, self._device = move_model(model, "the embedded rewriter", device), device

    def rewrite(self, orders: Sequence[Order]) -> list[Candidate]:
        candidates = [Candidate("", (order.persona,), "unknown_character") for order in orders]
        roots = self._roots(orders)
        size = _PROMPTS_AT_ONCE[self._device]
        for start in range(0, len(roots), size):
            for sentence in halving_if_memory_runs_out(
                partial(self._sample, orders=orders), roots[start : start + size]
            ):
                text = self._tokenizer.decode(sentence.tokens, skip_special_tokens=True)
                for at in sentence.orders:
                    candidates[at] = Candidate(
                        text, (orders[at].persona,), self._defect(sentence), likelihood=sentence.likelihood
                    )
        return candidates

    def _roots(self, orders: Sequence[Order]) -> list[_Branch]:
        """One for each distinct prompt, the shortest first."""
        by_text = defaultdict(list)
        for at, order in enumerate(orders):
            by_text[rewriter_prompt(order.persona, tidy(order.question))].append(at)
        # A control token spelled in a question stays text.
        prompts = self._tokenizer(list(by_text), split_special_tokens=True).input_ids
        roots = [_Branch(tuple(prompt), members) for prompt, members in zip(prompts, by_text.values(), strict=True)]
        # The model cannot copy a character that it has no token for, and would leave it out.
        readable = [root for root in roots if self._tokenizer.unk_token_id not in root.prompt]
        return sorted(readable, key=lambda root: len(root.prompt))

    def _defect(self, sentence: _Branch) -> str | None:
        if sentence.likelihood < _LEAST_LIKELIHOOD:
            return "uncertain"
        return None if sentence.tokens[-1] == self._end_token else "truncated"

    @torch.inference_mode()
    def _sample(self, branches: list[_Branch], orders: Sequence[Order]) -> list[_Branch]:
        """Unlike `generate`, each order has a seed of its own, and orders share a row until their sentences part."""
        prompts = [list(branch.prompt) for branch in branches]
        inputs = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self._device)
        mask = inputs.attention_mask
        encoded = self._model.encoder(**inputs).last_hidden_state
        generators = {at: np.random.default_rng(orders[at].seed) for branch in branches for at in branch.orders}
        last_tokens = [self._model.config.decoder_start_token_id] * len(branches)
        cache: Any = None
        sentences = []
        while branches:
            step = self._model(
                encoder_outputs=(encoded,),
                attention_mask=mask,
                decoder_input_ids=torch.tensor(last_tokens, device=self._device)[:, None],
                cache=cache,
                use_cache=True,
            )
            best = step.logits[:, -1].float().softmax(dim=-1).topk(_TOP_K)
            parents, going_on = [], []
            for row, (tokens, probabilities) in enumerate(
                zip(best.indices.tolist(), best.values.tolist(), strict=True)
            ):
                by_choice = defaultdict(list)
                for at in branches[row].orders:
                    choice = self._choose(
                        probabilities, len(branches[row].tokens), orders[at].attempt, generators[at].random()
                    )
                    by_choice[choice].append(at)
                for choice, members in by_choice.items():
                    child = branches[row].followed_by(tokens[choice], probabilities[choice], members)
                    if self._has_ended(child):
                        sentences.append(child)
                    else:
                        parents.append(row)
                        going_on.append(child)
            cache = step.cache
            if parents and parents != list(range(len(branches))):
                kept = torch.tensor(parents, device=self._device)
                cache.batch_select_indices(kept)
                encoded, mask = encoded[kept], mask[kept]
            branches = going_on
            last_tokens = [branch.tokens[-1] for branch in branches]
        return sentences

    def _has_ended(self, branch: _Branch) -> bool:
        if branch.likelihood < _LEAST_LIKELIHOOD:
            return True  # Further words can only lower it.
        return branch.tokens[-1] == self._end_token or len(branch.tokens) >= len(branch.prompt) + _EXTRA_TOKENS

    def _choose(self, probabilities: list[float], position: int, attempt: int, draw: float) -> int:
        """Only tokens that are nearly as likely as the likeliest have a chance. `draw` is from 0 to 1."""
        least, temperature = _LEAST_SHARE_LATER, self._temperature
        if position < _OPENING_TOKENS:
            # The likeliest openings have failed by a retry, so it looks further afield.
            least, temperature = _LEAST_SHARE_IN_OPENING / (1 + attempt) ** 2, temperature * (1 + attempt)
        shares = (probability / probabilities[0] for probability in probabilities)
        bounds = list(accumulate(share ** (1 / temperature) for share in shares if share >= least))
        return bisect_right(bounds, draw * bounds[-1])
