"""The survey page for an audit, and the key that says which row was which."""

import random
from pathlib import Path

from vqagen.analysis.ratings import AUDIT_KEY_FORMAT
from vqagen.audit.sample import Drawn, with_images
from vqagen.core.errors import InputError
from vqagen.core.hashing import digest
from vqagen.dataset.built import Built
from vqagen.dataset.exports.stream import short_signature
from vqagen.dataset.manifest import BUILD_KEY
from vqagen.pages import embedded
from vqagen.pages.survey import write_with_key

MOST_ROWS, _SIDE, _BYTES = 1000, 800, 200_000


def write_audit_page(corpus: Built, page: Path, drawn: list[Drawn], per_shift: int, seed: int) -> None:
    """People see only the row's own image. With the clean one beside it, they would see what the shift has hidden."""
    if len(drawn) > MOST_ROWS:
        raise InputError(
            f"That is {len(drawn):,} rows, and a page takes at most {MOST_ROWS:,}. Lower --per-shift, or choose shifts."
        )
    numbered = {str(number): each for number, each in enumerate(random.Random(seed).sample(drawn, len(drawn)), 1)}
    shown = {
        number: {name: each.cells[name] for name in ("question", "context", "choices")}
        | {"answer": each.item.answer, "image": embedded(with_images(corpus, each)[1], _SIDE, _BYTES)}
        for number, each in numbered.items()
    }
    items = {number: each.item._asdict() for number, each in numbered.items()}
    key = {
        "format": AUDIT_KEY_FORMAT,
        "format_version": 1,
        "survey": digest(items, shown)[:16],
        BUILD_KEY: short_signature(corpus),
        "seed": seed,
        "per_shift": per_shift,
        "splits": corpus.splits,
        "items": items,
    }
    write_with_key("audit", page, key, rows=shown)
