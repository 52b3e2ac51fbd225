"""Beam search on a Marian or T5 model, by either of two engines."""

import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import digest
from vqagen.core.paths import cache_folder
from vqagen.models.batching import batches_by_length, halving_if_memory_runs_out
from vqagen.models.devices import text_model_dtype
from vqagen.models.hub import ModelRef, load_model, load_tokenizer, local_folder

# Tokens of the prompts in one batch, times its beams. Questions are short, so a GPU needs hundreds to be busy.
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32_768}


class BeamSearch(ABC):
    precision: str

    def __init__(self, ref: ModelRef, device: str) -> None:
        self.tokenizer = load_tokenizer(ref)
        self._batch_tokens = _BATCH_TOKENS[device]

    def __call__(self, prompts: list[str], beams: int) -> list[list[str]]:
        """Each prompt's `beams` outputs, best first. Those that run to the length limit are left out."""
        encoded = self.tokenizer(prompts).input_ids if prompts else []
        outputs: list[list[str]] = [[] for _ in prompts]
        for batch in batches_by_length(encoded, self._batch_tokens // beams):
            limit = 2 * len(encoded[batch[-1]]) + 4
            search = partial(self._search, beams=beams, limit=limit)
            results = halving_if_memory_runs_out(search, [encoded[index] for index in batch])
            for index, found in zip(batch, results, strict=True):
                finished = [ids for ids in found if self.tokenizer.eos_token_id in ids]
                outputs[index] = [self.tokenizer.decode(ids, skip_special_tokens=True) for ids in finished]
        return outputs

    @abstractmethod
    def _search(self, batch: list[list[int]], beams: int, limit: int) -> list[list[list[int]]]: ...


class TransformersSearch(BeamSearch):
    def __init__(self, ref: ModelRef, device: str) -> None:
        super().__init__(ref, device)
        self.precision = text_model_dtype(device)
        self._model = load_model("AutoModelForSeq2SeqLM", ref, device, self.precision)

    def _search(self, batch: list[list[int]], beams: int, limit: int) -> list[list[list[int]]]:
        inputs = self.tokenizer.pad({"input_ids": batch}, return_tensors="pt").to(self._model.device)
        found = self._model.generate(
            **inputs,
            num_beams=beams,
            num_return_sequences=beams,
            do_sample=False,
            early_stopping=True,
            max_new_tokens=limit,
            forced_eos_token_id=None,
        ).tolist()
        return [found[start : start + beams] for start in range(0, len(found), beams)]


class CTranslate2Search(BeamSearch):
    def __init__(self, ref: ModelRef, device: str, int8: bool) -> None:
        import ctranslate2
        import torch

        super().__init__(ref, device)
        precision, threads = "int8_float32" if int8 else "float32", torch.get_num_threads()
        try:
            folder = str(_converted(ref, ctranslate2))
            self._translator = ctranslate2.Translator(folder, device, compute_type=precision, intra_threads=threads)
            self.precision = self._translator.compute_type
        except (ValueError, RuntimeError, KeyError, AttributeError) as error:
            fix = "Use --set translation.engine=transformers."
            raise InputError(f"CTranslate2 cannot run {ref.name} ({first_line(error)}). {fix}") from error

    def _search(self, batch: list[list[int]], beams: int, limit: int) -> list[list[list[int]]]:
        results = self._translator.translate_batch(
            [self.tokenizer.convert_ids_to_tokens(ids) for ids in batch],
            beam_size=beams,
            num_hypotheses=beams,
            max_decoding_length=limit,
            return_end_token=True,
        )
        return [[self.tokenizer.convert_tokens_to_ids(tokens) for tokens in result.hypotheses] for result in results]


def _converted(ref: ModelRef, ctranslate2: Any) -> Path:
    class Converter(ctranslate2.converters.TransformersConverter):
        def load_model(self, *_: Any, **__: Any) -> Any:
            return load_model("AutoModelForSeq2SeqLM", ref, "cpu")

    target = cache_folder() / "ctranslate2" / digest(ref.revision, ctranslate2.__version__)[:20]
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            Converter(str(local_folder(ref))).convert(f"{scratch}/model")
            with suppress(OSError):  # Another worker got there first.
                Path(scratch, "model").rename(target)
    return target
