"""transformers models that answer questions: classifiers such as ViLT, BLIP, and chat models."""

import json
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError
from vqagen.models.answering.interface import Generation, Model, row_by_row_on_error
from vqagen.models.devices import best_device
from vqagen.models.hub import ModelRef, load_model, load_processor
from vqagen.models.prompts import SHORT_ANSWER
from vqagen.models.replies import Answer, is_mark, read_reply

MAX_PIXELS = 1_605_632
"""For models whose tokens grow with the photo, such as Qwen2.5-VL. It is lmms-eval's figure."""
Images = list[Image.Image]


class _Classifier:
    auto_class = "AutoModelForVisualQuestionAnswering"

    def __init__(self, model: Any, processor: Any, generation: Generation) -> None:
        self._model, self._processor = model, processor
        self.description: dict[str, Any] = {"kind": "classifier"}

    def __call__(self, images: Images, questions: list[str]) -> list[Answer]:
        config = self._model.config
        limit = {"truncation": True, "max_length": config.max_position_embeddings}
        inputs = self._processor(images=images, text=questions, padding=True, return_tensors="pt", **limit)
        torch.manual_seed(0)  # ViLT draws the order of its patches.
        labels = self._model(**inputs.to(self._model.device)).logits.argmax(-1).tolist()
        return [Answer(config.id2label[label].strip()) for label in labels]


