"""From image files and questions to what a model embeds."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vqagen.core.codec import open_image
from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import content_digest
from vqagen.training.interface import Embedded

PAD, UNKNOWN, FIRST, LAST, MASK = SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
_MOST_WORDS, _DECODED_BYTES = 30_000, 300_000_000


def word_tokenizer(questions: Iterable[str]) -> Tokenizer:
    normalizer, splitter = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    counts = Counter(
        word for text in questions for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))
    )
    words = sorted(counts, key=lambda word: (-counts[word], word))[:_MOST_WORDS]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate([*SPECIAL_TOKENS, *words])}, UNKNOWN))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor = processors.BertProcessing(
        *((token, SPECIAL_TOKENS.index(token)) for token in (LAST, FIRST))
    )
    return tokenizer


class RegionFile:
    """Safetensors with `KEY.features` and `KEY.boxes`, where KEY is the SHA-256 of an image file.

    Keying by content means that a shifted image can never be given its clean photo's regions.
    """

    def __init__(self, path: str) -> None:
        try:
            self._file: Any = safe_open(path, "pt")
        except (OSError, SafetensorError) as error:
            raise InputError(f"Cannot read the region features {path}: {first_line(error)}.") from error
        self._path, self._keys = path, frozenset(self._file.keys())
        if not (example := next((key for key in self._keys if key.endswith(".features")), None)):
            raise InputError(f"{path} has no tensor called KEY.features.")
        self.width = self._file.get_slice(example).get_shape()[-1]

    def __call__(self, files: list[bytes]) -> Embedded:
        keys = [content_digest(file) for file in files]
        if lacking := [name for key in keys for name in (f"{key}.features", f"{key}.boxes") if name not in self._keys]:
            raise InputError(f"{self._path} lacks {lacking[0]}. Every image needs its regions, shifted ones too.")
        features, boxes = (
            [self._file.get_tensor(f"{key}.{kind}").float() for key in keys] for kind in ("features", "boxes")
        )
        if max(float(each.max()) for each in boxes) > 1.01:
            raise InputError(f"The boxes in {self._path} must be fractions of the image, not pixels.")
        mask = pad_sequence([torch.ones(len(each), dtype=torch.bool) for each in features], True)
        return Embedded(pad_sequence(features, True), mask, pad_sequence(boxes, True))


class Inputs:
    def __init__(self, tokenizer: Tokenizer, max_tokens: int, image_size: int, features: str | None) -> None:
        self.tokenizer, self.max_tokens, self._size = tokenizer, max_tokens, image_size
        self.has_word_list = isinstance(tokenizer.model, models.WordLevel)
        self._regions = RegionFile(features) if features else None
        tokenizer.enable_truncation(max_tokens)
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(PAD))
        tokenizer.encode_special_tokens = True
        self._decoded: dict[bytes, np.ndarray] = {}

    def _decode(self, file: bytes) -> np.ndarray:
        return np.asarray(open_image(file).resize((self._size, self._size), Image.Resampling.BICUBIC))

    def images(self, files: list[bytes]) -> Tensor | Embedded:
        """On the CPU, for `images_on`. Several threads may ask at once."""
        if self._regions:
            return self._regions(files)
        if len(self._decoded) * 3 * self._size**2 > _DECODED_BYTES:
            self._decoded = {}
        decoded = self._decoded
        keys = [hashlib.sha256(file).digest() for file in files]
        if new := {key: file for key, file in zip(keys, files, strict=True) if key not in decoded}:
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                decoded.update(zip(new, pool.map(self._decode, new.values()), strict=True))
        return torch.from_numpy(np.stack([decoded[key] for key in keys]))

    def count_cut(self, texts: list[str]) -> int:
        return sum(bool(each.overflowing) for each in self.tokenizer.encode_batch(texts))

    def questions(self, texts: list[str]) -> tuple[Tensor, Tensor]:
        """Tokens, and their mask."""
        encoded = self.tokenizer.encode_batch(texts)
        tokens = torch.tensor([each.ids for each in encoded])
        return tokens, torch.tensor([each.attention_mask for each in encoded]).bool()


def images_on(device: torch.device, images: Tensor | Embedded) -> Any:
    """What a model embeds. Pixels travel as bytes, which is a quarter of their size as floats."""
    if isinstance(images, Embedded):
        return Embedded(*(part.to(device) for part in images))  # type: ignore[union-attr]
    return images.to(device).permute(0, 3, 1, 2) / 127.5 - 1
