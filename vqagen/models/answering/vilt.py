"""ViLT, which reads image and question together from its first layer, and picks one of a list of answers."""

from typing import Any

import torch

from vqagen.core.codec import open_image
from vqagen.core.metrics.replies import Answer
from vqagen.models.answering.interface import Generation
from vqagen.models.answering.transformers_base import Pretrained


class ViltClassifier(Pretrained):
    auto_class = "AutoModelForVisualQuestionAnswering"

    def __init__(self, model: Any, processor: Any, generation: Generation, device: str) -> None:
        super().__init__(model, processor, generation, device)
        self.description = {"kind": "classifier"}

    def prepare(self, files: list[bytes], questions: list[str]) -> Any:
        images, texts = list(map(open_image, files)), list(map(self._as_text, questions))
        limit = {"truncation": True, "max_length": self._model.config.max_position_embeddings}
        return self._processor(images=images, text=texts, padding=True, return_tensors="pt", **limit)

    def run(self, prepared: Any) -> list[Answer]:
        torch.manual_seed(0)  # ViLT draws the order of its patches.
        labels = self._model(**prepared.to(self.device)).logits.argmax(-1).tolist()
        return [Answer(self._model.config.id2label[label].strip()) for label in labels]
