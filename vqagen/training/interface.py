"""What every method needs of a model. A user's own needs these three methods, and need not inherit them."""

from typing import Any, NamedTuple

from torch import Tensor, nn


class Embedded(NamedTuple):
    values: Tensor
    """(batch, items, width): a vector for each region or token. Noise is added here."""
    mask: Tensor
    """(batch, items): false for padding."""
    boxes: Tensor | None = None
    """Where each region is, if the model needs telling."""

    def of_rows(self, rows: list[int]) -> "Embedded":
        return Embedded(self.values[rows], self.mask[rows], None if self.boxes is None else self.boxes[rows])


class VQAModel(nn.Module):
    def embed_image(self, images: Any) -> Embedded:
        """`images` is (batch, 3, size, size), from -1 to 1."""
        raise NotImplementedError

    def embed_text(self, tokens: Tensor, mask: Tensor) -> Embedded:
        raise NotImplementedError

    def answer(self, image: Embedded, text: Embedded) -> Tensor:
        """(batch, answers) logits."""
        raise NotImplementedError
