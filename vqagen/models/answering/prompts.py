"""What a transformers model is given for a row. Training builds its prompts here too, so that they are the same."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from PIL import Image

MAX_PIXELS = 1_605_632
"""For models whose tokens grow with the photo, such as Qwen2.5-VL. It is lmms-eval's figure."""
Chat = list[dict[str, Any]]


def special_tokens(tokenizer: Any) -> dict[int, str]:
    return {number: token.content for number, token in tokenizer.added_tokens_decoder.items() if token.special}


def as_text(text: str, special: Iterable[str]) -> str:
    """A question that spells <image> must not become a second image."""
    for token in special:
        text = text.replace(token, f"{token[0]} {token[1:]}")
    return text


def cap_pixels(processor: Any) -> int | None:
    """Only processors that merge patches, as Qwen's does, give their size as an area."""
    images = getattr(processor, "image_processor", None)
    if images is None or not getattr(images, "merge_size", None) or not images.size.get("longest_edge"):
        return None
    images.size["longest_edge"] = min(images.size["longest_edge"], MAX_PIXELS)
    return images.size["longest_edge"]


def template_options(processor: Any, thinking: bool | None) -> dict[str, bool]:
    if thinking is not None and "enable_thinking" in str(getattr(processor, "chat_template", "")):
        return {"enable_thinking": thinking}
    return {}


def asking(image: Image.Image, text: str) -> Chat:
    return [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": text}]}]


def chat_inputs(processor: Any, chats: list[Chat], options: dict[str, bool]) -> Any:
    """Up to where the model's reply begins."""
    as_tensors = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
    return processor.apply_chat_template(
        chats, add_generation_prompt=True, processor_kwargs={"padding": True}, **as_tensors, **options
    )


def encode_images(encoder: Callable[..., Any], inputs: Mapping[str, Any]) -> Any:
    """A model's `get_image_features` takes only some of what its processor makes, and which differs by model."""
    taken = {name: inputs[name] for name in inspect.signature(encoder).parameters if name in inputs}
    return encoder(**taken, return_dict=True)


def end_tokens(model: Any) -> list[int]:
    ends = model.generation_config.eos_token_id
    return ends if isinstance(ends, list) else [ends]
