"""The built-in personas' rewrites, by Flan-T5 with an adapter that was taught each one's way of asking."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vqagen.core.text import tidy
from vqagen.models.devices import move_model, text_model_dtype
from vqagen.models.hub import ModelRef, load_model, load_tokenizer
from vqagen.models.int8 import has_int8, quantize
from vqagen.models.low_rank import merge_adapter, read_adapter
from vqagen.shifts.persona.embedded_model import Order, adapter_path, rewriter_prompt
from vqagen.shifts.slots import Candidate

_BATCH_SIZE = {"cpu": 128, "cuda": 1024}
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


@dataclass
class _Sentence:
    tokens: list[int] = field(default_factory=list)
    likelihood: float = 1

    def add(self, token: int, probability: float) -> None:
        is_opening = len(self.tokens) < _OPENING_TOKENS
        self.likelihood *= probability**_OPENING_WEIGHT if is_opening else probability
        self.tokens.append(token)


class EmbeddedPersonas:
    def __init__(self, base: ModelRef, temperature: float, device: str, adapter: Path | None = None) -> None:
        self._tokenizer, self._temperature = load_tokenizer(base), temperature
        model = load_model("AutoModelForSeq2SeqLM", base, "cpu", attn_implementation="eager")
        merge_adapter(model, read_adapter(adapter or adapter_path()))
        self.precision = "int8" if device == "cpu" and has_int8() else text_model_dtype(device)
        if self.precision == "int8":
            quantize(model)
        else:
            model.to(getattr(torch, self.precision))
        self._model, self._device = move_model(model, "the embedded rewriter", device), device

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
            sentences = self._sample([prompts[at] for at in batch], [orders[at] for at in batch])
            for at, sentence in zip(batch, sentences, strict=True):
                text = self._tokenizer.decode(sentence.tokens, skip_special_tokens=True)
                shifts = (orders[at].persona,)
                candidates[at] = Candidate(text, shifts, self._defect(sentence), likelihood=sentence.likelihood)
        return candidates

    def _defect(self, sentence: _Sentence) -> str | None:
        if sentence.tokens[-1] != self._tokenizer.eos_token_id:
            return "truncated"
        return "uncertain" if sentence.likelihood < _LEAST_LIKELIHOOD else None

    @torch.inference_mode()
    def _sample(self, prompts: list[list[int]], orders: list[Order]) -> list[_Sentence]:
        """Unlike `generate`, each row has a seed of its own, and leaves the batch when it ends."""
        inputs = self._tokenizer.pad({"input_ids": prompts}, return_tensors="pt").to(self._device)
        mask = inputs.attention_mask
        encoded = self._model.encoder(**inputs).last_hidden_state
        generators = [np.random.default_rng(order.seed) for order in orders]
        sentences = [_Sentence() for _ in prompts]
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
            best = step.logits[:, -1].softmax(dim=-1).topk(_TOP_K)
            for row, probabilities, tokens in zip(active, best.values.tolist(), best.indices.tolist(), strict=True):
                chances = self._chances(probabilities, len(sentences[row].tokens), orders[row].attempt)
                choice = int(generators[row].choice(len(chances), p=chances))
                sentences[row].add(tokens[choice], probabilities[choice])

            going_on = [at for at, row in enumerate(active) if not self._has_ended(prompts[row], sentences[row])]
            if 0 < len(going_on) < len(active):
                kept = torch.tensor(going_on, device=self._device)
                cache.batch_select_indices(kept)
                encoded, mask = encoded[kept], mask[kept]
            active = [active[at] for at in going_on]
            last_tokens = [sentences[row].tokens[-1] for row in active]
        return sentences

    def _has_ended(self, prompt: list[int], sentence: _Sentence) -> bool:
        tokens = sentence.tokens
        return tokens[-1] == self._tokenizer.eos_token_id or len(tokens) >= len(prompt) + _EXTRA_TOKENS

    def _chances(self, probabilities: list[float], position: int, attempt: int) -> np.ndarray:
        """Only tokens that are nearly as likely as the likeliest have one."""
        shares = np.array(probabilities) / probabilities[0]
        least, temperature = _LEAST_SHARE_LATER, self._temperature
        if position < _OPENING_TOKENS:
            # The likeliest openings have failed by a retry, so it looks further afield.
            least, temperature = _LEAST_SHARE_IN_OPENING / (1 + attempt) ** 2, temperature * (1 + attempt)
        weights = np.where(shares >= least, shares ** (1 / temperature), 0)
        return weights / weights.sum()
