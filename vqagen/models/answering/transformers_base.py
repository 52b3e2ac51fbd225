"""What the kinds of transformers model share."""

import copy
import threading
from typing import Any, ClassVar

from vqagen.core.metrics.replies import Answer, is_mark, read_reply
from vqagen.models.answering.interface import Generation
from vqagen.models.answering.local import Answerer, LastImage
from vqagen.models.answering.prompts import as_text, special_tokens


class Pretrained(Answerer):
    auto_class: ClassVar[str]
    description: dict[str, Any]
    instruction: str | None = ""

    def __init__(self, model: Any, processor: Any, generation: Generation, device: str) -> None:
        self.device, self.precision = device, str(model.dtype).removeprefix("torch.")
        self._model, self._generation = model, generation
        self._original_processor, self._per_thread = processor, threading.local()
        self._special = special_tokens(processor.tokenizer)

    @property
    def _processor(self) -> Any:
        """A tokenizer cannot be shared between threads."""
        if not hasattr(self._per_thread, "processor"):
            self._per_thread.processor = copy.deepcopy(self._original_processor)
        return self._per_thread.processor

    def _as_text(self, question: str) -> str:
        return as_text(question, self._special.values())


class Generative(Pretrained):
    def __init__(self, model: Any, processor: Any, generation: Generation, device: str) -> None:
        super().__init__(model, processor, generation, device)
        self.instruction = generation.instruction
        self._greedy = {"do_sample": False, "num_beams": 1, "max_new_tokens": generation.max_tokens}
        self._last_image = LastImage()
        self.description = {
            "kind": "generative",
            "max_tokens": generation.max_tokens,
            "allow_cut": generation.allow_cut,
            "thinking": None,
            "max_pixels": None,
        }

    def _read(self, written: list[int], end_tokens: list[int]) -> Answer:
        end = next((at for at, token in enumerate(written) if token in end_tokens), None)
        is_cut = end is None and len(written) >= self._generation.max_tokens
        kept = [token for token in written[:end] if token not in self._special or is_mark(self._special[token])]
        return read_reply(self._processor.tokenizer.decode(kept), is_cut, self._generation.allow_cut)
