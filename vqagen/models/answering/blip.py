"""BLIP for VQA. Nearly all its work is on the image, so that is done once for all of an image's questions."""

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vqagen.core.codec import open_image
from vqagen.core.metrics.replies import Answer
from vqagen.models.answering.interface import Generation
from vqagen.models.answering.local import DistinctImages, distinct_images
from vqagen.models.answering.transformers_base import Generative


class _Prepared(NamedTuple):
    images: DistinctImages
    pixels: Tensor
    """Of each distinct image."""
    tokens: Tensor
    mask: Tensor


class _OncePerImage(nn.Module):
    """A projection of image features, to the keys or values that a question attends to."""

    def __init__(self, projection: nn.Module) -> None:
        super().__init__()
        self.projection = projection
        self.image_of_row: list[int] = []

    def forward(self, features: Tensor) -> Tensor:
        firsts = [self.image_of_row.index(image) for image in sorted(set(self.image_of_row))]
        return self.projection(features[firsts])[self.image_of_row]


class Blip(Generative):
    auto_class = "BlipForQuestionAnswering"

    def __init__(self, model: Any, processor: Any, generation: Generation, device: str) -> None:
        # It never reasons, so whatever it has written is answer.
        super().__init__(model, processor, generation._replace(allow_cut=True), device)
        # It learnt from bare questions, and takes an instruction for part of the question.
        self.instruction = generation.instruction or ""
        self._projections = []
        for layer in model.text_encoder.encoder.layer:
            attention = layer.crossattention.self
            attention.key, attention.value = _OncePerImage(attention.key), _OncePerImage(attention.value)
            self._projections += [attention.key, attention.value]

    def prepare(self, files: list[bytes], questions: list[str]) -> _Prepared:
        images = distinct_images(files)
        pixels = self._processor.image_processor(list(map(open_image, images.files)), return_tensors="pt").pixel_values
        prompts = list(map(self._as_text, questions))
        texts = self._processor.tokenizer(prompts, padding=True, padding_side="right", return_tensors="pt")
        return _Prepared(images, pixels, texts.input_ids, texts.attention_mask)

    def run(self, prepared: _Prepared) -> list[Answer]:
        """The steps of the model's own `generate`, which would encode every row's image."""
        model, images = self._model, prepared.images
        tokens, mask = prepared.tokens.to(self.device), prepared.mask.to(self.device)
        features = torch.stack(self._last_image.encodings(images.files, lambda new: self._encode(prepared.pixels[new])))
        for projection in self._projections:
            projection.image_of_row = images.of_row
        questions = model.text_encoder(
            input_ids=tokens, attention_mask=mask, encoder_hidden_states=features[images.of_row]
        )
        # The decoder attends to padding, whatever its mask, so only questions of one length go together.
        rows_by_length = defaultdict(list)
        for row, length in enumerate(prepared.mask.sum(dim=1).tolist()):
            rows_by_length[length].append(row)
        answers: dict[int, Answer] = {}
        for length, rows in rows_by_length.items():
            answers.update(zip(rows, self._write(questions.last_hidden_state[rows, :length]), strict=True))
        return [answers[row] for row in range(len(tokens))]

    def _write(self, questions: Tensor) -> list[Answer]:
        config = self._model.config.text_config
        outputs = self._model.text_decoder.generate(
            input_ids=torch.full((len(questions), 1), self._model.decoder_start_token_id, device=self.device),
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            encoder_hidden_states=questions,
            **self._greedy,
        )
        return [self._read(written, [config.sep_token_id]) for written in outputs[:, 1:].tolist()]

    def _encode(self, pixels: Tensor) -> Tensor:
        # A CPU is quicker on one image at a time, which stays in its cache.
        parts = pixels.to(self.device, self._model.dtype).split(1 if self.device == "cpu" else len(pixels))
        return torch.cat([self._model.vision_model(pixel_values=part).last_hidden_state for part in parts])
