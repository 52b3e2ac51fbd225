"""transformers models that answer questions: classifiers such as ViLT, BLIP, and chat models."""

import json
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from vqagen.errors import InputError
from vqagen.evaluation.models import Model
from vqagen.hub import ModelRef, best_device, load_model, load_processor
from vqagen.prompts import MAX_ANSWER_TOKENS, SHORT_ANSWER
from vqagen.shards.views import open_image

_GREEDY = {"do_sample": False, "num_beams": 1, "max_new_tokens": MAX_ANSWER_TOKENS}
Images = list[Image.Image]


def _classify(model: Any, processor: Any, images: Images, texts: list[str]) -> list[str]:
    limit = {"truncation": True, "max_length": model.config.max_position_embeddings}
    inputs = processor(images=images, text=texts, padding=True, return_tensors="pt", **limit)
    torch.manual_seed(0)  # ViLT draws the order of its patches.
    return [model.config.id2label[label] for label in model(**inputs.to(model.device)).logits.argmax(-1).tolist()]


def _blip(model: Any, processor: Any, images: Images, texts: list[str]) -> list[str]:
    """Its decoder attends to padding, so only questions of one length go together."""
    lengths = [len(ids) for ids in processor.tokenizer(texts).input_ids]
    answers: dict[int, str] = {}
    for _, members in groupby(sorted(range(len(texts)), key=lengths.__getitem__), key=lengths.__getitem__):
        chosen = list(members)
        inputs = processor(images=[images[n] for n in chosen], text=[texts[n] for n in chosen], return_tensors="pt")
        outputs = model.generate(**inputs.to(model.device, model.dtype), **_GREEDY)
        answers.update(zip(chosen, processor.batch_decode(outputs, skip_special_tokens=True), strict=True))
    return [answers[number] for number in range(len(texts))]


def _generate(model: Any, processor: Any, images: Images, texts: list[str]) -> list[str]:
    processor.tokenizer.padding_side = "left"
    if getattr(processor, "chat_template", None):
        chats = [
            [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": text}]}]
            for image, text in zip(images, texts, strict=True)
        ]
        options = {"add_generation_prompt": True, "tokenize": True, "return_dict": True, "return_tensors": "pt"}
        inputs = processor.apply_chat_template(chats, processor_kwargs={"padding": True}, **options)
    else:
        prompts = [f"Question: {text} Answer:" for text in texts] if model.config.model_type == "blip-2" else texts
        inputs = processor(images=images, text=prompts, padding=True, return_tensors="pt")
    inputs = inputs.to(model.device, model.dtype)
    outputs, prompt = model.generate(**inputs, **_GREEDY), inputs["input_ids"]
    repeats_prompt = torch.equal(outputs[:, : prompt.shape[1]], prompt)
    return processor.batch_decode(outputs[:, prompt.shape[1] * repeats_prompt :], skip_special_tokens=True)


def _as_text(question: str, control_tokens: list[str]) -> str:
    """A question that spells <image> must not become a second image."""
    for token in control_tokens:
        question = question.replace(token, f"{token[0]} {token[1:]}")
    return question


def pretrained_model(ref: ModelRef, instruction: str | None) -> Model:
    model_type, device = json.loads(Path(ref.folder, "config.json").read_bytes()).get("model_type"), best_device()
    run: Callable[[Any, Any, Images, list[str]], list[str]]
    kinds = {"vilt": ("AutoModelForVisualQuestionAnswering", _classify), "blip": ("BlipForQuestionAnswering", _blip)}
    auto_class, run = kinds.get(model_type, ("AutoModelForImageTextToText", _generate))
    model = load_model(auto_class, ref, device, "float32" if device == "cpu" else "auto")
    if model_type in kinds and not any("QuestionAnswering" in name for name in model.config.architectures or ()):
        raise InputError(f"{ref.name} was not trained to answer questions, and would answer at random.")
    processor = load_processor(ref)
    control_tokens = [token.content for token in processor.tokenizer.added_tokens_decoder.values() if token.special]
    if instruction is None:
        # BLIP learnt from bare questions, and takes an instruction for part of the question.
        instruction = "" if run is _blip else SHORT_ANSWER
    ask, suffix = partial(run, model, processor), "" if run is _classify or not instruction else f"\n{instruction}"

    @torch.inference_mode()
    def answer(files: list[bytes], questions: list[str]) -> list[str]:
        texts = [_as_text(question, control_tokens) + suffix for question in questions]
        try:
            return [text.strip() for text in ask(list(map(open_image, files)), texts)]
        except torch.OutOfMemoryError as error:
            raise InputError("The GPU ran out of memory. Run it again with a smaller --batch-size.") from error

    description: dict[str, str | None] = {"name": ref.name, "revision": ref.revision, "kind": "classifier"}
    return Model(answer, description | ({} if run is _classify else {"kind": "generative", "instruction": instruction}))