class _Writer:
    auto_class, usual_instruction = "AutoModelForImageTextToText", SHORT_ANSWER

    def __init__(self, model: Any, processor: Any, generation: Generation) -> None:
        self._model, self._processor, self._generation = model, processor, generation
        instruction = self.usual_instruction if generation.instruction is None else generation.instruction
        self._suffix = f"\n{instruction}" if instruction else ""
        self._special = _special_tokens(processor.tokenizer)
        self._template_options = {}
        if generation.thinking is not None and "enable_thinking" in str(getattr(processor, "chat_template", "")):
            self._template_options = {"enable_thinking": generation.thinking}
        self.description: dict[str, Any] = {
            "kind": "generative",
            "instruction": instruction,
            "max_tokens": generation.max_tokens,
            "allow_cut": generation.allow_cut,
            "thinking": self._template_options.get("enable_thinking"),
            "max_pixels": _cap_pixels(processor),
        }

    def __call__(self, images: Images, questions: list[str]) -> list[Answer]:
        inputs = self._inputs(images, [question + self._suffix for question in questions])
        outputs, prompt = self._generate(inputs), inputs["input_ids"].cpu()
        repeats_prompt = torch.equal(outputs[:, : prompt.shape[1]], prompt)
        # An encoder-decoder model writes no prompt, only the token that starts its decoder.
        start = prompt.shape[1] if repeats_prompt else int(self._model.config.is_encoder_decoder)
        ends = self._model.generation_config.eos_token_id
        return [self._read(row, ends if isinstance(ends, list) else [ends]) for row in outputs[:, start:].tolist()]

    def _inputs(self, images: Images, texts: list[str]) -> Any:
        processor = self._processor
        processor.tokenizer.padding_side = "left"
        if not getattr(processor, "chat_template", None):
            is_blip_2 = self._model.config.model_type == "blip-2"
            prompts = [f"Question: {text} Answer:" for text in texts] if is_blip_2 else texts
            return processor(images=images, text=prompts, padding=True, return_tensors="pt")
        chats = [
            [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": text}]}]
            for image, text in zip(images, texts, strict=True)
        ]
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        return processor.apply_chat_template(
            chats, processor_kwargs={"padding": True}, **options, **self._template_options
        )

    def _generate(self, inputs: Any) -> torch.Tensor:
        greedy = {"do_sample": False, "num_beams": 1, "max_new_tokens": self._generation.max_tokens}
        return self._model.generate(**inputs.to(self._model.device, self._model.dtype), **greedy).cpu()

    def _read(self, written: list[int], end_tokens: list[int]) -> Answer:
        end = next((at for at, token in enumerate(written) if token in end_tokens), None)
        is_cut = end is None and len(written) >= self._generation.max_tokens
        kept = [token for token in written[:end] if token not in self._special or is_mark(self._special[token])]
        return read_reply(self._processor.tokenizer.decode(kept), is_cut, self._generation.allow_cut)


class _Blip(_Writer):
    # BLIP learnt from bare questions, and takes an instruction for part of the question.
    auto_class, usual_instruction = "BlipForQuestionAnswering", ""

    def __init__(self, model: Any, processor: Any, generation: Generation) -> None:
        # It never reasons, so whatever it has written is answer.
        super().__init__(model, processor, generation._replace(allow_cut=True))

    def __call__(self, images: Images, questions: list[str]) -> list[Answer]:
        """Its decoder attends to padding, so only questions of one length go together."""
        texts = [question + self._suffix for question in questions]
        lengths = [len(ids) for ids in self._processor.tokenizer(texts).input_ids]
        end_tokens = [self._model.config.text_config.sep_token_id]
        answers: dict[int, Answer] = {}
        for _, members in groupby(sorted(range(len(texts)), key=lengths.__getitem__), key=lengths.__getitem__):
            chosen = list(members)
            pairs = {"images": [images[n] for n in chosen], "text": [texts[n] for n in chosen]}
            outputs = self._generate(self._processor(**pairs, return_tensors="pt"))
            for number, (_, *written) in zip(chosen, outputs.tolist(), strict=True):
                answers[number] = self._read(written, end_tokens)
        return [answers[number] for number in range(len(texts))]


def _special_tokens(tokenizer: Any) -> dict[int, str]:
    return {number: token.content for number, token in tokenizer.added_tokens_decoder.items() if token.special}


def _cap_pixels(processor: Any) -> int | None:
    """Only processors that merge patches, as Qwen's does, give their size as an area."""
    images = getattr(processor, "image_processor", None)
    if images is None or not getattr(images, "merge_size", None) or not images.size.get("longest_edge"):
        return None
    images.size["longest_edge"] = min(images.size["longest_edge"], MAX_PIXELS)
    return images.size["longest_edge"]


def _as_text(question: str, control_tokens: list[str]) -> str:
    """A question that spells <image> must not become a second image."""
    for token in control_tokens:
        question = question.replace(token, f"{token[0]} {token[1:]}")
    return question


def pretrained_model(ref: ModelRef, generation: Generation) -> Model:
    model_type, device = json.loads(Path(ref.folder, "config.json").read_bytes()).get("model_type"), best_device()
    kinds: dict[str, type[_Classifier | _Writer]] = {"vilt": _Classifier, "blip": _Blip}
    kind = kinds.get(model_type, _Writer)
    model = load_model(kind.auto_class, ref, device, "float32" if device == "cpu" else "auto")
    if model_type in kinds and not any("QuestionAnswering" in name for name in model.config.architectures or ()):
        raise InputError(f"{ref.name} was not trained to answer questions, and would answer at random.")
    processor = load_processor(ref)
    ask, control_tokens = kind(model, processor, generation), list(_special_tokens(processor.tokenizer).values())

    @torch.inference_mode()
    def answer(files: list[bytes], questions: list[str]) -> list[Answer]:
        try:
            return ask(list(map(open_image, files)), [_as_text(question, control_tokens) for question in questions])
        except torch.OutOfMemoryError as error:
            if len(files) == 1:
                return [Answer.failed("the GPU ran out of memory on this row alone")]
            raise InputError("The GPU ran out of memory. Run it again with a smaller --batch-size.") from error

    description = {"name": ref.name, "revision": ref.revision, "precision": str(model.dtype).removeprefix("torch.")}
    return Model(row_by_row_on_error(answer), description | ask.description)
