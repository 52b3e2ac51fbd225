"""Persona rewrites by a chat model in this process: one persona a prompt, with examples."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError
from torch import Tensor
from transformers import DynamicCache

from vqagen.core.errors import InputError
from vqagen.core.text import tidy
from vqagen.models.hub import ModelRef, load_model, load_tokenizer
from vqagen.shifts.persona.definitions import Persona

TOP_K = 20
_SHARED = -1


class _PackedSequences:
    """Many continuations of one prefix, laid out as a single sequence.

    A mask lets each token see only the prefix and its own sequence. So the prefix's keys and values are neither
    recomputed nor copied for each question, nothing is padded, and a finished sequence costs nothing.
    """

    def __init__(self, model: Any, prefix_layers: list[tuple[Tensor, Tensor]], count: int) -> None:
        self._model, self._cache = model, DynamicCache()
        for layer, (keys, values) in enumerate(prefix_layers):
            self._cache.update(keys, values, layer)
        prefix_length = self._cache.get_seq_length()
        self._owners = torch.full((prefix_length,), _SHARED)
        self._lengths = [prefix_length] * count

    def extend(self, additions: Mapping[int, Sequence[int]]) -> Tensor:
        """Append tokens to the numbered sequences, and return each one's next-token logits."""
        tokens: list[int] = []
        positions: list[int] = []
        owners, ends = [], []
        for owner, added in additions.items():
            tokens += added
            owners += [owner] * len(added)
            positions += range(self._lengths[owner], self._lengths[owner] + len(added))
            self._lengths[owner] += len(added)
            ends.append(len(tokens) - 1)
        earlier, new = len(self._owners), torch.tensor(owners)
        self._owners = torch.cat([self._owners, new])
        visible = ((self._owners == new[:, None]) | (self._owners == _SHARED)).tril(earlier)
        mask = torch.zeros(visible.shape).masked_fill(~visible, torch.finfo(torch.float32).min)
        device = self._model.device
        return self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([positions], device=device),
            attention_mask=mask[None, None].to(device),
            cache=self._cache,
            logits_to_keep=torch.tensor(ends, device=device),
        ).logits[0]


class LocalPersonas:
    batch_size = 32
    precision = "float32"

    def __init__(self, ref: ModelRef, personas: Mapping[str, Persona], temperature: float, device: str) -> None:
        self.tokenizer, self.model = load_tokenizer(ref), load_model("AutoModelForCausalLM", ref, device)
        self._personas, self._temperature = personas, temperature
        self._prefixes: dict[str, tuple[list[int], list[tuple[Tensor, Tensor]]]] = {}
        stops = self.model.generation_config.eos_token_id
        self._stops = {self.tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
        if set(getattr(self.model.config, "layer_types", None) or ()) - {"full_attention"}:
            raise InputError(f"{ref.name} has layers without full attention. Serve it, and use --llm-url.")
        try:
            self.prompt(next(iter(personas)), "Is it?")
        except (ValueError, TemplateError) as error:
            raise InputError(f"{ref.name} has no chat template that takes a system prompt.") from error

    def prompt(self, persona_name: str, question: str) -> list[int]:
        persona = self._personas[persona_name]
        instruction = f"Reword each question as {persona.description}. Keep its meaning. Do not answer it."
        messages = [{"role": "system", "content": instruction}]
        for example, rewrite in persona.examples:
            messages += [{"role": "user", "content": example}, {"role": "assistant", "content": rewrite}]
        slot = "\0"
        messages.append({"role": "user", "content": slot})
        template = self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        before, _, after = template.rpartition(slot)
        # The question is encoded apart, so that a control token spelled inside it stays text.
        pieces = ((before, False), (tidy(question), True), (after, False))
        return [
            token
            for piece, is_text in pieces
            for token in self.tokenizer.encode(piece, add_special_tokens=False, split_special_tokens=is_text)
        ]

    @torch.inference_mode()
    def rewrite(self, persona_name: str, questions: Sequence[str], seeds: Sequence[int]) -> list[tuple[str, bool]]:
        """A rewrite of each question, sampled with that question's own seed, and whether it came to an end."""
        prefix, layers = self._prefix(persona_name)
        suffixes = [self.prompt(persona_name, question)[len(prefix) :] for question in questions]
        by_length = sorted(range(len(questions)), key=lambda index: len(suffixes[index]))
        rewrites: dict[int, tuple[str, bool]] = {}
        for start in range(0, len(questions), self.batch_size):
            batch = by_length[start : start + self.batch_size]
            sampled = self._sample(layers, [suffixes[index] for index in batch], [seeds[index] for index in batch])
            rewrites.update(zip(batch, sampled, strict=True))
        return [rewrites[index] for index in range(len(questions))]

    def _prefix(self, persona_name: str) -> tuple[list[int], list[tuple[Tensor, Tensor]]]:
        if persona_name not in self._prefixes:
            pairs = zip(self.prompt(persona_name, "a"), self.prompt(persona_name, "Z"), strict=False)
            tokens = [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
            cache = DynamicCache()
            self.model(torch.tensor([tokens], device=self.model.device), cache=cache, logits_to_keep=1)
            self._prefixes[persona_name] = tokens, [(layer.keys, layer.values) for layer in cache.layers]
        return self._prefixes[persona_name]

    def _sample(
        self, prefix_layers: list[tuple[Tensor, Tensor]], suffixes: list[list[int]], seeds: list[int]
    ) -> list[tuple[str, bool]]:
        sequences = _PackedSequences(self.model, prefix_layers, len(suffixes))
        generators = [np.random.default_rng(seed) for seed in seeds]
        outputs: list[list[int]] = [[] for _ in suffixes]
        ended = set()
        additions = dict(enumerate(suffixes))
        while additions:
            best = sequences.extend(additions).topk(TOP_K)
            rows, additions = zip(additions, best.values.cpu().numpy(), best.indices.tolist(), strict=True), {}
            for index, logits, tokens in rows:
                token = tokens[np.argmax(logits / self._temperature + generators[index].gumbel(size=TOP_K))]
                if token in self._stops or "\n" in self.tokenizer.decode([token]):
                    ended.add(index)
                elif len(outputs[index]) < len(suffixes[index]) + 20:
                    outputs[index].append(token)
                    additions[index] = [token]
        texts = [self.tokenizer.decode(output, skip_special_tokens=True) for output in outputs]
        return [(text, index in ended) for index, text in enumerate(texts)]
