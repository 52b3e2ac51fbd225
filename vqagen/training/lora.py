"""What generative models share in training: a LoRA adapter, and a loss on the tokens of the answer."""

import tempfile
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

import peft
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from vqagen.core.errors import InputError
from vqagen.core.paths import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from vqagen.core.storage import Folder
from vqagen.models.answering.prompts import as_text, special_tokens
from vqagen.models.hub import ModelRef
from vqagen.training.checkpoint import Tensors
from vqagen.training.data import Example, TrainingSet
from vqagen.training.settings import TrainSettings
from vqagen.training.student import Student

NO_TOKEN = -100
_BLANK = "_"


class HasTargets(Protocol):
    @property
    def targets(self) -> Tensor:
        """(batch, tokens): each answer with the token that ends it, padded with NO_TOKEN."""


Batch = TypeVar("Batch", bound=HasTargets)


def padded(rows: list[list[int]], padding: int) -> Tensor:
    return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=padding)


class LoRAStudent(Student[Batch]):
    """Only the language model learns, so no gradient goes back through the image encoder."""

    rows_checked = 32

    def __init__(self, model: Any, processor: Any, base: ModelRef, rows: TrainingSet, settings: TrainSettings) -> None:
        self.network = self.model = model
        self.processor, self.base = processor, base
        self.answer_count = rows.answer_count
        self._special = list(special_tokens(processor.tokenizer).values())
        self._tokenizer_lock = threading.Lock()
        self.mask_token = self._token(settings.mask_token or processor.tokenizer.mask_token or _BLANK)
        self._adapted = self._with_adapter(settings)
        if settings.gradient_checkpointing:
            if not model.supports_gradient_checkpointing:
                raise InputError(f"{base.name} has no gradient_checkpointing.")
            model.activation_checkpointing_enable()
            # That also makes embeddings ask for gradients, which only the older way of checkpointing needs.
            model.disable_input_require_grads()

    @abstractmethod
    def language_parts(self) -> list[nn.Module]:
        """Each of their linear layers gets an adapter."""

    @abstractmethod
    def batch_of(self, examples: list[Example]) -> Batch: ...

    def _token(self, text: str) -> int:
        tokens = self.processor.tokenizer(text, add_special_tokens=False).input_ids
        if len(tokens) != 1:
            raise InputError(f"{text!r} is not one token of {self.base.name}. Name one with --set mask_token=TOKEN.")
        return tokens[0]

    def _with_adapter(self, settings: TrainSettings) -> Any:
        inside = {module for part in self.language_parts() for module in part.modules()}
        names = [name for name, each in self.model.named_modules() if each in inside and isinstance(each, nn.Linear)]
        config = peft.LoraConfig(r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules=names)
        adapted = peft.get_peft_model(self.model, config)
        # peft records the folder that was read, which for a download is this machine's cache.
        config.base_model_name_or_path = str(Path(self.base.name).absolute()) if self.base.is_folder else self.base.name
        config.revision = None if self.base.is_folder else self.base.revision
        return adapted

    def as_text(self, text: str) -> str:
        return as_text(text, self._special)

    def prepare(self, examples: list[Example]) -> Batch:
        with self._tokenizer_lock:
            return self.batch_of(examples)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """For the image encoder, which must behave as it will in `predict`."""
        was_training = self.model.training
        self.model.eval()
        with torch.no_grad():
            yield
        self.model.train(was_training)

    def loss(self, batch: Batch, logits: Tensor) -> Tensor:
        """Summed over an answer's tokens, so that a row counts the same however rows are split into batches."""
        wanted = batch.targets[batch.targets != NO_TOKEN]
        return functional.cross_entropy(logits, wanted, reduction="sum") / len(batch.targets)

    def credit(self, batch: Batch, logits: Tensor) -> Tensor:
        """Greedy decoding writes an answer exactly if each of its tokens is the likeliest after those before it."""
        likeliest = batch.targets.masked_scatter(batch.targets != NO_TOKEN, logits.argmax(1))
        return (likeliest == batch.targets).all(1).float()

    def description(self) -> dict[str, Any]:
        return {"base": {"name": self.base.name, "revision": self.base.revision}}

    def weights(self) -> Tensors:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def restore(self, weights: Tensors) -> None:
        if weights.keys() != self.weights().keys():
            raise InputError(f"The checkpoint does not fit the layers of {self.base.name}. Add --overwrite.")
        self.model.load_state_dict(weights, strict=False)

    def publish(self, out: Path) -> None:
        """The config goes last, since it is what makes the folder an adapter."""
        with tempfile.TemporaryDirectory() as scratch:
            self._adapted.save_pretrained(scratch, save_embedding_layers=False)
            for name in (ADAPTER_WEIGHTS, ADAPTER_CONFIG):
                if not (out / name).exists():
                    Folder(out).write(name, Path(scratch, name).read_bytes())
