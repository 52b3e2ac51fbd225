"""Training a model that chooses among the commonest answers."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from vqagen.core.errors import InputError
from vqagen.training.checkpoint import Tensors
from vqagen.training.data import Example, soft_targets
from vqagen.training.inputs import MASK, SPECIAL_TOKENS, UNKNOWN, images_on
from vqagen.training.interface import Embedded
from vqagen.training.learner import Learner
from vqagen.training.masking import draw_insertion
from vqagen.training.settings import TrainSettings
from vqagen.training.student import Student

_TEXTS_LOOKED_AT = 2000

log = logging.getLogger("vqagen")


class Batch(NamedTuple):
    images: Any
    tokens: Tensor
    mask: Tensor
    targets: Tensor


class Classifier(Student[Batch]):
    rows_checked = 2000

    def __init__(self, learner: Learner, settings: TrainSettings) -> None:
        self._learner, self._inputs = learner, learner.inputs
        self.network = learner.network
        self.answer_count = len(learner.answers)
        self._places = {answer: place for place, answer in enumerate(learner.answers)}
        # What MANGO inserts should be what a longer question brings. To a list of words, that is an unknown word.
        name = settings.mask_token or (UNKNOWN if self._inputs.has_word_list else MASK)
        token = learner.tokenizer.token_to_id(name)
        if token is None:
            raise InputError(f"mask_token is {name!r}, which is not one of the model's tokens.")
        self.mask_token = token
        if settings.gradient_checkpointing:
            body: Any = self.network.body
            body.activation_checkpointing_enable()

    def warn_of_cut_texts(self, texts: list[str]) -> None:
        """Options come last, so they are the first to go."""
        sample = texts[:: max(1, len(texts) // _TEXTS_LOOKED_AT)]
        if cut := self._inputs.count_cut(sample):
            log.warning(
                "%.0f%% of the questions, with their context and options, are past the model's %d tokens, and it will "
                "not see their ends. Raise --set max_tokens, if the model allows.",
                max(1, 100 * cut / len(sample)),
                self._inputs.max_tokens,
            )

    def prepare(self, examples: list[Example]) -> Batch:
        images = self._inputs.images([example.image for example in examples])
        tokens, mask = self._inputs.questions([example.question for example in examples])
        return Batch(images, tokens, mask, soft_targets(examples, self._places))

    def on_device(self, batch: Batch, device: torch.device) -> Batch:
        images = images_on(device, batch.images)
        return Batch(images, batch.tokens.to(device), batch.mask.to(device), batch.targets.to(device))

    def with_unseen_words(self, batch: Batch, share: float) -> Batch:
        """The list holds every training word, so without this the model would first meet [UNK] in a test."""
        if not share or not self._inputs.has_word_list:
            return batch
        is_word = batch.tokens >= len(SPECIAL_TOKENS)
        dropped = is_word & (torch.rand(is_word.shape, device=is_word.device) < share)
        return batch._replace(tokens=batch.tokens.masked_fill(dropped, SPECIAL_TOKENS.index(UNKNOWN)))

    def with_masks(self, batch: Batch, share: float) -> Batch:
        insertion = draw_insertion(batch.mask, batch.mask, share, self._inputs.max_tokens)
        return batch._replace(tokens=insertion.widened(batch.tokens, self.mask_token), mask=insertion.new_mask)

    def embed_image(self, batch: Batch) -> Embedded:
        return Embedded(*self._learner.network.embed_image(batch.images))

    def embed_text(self, batch: Batch) -> Embedded:
        return Embedded(*self._learner.network.embed_text(batch.tokens, batch.mask))

    def logits(self, batch: Batch, image: Embedded, text: Embedded) -> Tensor:
        return self._learner.network.answer(image, text)

    def loss(self, batch: Batch, logits: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(logits, batch.targets, reduction="sum") / len(logits)

    def credit(self, batch: Batch, logits: Tensor) -> Tensor:
        return batch.targets.gather(1, logits.argmax(1, keepdim=True))[:, 0]

    def description(self) -> dict[str, Any]:
        return self._learner.description()

    def weights(self) -> Tensors:
        return self.network.state_dict()

    def restore(self, weights: Tensors) -> None:
        self.network.load_state_dict(weights)

    def publish(self, out: Path) -> None:
        """Only vqagen can run it, and reads the checkpoint."""
