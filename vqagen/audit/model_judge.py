"""A vision model as the judge. It is shown the clean photo and the row's image as one picture."""

import json
from itertools import islice

import numpy as np
from PIL import Image

from vqagen.audit.sample import Drawn, with_images
from vqagen.core.codec import encode, open_image
from vqagen.core.errors import InputError
from vqagen.core.metrics.posing import posed
from vqagen.core.metrics.yes_no import read_yes_or_no
from vqagen.core.progress import track
from vqagen.dataset.corpus import Corpus
from vqagen.models.answering.interface import Model

_MOST_SIDE, _GAP = 1024, 16
_ROWS_BEFORE_GIVING_UP = 16
_PROMPT = """The left half of this picture is a photo. The right half is a version of it, which may have been changed.
Question: {question}
Proposed answer: {answer}
Judging by the right half alone, is the proposed answer correct? If the right half does not show it, say no.
Reply with yes or no."""


def side_by_side(clean: bytes, shifted: bytes) -> bytes:
    """Two halves of one width. Neither is enlarged, since that would change a shift."""
    halves = [open_image(clean), open_image(shifted)]
    for half in halves:
        half.thumbnail((_MOST_SIDE, _MOST_SIDE))
    width, height = (max(sides) for sides in zip(*(half.size for half in halves), strict=True))
    picture = Image.new("RGB", (2 * width + _GAP, height), "white")
    picture.paste(halves[0], (0, 0))
    picture.paste(halves[1], (width + _GAP, 0))
    return encode(np.asarray(picture), "jpeg")


def _prompt(drawn: Drawn) -> str:
    """The row's words are quoted, so that they cannot pass for the prompt's own."""
    row = drawn.cells
    texts = {"question": posed(row["question"], row["choices"], row["context"]), "answer": drawn.item.answer}
    return _PROMPT.format(**{name: json.dumps(text, ensure_ascii=False) for name, text in texts.items()})


def model_verdicts(corpus: Corpus, drawn: list[Drawn], model: Model, batch_size: int) -> list[bool | None]:
    """None where the reply says neither yes nor no."""
    verdicts: list[bool | None] = []
    waiting = track(drawn, "audit", len(drawn), "rows")
    while batch := list(islice(waiting, batch_size)):
        answers = model.answer([side_by_side(*with_images(corpus, each)) for each in batch], list(map(_prompt, batch)))
        said = [read_yes_or_no(answer.text) for answer in answers]
        verdicts += [None if each is None else each == "yes" for each in said]
        if len(verdicts) >= min(len(drawn), _ROWS_BEFORE_GIVING_UP) and all(each is None for each in verdicts):
            cause = answers[0].error or f"it said {answers[0].text[:200]!r}"
            raise InputError(f"The judge gives no yes or no: {cause}. Choose another --model, or raise --max-tokens.")
    return verdicts
