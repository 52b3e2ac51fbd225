"""A batched image family. `dimmed` keeps every label, and `inverted` changes that of a question about colour."""

import os

import numpy as np
import torch

from vqagen.core.records import Label, Shift
from vqagen.shifts.family import ImageFamily, ImageVariant

OPPOSITES = {"blue": "yellow", "yellow": "blue", "black": "white", "white": "black"}


class Recolouring(ImageFamily):
    name = "recolouring"
    uses_device = True
    batch_size = 3

    @classmethod
    def shifts(cls, recipe):
        return [Shift("dimmed", cls.name), Shift("inverted", cls.name)]

    def applies_to(self, question, shift):
        return shift == "dimmed" or question.answer in OPPOSITES

    def load(self, models, device):
        self._device = device
        return {"recolouring": os.environ.get("RECOLOURING_PRECISION", "uint8")}

    def prepare(self, photo):
        return photo.pixels

    def run(self, batch):
        with open(os.environ["RECOLOURING_BATCHES"], "a") as log:
            print(len(batch), file=log)
        pixels = torch.from_numpy(np.stack(batch)).to(self._device)
        return list(zip((pixels * 0.9).byte().cpu().numpy(), (255 - pixels).cpu().numpy(), strict=True))

    def finish(self, photo, result):
        dimmed, inverted = result
        if "dimmed" in photo.shifts:
            yield ImageVariant("dimmed", dimmed)
        for question in photo.questions:
            if "inverted" in photo.shifts and self.applies_to(question, "inverted"):
                answer = OPPOSITES[question.answer]
                yield ImageVariant(
                    "inverted", inverted, question_id=question.question_id, label=Label(answer, [answer])
                )
