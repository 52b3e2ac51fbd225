"""MANGO's random masking of questions: tokens are put in between a question's own."""

from typing import NamedTuple

import torch
from torch import Tensor


class Insertion(NamedTuple):
    """Where a batch's tokens go, once others are put between them. Padding is at the end."""

    old_mask: Tensor
    new_mask: Tensor
    moved: Tensor
    """By how many places each token moves."""

    def widened(self, values: Tensor, inserted: int, padding: int = 0) -> Tensor:
        """`values` has an entry for each of the old tokens."""
        result = torch.where(self.new_mask, inserted, padding).to(values.dtype)
        rows, columns = self.old_mask.nonzero().T
        result[rows, columns + self.moved[self.old_mask]] = values[self.old_mask]
        return result


def draw_insertion(mask: Tensor, in_question: Tensor, share: float, max_tokens: int) -> Insertion:
    """Each gap between two tokens of a question is filled with chance `share`, while the row has room."""
    follows_gap = in_question & (in_question.cumsum(1) > 1)
    filled = (torch.rand(mask.shape, device=mask.device) < share) & follows_gap
    lengths = mask.sum(1, keepdim=True)
    moved = filled.cumsum(1).minimum((max_tokens - lengths).clamp_min(0))
    new_lengths = lengths + moved[:, -1:]
    new_mask = torch.arange(int(new_lengths.max()), device=mask.device) < new_lengths
    return Insertion(mask, new_mask, moved)
