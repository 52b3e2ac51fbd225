"""Feature models, and a cache of their outputs by content."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqagen.analysis.feature_cache import FeatureCache, Features
from vqagen.core.codec import open_image
from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import file_digest
from vqagen.core.paths import cache_folder
from vqagen.models.devices import best_device, move_model
from vqagen.models.hub import find_model, load_model, load_processor, load_tokenizer

_BATCH, _MOST_TOKENS = 16, 128


class Extractor(NamedTuple):
    name: str
    revision: str
    run: Callable[[list[bytes]], dict[str, Tensor]]
    """Loads its model on first use, so that a run on cached features never does."""

    def __call__(self, inputs: Sequence[bytes]) -> list[Features]:
        keys = [hashlib.sha256(self.revision.encode() + content).digest() for content in inputs]
        by_key = dict(zip(keys, inputs, strict=True))
        with closing(FeatureCache()) as store:
            known = store.find(by_key)
            # Texts of about one length need little padding.
            wanted = sorted((key for key in by_key if key not in known), key=lambda key: len(by_key[key]))
            for start in range(0, len(wanted), _BATCH):
                batch = wanted[start : start + _BATCH]
                with torch.inference_mode():
                    outputs = self.run([by_key[key] for key in batch])
                arrays = {name: np.ascontiguousarray(tensor.float().cpu()) for name, tensor in outputs.items()}
                found = {key: {name: rows[at] for name, rows in arrays.items()} for at, key in enumerate(batch)}
                store.add(found)
                known |= found
        return [known[key] for key in keys]


def image_extractor(spec: str) -> Extractor:
    """`high` is the last stage's mean; `low` is the mean and deviation of each channel of the first."""
    ref = find_model(spec)

    @cache
    def loaded() -> tuple[Any, Any]:
        model = load_model("AutoModelForImageClassification", ref, best_device())
        return load_processor(ref, "AutoImageProcessor"), model.to(memory_format=torch.channels_last)

    def run(files: list[bytes]) -> dict[str, Tensor]:
        processor, model = loaded()
        pixels = processor(list(map(open_image, files)), return_tensors="pt")["pixel_values"].to(model.device)
        outputs = model(pixels, output_hidden_states=True)
        low, high = (
            s.flatten(2) if s.ndim == 4 else s.mT for s in (outputs.hidden_states[1], outputs.hidden_states[-1])
        )
        return {"high": high.mean(2), "low": torch.cat([low.mean(2), low.std(2)], 1), "logits": outputs.logits}

    return Extractor(ref.name, f"image {ref.revision}", run)


def text_extractor(spec: str) -> Extractor:
    """The mean of the last layer over a question's tokens."""
    ref = find_model(spec)
    loaded = cache(lambda: (load_tokenizer(ref), load_model("AutoModel", ref, best_device())))

    def run(texts: list[bytes]) -> dict[str, Tensor]:
        tokenizer, model = loaded()
        options = {"padding": True, "truncation": True, "max_length": _MOST_TOKENS, "return_tensors": "pt"}
        inputs = tokenizer([text.decode() for text in texts], **options).to(model.device)
        mask = inputs["attention_mask"][..., None]
        return {"semantic": (model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)}

    return Extractor(ref.name, f"text {ref.revision}", run)


def _published_inception() -> Path:
    from torch_fidelity.feature_extractor_inceptionv3 import URL_INCEPTION_V3 as url

    path = cache_folder() / url.rpartition("/")[2]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
        except (OSError, RuntimeError) as error:
            raise InputError(f"Could not download {url} ({first_line(error)}).") from error
    return path


def inception_extractor(setting: str) -> Extractor:
    """The 2015 Inception-v3 that published FID and Inception Scores use: `published`, or a file of its weights."""
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    path = _published_inception() if setting == "published" else Path(setting)
    try:
        # The library unpickles whatever it is given, so it gets a copy that holds only tensors.
        with tempfile.NamedTemporaryFile() as copy:
            torch.save(torch.load(path, "cpu", weights_only=True), copy.name)
            model = FeatureExtractorInceptionV3("inception", ["2048", "logits_unbiased"], copy.name)
            model = move_model(model, "Inception", best_device())
    except Exception as error:
        raise InputError(f"Cannot load Inception's weights from {path} ({first_line(error)}).") from error

    def run(files: list[bytes]) -> dict[str, Tensor]:
        images = (torch.from_numpy(np.array(open_image(file))).permute(2, 0, 1)[None] for file in files)
        pooled, logits = zip(*(model(image.to(best_device())) for image in images), strict=True)
        return {"high": torch.cat(pooled), "logits": torch.cat(logits)}

    return Extractor("Inception-v3", f"inception {file_digest(path)}", run)
