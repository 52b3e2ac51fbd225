"""A model in training, as the methods see it. Classifiers and generative models differ only behind this."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from vqagen.training.checkpoint import Tensors
from vqagen.training.data import Example
from vqagen.training.interface import Embedded

Batch = TypeVar("Batch")


class Student(ABC, Generic[Batch]):
    network: nn.Module
    answer_count: int
    rows_checked: int
    """How many training rows it is asked at the end."""

    @abstractmethod
    def prepare(self, examples: list[Example]) -> Batch:
        """On the CPU, in any thread."""

    @abstractmethod
    def on_device(self, batch: Batch, device: torch.device) -> Batch: ...

    def with_unseen_words(self, batch: Batch, share: float) -> Batch:
        """A pretrained tokenizer can spell any word, so its model has nothing to get used to."""
        return batch

    @abstractmethod
    def with_masks(self, batch: Batch, share: float) -> Batch:
        """With a mask token in this share of the gaps between a question's tokens."""

    @abstractmethod
    def embed_image(self, batch: Batch) -> Embedded: ...

    @abstractmethod
    def embed_text(self, batch: Batch) -> Embedded: ...

    @abstractmethod
    def logits(self, batch: Batch, image: Embedded, text: Embedded) -> Tensor:
        """A line for each choice that the model makes: of a row's answer, or of each token of its answer."""

    @abstractmethod
    def loss(self, batch: Batch, logits: Tensor) -> Tensor:
        """The mean over rows."""

    @abstractmethod
    def credit(self, batch: Batch, logits: Tensor) -> Tensor:
        """What each row's likeliest answer earns, from 0 to 1."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """What the run's folder must record, beside the settings, to make this model again."""

    @abstractmethod
    def weights(self) -> Tensors:
        """For a checkpoint."""

    @abstractmethod
    def restore(self, weights: Tensors) -> None: ...

    @abstractmethod
    def publish(self, out: Path) -> None:
        """Write what other programs need of the finished model, if its checkpoint will not do."""
