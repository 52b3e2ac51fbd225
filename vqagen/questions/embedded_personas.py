"""The built-in personas' rewrites, by Flan-T5 with an adapter that was taught each one's way of asking."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqagen.hub import ModelRef, load_model, load_tokenizer
from vqagen.int8 import has_int8, quantize
from vqagen.low_rank import merge_adapter, read_adapter
from vqagen.questions.embedded_model import adapter_path, rewriter_prompt
from vqagen.questions.slots import Candidate
from vqagen.questions.text import tidy

_BATCH_SIZE = {"cpu": 128, "cuda": 1024}
_TOP_K = 10
_EXTRA_TOKENS = 20
# Chance picks how a sentence opens, and so its structure. Later on, an unlikely word is mostly a mistake.
_OPENING_TOKENS = 3
_LEAST_SHARE_IN_OPENING = 0.12
_LEAST_SHARE_LATER = 0.6


class Order(NamedTuple):
    """One rewrite to write."""

    persona: str
    question: str
    seed: int


class EmbeddedPersonas:
    def __init__(self, base: ModelRef, temperature: float, device: str, adapter: Path | None = None) -> None:
        self._tokenizer, self._temperature = load_tokenizer(base), temperature
        model = load_model("AutoModelForSeq2SeqLM", base, "cpu", attn_implementation="eager")
        merge_adapter(model, read_adapter(adapter or adapter_path()))
        if device == "cpu" and has_int8():
            quantize(model)
        self._model, self._device = model.to(device), device

    def rewrite(self, orders: Sequence[Order]) -> list[Candidate]:
        texts = [rewriter_prompt(order.persona, tidy(order.question)) for order in orders]
        # A control token spelled in a question stays text.
        prompts = self._tokenizer(texts, split_special_tokens=True).input_ids
        # The model cannot copy a character that it has no token for, and would leave it out.
        readable = [at for at, prompt in enumerate(prompts) if self._tokenizer.unk_token_id not in prompt]
        readable.sort(key=lambda at: len(prompts[at]))

        candidates = [Candidate("", (order.persona,), "unknown_character") for order in orders]
        size = _BATCH_SIZE[self._device]
        for start in range(0, len(readable), size):
            batch = readable[start : start + size]
            outputs = self._sample([prompts[at] for at in batch], [orders[at].seed for at in batch])
            for at, tokens in zip(batch, outputs, strict=True):
                defect = None if tokens[-1] == self._tokenizer.eos_token_id else "truncated"
                text = self._tokenizer.decode(tokens, skip_special_tokens=True)
                candidates[at] = Candidate(text, (orders[at].persona,), defect)
        return candidates

    @torch.inference_mode()
    def _sample(self, prompts: list[list[int]], seeds: list[int]) -> list[list[int]]:
        """Unlike `generate`, each row has a seed of its own, and leaves the batch when it ends."""
        inputs = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self._device)
        mask = inputs.attention_mask
        encoded = self._model.encoder(**inputs).last_hidden_state
        generators = [np.random.default_rng(seed) for seed in seeds]
        outputs: list[list[int]] = [[] for _ in prompts]
        active = list(range(len(prompts)))
        last_tokens = [self._model.config.decoder_start_token_id] * len(prompts)
        cache: Any = None
        while active:
            step = self._model(
                encoder_outputs=(encoded,),
                attention_mask=mask,
                decoder_input_ids=torch.tensor(last_tokens, device=self._device)[:, None],
                cache=cache,
                use_cache=True,
            )
            cache = step.cache
            best = step.logits[:, -1].topk(_TOP_K)
            for row, logits, tokens in zip(active, best.values.cpu(), best.indices.tolist(), strict=True):
                outputs[row].append(tokens[self._choose(logits, len(outputs[row]), generators[row])])

            going_on = [at for at, row in enumerate(active) if not self._has_ended(prompts[row], outputs[row])]
            if 0 < len(going_on) < len(active):
                kept = torch.tensor(going_on, device=self._device)
                cache.batch_select_indices(kept)
                encoded, mask = encoded[kept], mask[kept]
            active = [active[at] for at in going_on]
            last_tokens = [outputs[row][-1] for row in active]
        return outputs

    def _has_ended(self, prompt: list[int], output: list[int]) -> bool:
        return output[-1] == self._tokenizer.eos_token_id or len(output) >= len(prompt) + _EXTRA_TOKENS

    def _choose(self, best_logits: Tensor, position: int, generator: np.random.Generator) -> int:
        """A draw among the tokens that are nearly as likely as the likeliest."""
        shares = (best_logits - best_logits[0]).double().exp().numpy()
        least = _LEAST_SHARE_IN_OPENING if position < _OPENING_TOKENS else _LEAST_SHARE_LATER
        weights = np.where(shares >= least, shares ** (1 / self._temperature), 0)
        return int(generator.choice(len(weights), p=weights / weights.sum()))
