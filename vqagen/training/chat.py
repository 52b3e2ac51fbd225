"""Training transformers' image-text-to-text chat models, which put an image's features among the tokens of a text."""

import inspect
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError
from vqagen.core.metrics.posing import usual_instruction
from vqagen.models.answering.prompts import asking, cap_pixels, chat_inputs, encode_images, end_tokens, template_options
from vqagen.models.hub import ModelRef
from vqagen.training.chat_lessons import Lesson, lesson_of, place_of
from vqagen.training.data import Example, TrainingSet
from vqagen.training.interface import Embedded
from vqagen.training.lora import NO_TOKEN, LoRAStudent, padded
from vqagen.training.masking import draw_insertion
from vqagen.training.settings import TrainSettings


class Batch(NamedTuple):
    """The first four, and each of `token_types`, have an entry for each token of the prompt and the reply."""

    tokens: Tensor
    mask: Tensor
    in_question: Tensor
    in_reply: Tensor
    targets: Tensor
    token_types: dict[str, Tensor]
    """Some processors mark the image's tokens. Text is 0."""
    image_inputs: dict[str, Any]
    encoded: dict[str, Any]
    """The image encoder's output, which `embed_image` leaves here so that every later pass can use it."""


class ChatStudent(LoRAStudent[Batch]):
    def __init__(self, model: Any, processor: Any, base: ModelRef, rows: TrainingSet, settings: TrainSettings) -> None:
        if not getattr(processor, "chat_template", None):
            raise InputError(f"{base.name} has no chat template, so vqagen cannot tell how it writes an answer.")
        takes_features = "mm_encoder_outputs" in inspect.signature(model.forward).parameters
        if model.config.is_encoder_decoder or not takes_features or not hasattr(model.config, "image_token_id"):
            raise InputError(f"vqagen cannot train {base.name}: it does not take image features in place of tokens.")
        if model.config.model_type == "paligemma":
            raise InputError(f"vqagen cannot train {base.name}: it reads a prompt both ways, so would see the answer.")
        super().__init__(model, processor, base, rows, settings)
        if None in end_tokens(model):
            raise InputError(f"{base.name} has no eos_token_id in its generation_config.json, so no answer would end.")
        if self.mask_token == model.config.image_token_id:
            raise InputError("mask_token is the token that stands for an image. Choose another.")
        cap_pixels(processor)
        self._metric = rows.corpus.scoring.metric
        self._options = template_options(processor, thinking=False)
        self._padding = processor.tokenizer.pad_token_id

    def language_parts(self) -> list[nn.Module]:
        return [self.model.get_decoder()]

    def batch_of(self, examples: list[Example]) -> Batch:
        """Each row has the instruction that `predict` would give it."""
        chats, lessons = [], []
        for example in examples:
            question, reply = self.as_text(example.question), self.as_text(example.letter or example.answer)
            instruction = usual_instruction(self._metric, has_options=example.letter is not None)
            chat = asking(open_image(example.image), f"{question}\n{instruction}")
            lessons.append(lesson_of(self.processor, chat, question, reply, end_tokens(self.model), self._options))
            chats.append(chat)
        return self._with_replies(dict(chat_inputs(self.processor, chats, self._options)), lessons)

    def _with_replies(self, inputs: dict[str, Any], lessons: list[Lesson]) -> Batch:
        # Processors differ in the side that they pad, and some ignore their tokenizer's setting.
        is_real = inputs.pop("attention_mask").bool()

        def unpadded(name: str) -> list[list[int]]:
            return [row[kept].tolist() for row, kept in zip(inputs.pop(name), is_real, strict=True)]

        prompts = unpadded("input_ids")
        rows = list(zip(prompts, lessons, strict=True))
        tokens = padded([prompt + lesson.reply for prompt, lesson in rows], self._padding)
        mask, in_question, in_reply = (torch.zeros_like(tokens, dtype=torch.bool) for _ in range(3))
        for row, (prompt, lesson) in enumerate(rows):
            end = len(prompt) + len(lesson.reply)
            mask[row, :end] = True
            in_question[row, place_of(lesson.question, prompt)] = True
            in_reply[row, len(prompt) : end] = True
        token_types = {}
        for name in [name for name in inputs if name.endswith("token_type_ids")]:
            types = zip(unpadded(name), lessons, strict=True)
            token_types[name] = padded([row + [0] * len(lesson.reply) for row, lesson in types], 0)
        targets = padded([lesson.reply for lesson in lessons], NO_TOKEN)
        return Batch(tokens, mask, in_question, in_reply, targets, token_types, inputs, {})

    def on_device(self, batch: Batch, device: torch.device) -> Batch:
        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: moved(each) for name, each in value.items()}
            if not isinstance(value, Tensor):
                return value
            return value.to(device, self.model.dtype if value.is_floating_point() else None)

        return Batch(*map(moved, batch))

    def with_masks(self, batch: Batch, share: float) -> Batch:
        insertion = draw_insertion(batch.mask, batch.in_question, share, sys.maxsize)
        return batch._replace(
            tokens=insertion.widened(batch.tokens, self.mask_token, self._padding),
            mask=insertion.new_mask,
            in_question=insertion.widened(batch.in_question, True),
            in_reply=insertion.widened(batch.in_reply, False),
            token_types={name: insertion.widened(types, 0) for name, types in batch.token_types.items()},
        )

    def _is_image(self, batch: Batch) -> Tensor:
        return batch.tokens == self.model.config.image_token_id

    def embed_image(self, batch: Batch) -> Embedded:
        with self.frozen():
            batch.encoded["image"] = encode_images(self.model.base_model.get_image_features, batch.image_inputs)
        # It gives a piece for each image, or for each tile of one.
        features = torch.cat([piece.reshape(-1, piece.shape[-1]) for piece in batch.encoded["image"].pooler_output])
        counts = self._is_image(batch).sum(1)
        values = pad_sequence(list(features.split(counts.tolist())), batch_first=True)
        return Embedded(values, torch.arange(values.shape[1], device=counts.device) < counts[:, None])

    def embed_text(self, batch: Batch) -> Embedded:
        """Only the question may be perturbed: not the template, the instruction, or the reply so far."""
        with torch.no_grad():
            return Embedded(self.model.get_input_embeddings()(batch.tokens), batch.in_question)

    def logits(self, batch: Batch, image: Embedded, text: Embedded) -> Tensor:
        """The model's own `forward` does all that is special to it, such as placing an image's tokens in two axes."""

        def swap_embeddings(_: nn.Module, arguments: tuple, options: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
            own = options["inputs_embeds"]
            swapped = torch.where(text.mask[..., None], text.values.to(own.dtype), own)
            swapped = swapped.masked_scatter(self._is_image(batch)[..., None], image.values[image.mask].to(own.dtype))
            return arguments, options | {"inputs_embeds": swapped}

        def keep_those_before_reply_tokens(_: nn.Module, arguments: tuple) -> Tensor:
            # Logits for every token would take more memory than all the rest.
            return arguments[0][:, :-1][batch.in_reply[:, 1:]][None]

        sizes = {name: each for name, each in batch.image_inputs.items() if not name.startswith("pixel_")}
        with (
            self.model.get_decoder().register_forward_pre_hook(swap_embeddings, with_kwargs=True),
            self.model.get_output_embeddings().register_forward_pre_hook(keep_those_before_reply_tokens),
        ):
            return self.model(
                input_ids=batch.tokens,
                attention_mask=batch.mask.long(),
                mm_encoder_outputs=batch.encoded,
                use_cache=False,
                **batch.token_types,
                **sizes,
            ).logits[0]
