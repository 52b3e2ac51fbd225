"""The rows that an audit asks about: some of each shift and severity, and two controls."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.english import content_stems
from vqagen.core.hashing import derive_seed
from vqagen.core.metrics.accuracy import normalized
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import Row

CONTROL, WRONG_LABEL = "control", "wrong_label"
# Every shift is compared with these, so they get more rows.
_CONTROL_TIMES = 2


class Item(NamedTuple):
    """One thing to be judged."""

    side: str
    """image, question, or one of the two controls."""
    shift: str
    severity: int | None
    id: str
    question: str
    answer: str
    answer_risk: str | None


class Drawn(NamedTuple):
    item: Item
    part: str
    view: str
    row: pa.Table

    @property
    def cells(self) -> Row:
        return self.row.to_pylist()[0]


class _Candidate(NamedTuple):
    rank: float
    part: str
    row: pa.Table


def draw(corpus: Corpus, per_shift: int, seed: int, wanted: RowFilter) -> list[Drawn]:
    """A shift is judged in the view that has no other, so that a fault is laid at the right door."""
    drawn: list[Drawn] = []
    side: str
    for side in (side for side in ("image", "question") if side in corpus.views):
        for (shift, severity), chosen in _by_shift(corpus, side, per_shift, seed, wanted.for_view(side)).items():
            drawn += [_drawn(side, shift, severity, side, each) for each in chosen]
    for side in (CONTROL, WRONG_LABEL) if drawn else ():
        [chosen] = _by_shift(corpus, "clean", _CONTROL_TIMES * per_shift, derive_seed(seed, side), RowFilter()).values()
        controls = [_drawn(side, side, None, "clean", each) for each in chosen]
        drawn += controls if side == CONTROL else _with_wrong_labels(controls, random.Random(seed))
    return drawn


def with_images(corpus: Corpus, drawn: Drawn) -> tuple[bytes, bytes]:
    """The clean photo, and the row's image."""
    [(row, clean)] = corpus.with_both_images(drawn.part, drawn.view, drawn.row)
    return clean, row["image"]


def _drawn(side: str, shift: str, severity: int | None, view: str, chosen: _Candidate) -> Drawn:
    [row] = chosen.row.to_pylist()
    item = Item(side, shift, severity, row["id"], row["question"], row["answer"], row["answer_risk"])
    return Drawn(item, chosen.part, view, chosen.row)


def _by_shift(
    corpus: Corpus, view: str, count: int, seed: int, wanted: RowFilter
) -> dict[tuple[str, int | None], list[_Candidate]]:
    """Each shift's rows are of different photos, so that they count as independent."""
    column = "question_shift" if view == "question" else "image_shift"
    best: dict[tuple[str, int | None], dict[str, _Candidate]] = defaultdict(dict)
    for part in corpus.parts:
        table = wanted.apply(corpus.rows(part, view)).filter(pc.field("answer").is_valid())
        ranks = np.random.default_rng(derive_seed(seed, view, part)).random(len(table))
        cells = zip(
            *(table[name].to_pylist() for name in (column, "severity", "image_id")), ranks.tolist(), strict=True
        )
        limits = {key: max(each.rank for each in kept.values()) for key, kept in best.items() if len(kept) == count}
        for at, (shift, severity, photo, rank) in enumerate(cells):
            kept = best[shift, severity]
            if rank < limits.get((shift, severity), 1) and (photo not in kept or rank < kept[photo].rank):
                kept[photo] = _Candidate(rank, part, table.take([at]))
        for key, kept in best.items():
            best[key] = dict(sorted(kept.items(), key=lambda named: named[1].rank)[:count])
    return {key: list(best[key].values()) for key in sorted(best, key=lambda key: (key[0], key[1] or 0))}


def _with_wrong_labels(controls: list[Drawn], rng: random.Random) -> Iterator[Drawn]:
    rows = [each.cells for each in controls]
    for each, row in zip(controls, rows, strict=True):
        if wrong := _wrong_answers(row, rows):
            yield each._replace(item=each.item._replace(answer=rng.choice(wrong)))


def _wrong_answers(row: Row, others: list[Row]) -> list[str]:
    """Answers of the right kind, which no annotator gave."""
    given, label = set(map(normalized, row["answers"])), normalized(row["answer"])
    if row["choices"]:
        return [option for option in row["choices"] if option != row["answer"]]
    if label in ("yes", "no"):
        offered = ["no" if label == "yes" else "yes"]
    elif label.isdecimal():
        offered = [str(int(label) + 3)]
    else:
        words = content_stems(" ".join(row["answers"]))
        pool = [each for each in others if words.isdisjoint(content_stems(each["answer"]))]
        pool = [
            each
            for each in pool
            if not normalized(each["answer"]).isdecimal() and normalized(each["answer"]) not in ("yes", "no")
        ]
        alike = [each for each in pool if each["question_type"] == row["question_type"]]
        offered = [each["answer"] for each in alike or pool]
    return [answer for answer in offered if normalized(answer) not in given]
