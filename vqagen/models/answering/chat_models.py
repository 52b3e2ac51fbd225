"""transformers' image-text-to-text models, most of which are chat models."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, NamedTuple

import torch
from PIL import Image

from vqagen.core.codec import open_image
from vqagen.core.metrics.replies import Answer
from vqagen.models.answering.interface import Generation
from vqagen.models.answering.local import DistinctImages, distinct_images
from vqagen.models.answering.prompts import asking, cap_pixels, chat_inputs, encode_images, end_tokens, template_options
from vqagen.models.answering.transformers_base import Generative

# Their language model takes nothing from an image but `pooler_output`, which does not depend on the question.
_ENCODE_IMAGES_APART = ("idefics3", "llava", "qwen2_5_vl")


class _Prepared(NamedTuple):
    inputs: Any
    images: DistinctImages
    inputs_by_image: list[Any]
    """Empty unless the model's images can be encoded apart."""


class ChatModel(Generative):
    auto_class = "AutoModelForImageTextToText"

    def __init__(self, model: Any, processor: Any, generation: Generation, device: str) -> None:
        super().__init__(model, processor, generation, device)
        processor.tokenizer.padding_side = "left"
        self._template_options = template_options(processor, generation.thinking)
        self.description["thinking"] = self._template_options.get("enable_thinking")
        self.description["max_pixels"] = cap_pixels(processor)

    def prepare(self, files: list[bytes], questions: list[str]) -> _Prepared:
        images = distinct_images(files)
        opened = list(map(open_image, images.files))
        inputs = self._inputs([opened[at] for at in images.of_row], list(map(self._as_text, questions)))
        if self._model.config.model_type not in _ENCODE_IMAGES_APART:
            return _Prepared(inputs, images, [])
        # A processor wants a text too. Only what it makes of the image is used.
        return _Prepared(inputs, images, [self._inputs([image], ["?"]) for image in opened])

    def run(self, prepared: _Prepared) -> list[Answer]:
        prompt = prepared.inputs["input_ids"]
        with self._each_image_encoded_once(prepared):
            outputs = self._model.generate(**prepared.inputs.to(self.device, self._model.dtype), **self._greedy).cpu()
        repeats_prompt = torch.equal(outputs[:, : prompt.shape[1]], prompt)
        # An encoder-decoder model writes no prompt, only the token that starts its decoder.
        start = prompt.shape[1] if repeats_prompt else int(self._model.config.is_encoder_decoder)
        return [self._read(row, end_tokens(self._model)) for row in outputs[:, start:].tolist()]

    def _inputs(self, images: list[Image.Image], texts: list[str]) -> Any:
        processor = self._processor
        if not getattr(processor, "chat_template", None):
            is_blip_2 = self._model.config.model_type == "blip-2"
            prompts = [f"Question: {text} Answer:" for text in texts] if is_blip_2 else texts
            return processor(images=images, text=prompts, padding=True, return_tensors="pt")
        chats = [asking(image, text) for image, text in zip(images, texts, strict=True)]
        return chat_inputs(processor, chats, self._template_options)

    @contextmanager
    def _each_image_encoded_once(self, prepared: _Prepared) -> Iterator[None]:
        """Stands in for the model's encoder, so that `generate` does all else as usual."""
        if not prepared.inputs_by_image:
            yield
            return
        body = self._model.base_model
        encoder = body.get_image_features

        def encode(at: int) -> Any:
            return encode_images(encoder, prepared.inputs_by_image[at].to(self.device, self._model.dtype))

        encoded = self._last_image.encodings(prepared.images.files, lambda new: map(encode, new))
        features = [part for at in prepared.images.of_row for part in encoded[at].pooler_output]
        # `generate` reads the encoder's signature to learn which inputs are an image's, so the stand-in keeps it.
        body.get_image_features = wraps(encoder)(lambda *_, **__: type(encoded[0])(pooler_output=features))
        try:
            yield
        finally:
            del body.get_image_features
