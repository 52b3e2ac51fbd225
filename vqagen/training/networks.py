"""The Relation Network (Santoro et al., 2017) and MAC (Hudson and Manning, 2018)."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from vqagen.training.interface import Embedded, VQAModel


class Grid(nn.Module):
    """A vector for each 16 by 16 cell of an image."""

    def __init__(self, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in pairwise([3, width // 4, width // 2, width, width]):
            layers += [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.BatchNorm2d(after), nn.ReLU()]
        self.layers = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images).flatten(2).mT


def grid_regions(cells: Tensor) -> Embedded:
    """The cells of a square grid, each with its box as fractions of the image."""
    side = math.isqrt(cells.shape[1])
    top, left = torch.cartesian_prod(*[torch.arange(side, device=cells.device) / side] * 2).T
    boxes = torch.stack([left, top, left + 1 / side, top + 1 / side], 1).expand(len(cells), -1, -1)
    return Embedded(cells, cells.new_ones(cells.shape[:2], dtype=torch.bool), boxes)


def _with_places(image: Embedded) -> Tensor:
    assert image.boxes is not None
    return torch.cat([image.values, image.boxes[..., :2] + image.boxes[..., 2:] - 1], -1)


class _GridAndWords(VQAModel):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.grid, self.words = Grid(width), nn.Embedding(tokens, width)
        self.reader = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)

    def embed_image(self, images: Tensor) -> Embedded:
        return grid_regions(self.grid(images))

    def embed_text(self, tokens: Tensor, mask: Tensor) -> Embedded:
        return Embedded(self.words(tokens), mask)

    def read(self, text: Embedded) -> tuple[Tensor, Tensor]:
        """Each word in its context, and the whole question."""
        packed = pack_padded_sequence(text.values, text.mask.sum(1).cpu(), batch_first=True, enforce_sorted=False)
        words, (ends, _) = self.reader(packed)
        return pad_packed_sequence(words, True, total_length=text.mask.shape[1])[0], torch.cat(tuple(ends), -1)


class RelationNetwork(_GridAndWords):
    """f(sum over pairs of objects of g(one, other, question))."""

    def __init__(self, tokens: int, answers: int, width: int, layers: int) -> None:
        super().__init__(tokens, width)
        # g's first layer, split by input, so that it is computed once an object and not once a pair.
        self.one, self.other, self.question = (
            nn.Linear(width + 2, width),
            nn.Linear(width + 2, width),
            nn.Linear(width, width),
        )
        hidden = [module for _ in range(layers - 1) for module in (nn.Linear(width, width), nn.ReLU())]
        self.g = nn.Sequential(nn.ReLU(), *hidden)
        self.f = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, answers)
        )

    def answer(self, image: Embedded, text: Embedded) -> Tensor:
        objects, question = _with_places(image), self.question(self.read(text)[1])
        pairs = (self.one(objects) + question[:, None])[:, :, None] + self.other(objects)[:, None]
        return self.f(self.g(pairs).sum((1, 2)))


class MAC(_GridAndWords):
    """Each cell attends to the question (control), then to the image (read), and remembers what it saw (write)."""

    def __init__(self, tokens: int, answers: int, width: int, cells: int) -> None:
        super().__init__(tokens, width)
        self.knowledge = nn.Linear(width + 2, width)
        self.first_memory = nn.Parameter(torch.zeros(width))
        self.step_questions = nn.ModuleList(nn.Linear(width, width) for _ in range(cells))
        self.control, self.word_attention = nn.Linear(2 * width, width), nn.Linear(width, 1)
        self.memory_key, self.knowledge_key = nn.Linear(width, width), nn.Linear(width, width)
        self.interaction = nn.Sequential(nn.Linear(2 * width, width), nn.ELU())
        self.region_attention, self.write = nn.Linear(width, 1), nn.Linear(2 * width, width)
        self.output = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.ELU(), nn.Linear(2 * width, answers))

    def answer(self, image: Embedded, text: Embedded) -> Tensor:
        (words, question), knowledge = self.read(text), self.knowledge(_with_places(image))
        control, memory, keys = question, self.first_memory.expand_as(question), self.knowledge_key(knowledge)
        for step_question in self.step_questions:
            query = self.control(torch.cat([control, step_question(question)], -1))
            attention = self.word_attention(query[:, None] * words).masked_fill(~text.mask[..., None], -math.inf)
            control = (attention.softmax(1) * words).sum(1)
            related = self.interaction(torch.cat([self.memory_key(memory)[:, None] * keys, knowledge], -1))
            retrieved = (self.region_attention(control[:, None] * related).softmax(1) * knowledge).sum(1)
            memory = self.write(torch.cat([retrieved, memory], -1))
        return self.output(torch.cat([question, memory], -1))
