"""Training BLIP for VQA. A text encoder reads the question beside the image, and a decoder writes the answer."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError
from vqagen.models.hub import ModelRef
from vqagen.training.data import Example, TrainingSet
from vqagen.training.interface import Embedded
from vqagen.training.lora import NO_TOKEN, LoRAStudent, padded
from vqagen.training.masking import draw_insertion
from vqagen.training.settings import TrainSettings


class Batch(NamedTuple):
    pixels: Tensor
    tokens: Tensor
    mask: Tensor
    targets: Tensor


class BlipStudent(LoRAStudent[Batch]):
    def __init__(self, model: Any, processor: Any, base: ModelRef, rows: TrainingSet, settings: TrainSettings) -> None:
        super().__init__(model, processor, base, rows, settings)
        self._max_tokens = model.config.text_config.max_position_embeddings
        # A text has no more tokens than characters, but for the two at its ends.
        for text in (each for each in rows.questions if len(each) + 2 > self._max_tokens):
            if len(processor.tokenizer(self.as_text(text)).input_ids) > self._max_tokens:
                raise InputError(
                    f"{base.name} reads at most {self._max_tokens} tokens, and {text[:60]!r}... is longer."
                )

    def language_parts(self) -> list[nn.Module]:
        return [self.model.text_encoder, self.model.text_decoder.bert]

    def batch_of(self, examples: list[Example]) -> Batch:
        """As in `predict`, it gets no instruction, so it learns an option's text and not its letter."""
        tokenizer = self.processor.tokenizer
        images = [open_image(example.image) for example in examples]
        pixels = self.processor.image_processor(images, return_tensors="pt").pixel_values
        texts = [self.as_text(example.question) for example in examples]
        questions = tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")
        answers = tokenizer(
            [self.as_text(each.answer) for each in examples], truncation=True, max_length=self._max_tokens
        )
        # The decoder has a first token of its own, in place of [CLS].
        targets = padded([tokens[1:] for tokens in answers.input_ids], NO_TOKEN)
        return Batch(pixels, questions.input_ids, questions.attention_mask.bool(), targets)

    def on_device(self, batch: Batch, device: torch.device) -> Batch:
        return Batch(*(part.to(device) for part in batch))

    def with_masks(self, batch: Batch, share: float) -> Batch:
        insertion = draw_insertion(batch.mask, batch.mask, share, self._max_tokens)
        return batch._replace(tokens=insertion.widened(batch.tokens, self.mask_token), mask=insertion.new_mask)

    def embed_image(self, batch: Batch) -> Embedded:
        with self.frozen():
            features = self.model.vision_model(pixel_values=batch.pixels.to(self.model.dtype)).last_hidden_state
        return Embedded(features, features.new_ones(features.shape[:2], dtype=torch.bool))

    def embed_text(self, batch: Batch) -> Embedded:
        return Embedded(self.model.text_encoder.get_input_embeddings()(batch.tokens), batch.mask)

    def logits(self, batch: Batch, image: Embedded, text: Embedded) -> Tensor:
        model = self.model
        questions = model.text_encoder(
            # BLIP adds the positions in place, and other passes still need these embeddings without them.
            inputs_embeds=text.values.to(model.dtype, copy=True),
            attention_mask=text.mask,
            encoder_hidden_states=image.values.to(model.dtype),
        ).last_hidden_state
        written = batch.targets.roll(1, dims=1).clamp_min(0)
        written[:, 0] = model.decoder_start_token_id
        # The decoder attends to a question's padding, whatever its mask, so only questions of one length go together.
        lengths, groups, logits = text.mask.sum(1), [], []
        for length in lengths.unique().tolist():
            rows = (lengths == length).nonzero()[:, 0]
            read = questions[rows, :length]
            logits.append(model.text_decoder(written[rows], encoder_hidden_states=read, use_cache=False).logits)
            groups.append(rows)
        in_order = torch.cat(logits)[torch.cat(groups).argsort()]
        return in_order[batch.targets != NO_TOKEN]
