"""Going through a dataset's rows, and appending a model's answers to a file."""

import heapq
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from vqagen.core.errors import InputError
from vqagen.core.hashing import file_digest
from vqagen.core.metrics.posing import usual_instruction
from vqagen.core.metrics.replies import Answer
from vqagen.core.prefetch import one_ahead
from vqagen.core.progress import track
from vqagen.dataset.corpus import Corpus, of_questions
from vqagen.dataset.schema import POSED_COLUMNS, Row, posed_row
from vqagen.evaluation.asking import Asker, Pair, RowName
from vqagen.evaluation.matching import find_rows
from vqagen.evaluation.predictions import Predictions, Replies
from vqagen.evaluation.provenance import Provenance, questions_of, write_provenance
from vqagen.evaluation.resuming import claim
from vqagen.evaluation.rows import MISSING, rotation_counts
from vqagen.models.answering.interface import Model

_SPOT_CHECKS = 12
log = logging.getLogger("vqagen")


class PredictRequest(NamedTuple):
    corpus: Corpus
    views: list[str]
    sample: int | None = None
    seed: int = 0
    batch_size: int = 16
    circular: bool = False


class PredictCounts(TypedDict):
    rows: int
    earlier: int
    written: int
    asked: int
    unanswered: int
    cut: int


class _ToAnswer(NamedTuple):
    name: RowName
    row: Row
    text: str
    earlier_answer: Answer | None


class _Prompts(NamedTuple):
    """Each is the instruction for a kind of question, or empty."""

    open_answer: str
    option: str

    @classmethod
    def of(cls, model: Model, metric: str) -> "_Prompts":
        if model.instruction is not None:
            return cls(model.instruction, model.instruction)
        return cls(usual_instruction(metric, has_options=False), usual_instruction(metric, has_options=True))

    def text(self, row: Row, rotation: int = 0) -> str:
        instruction = self.option if row["choices"] else self.open_answer
        return "\n".join(filter(None, [posed_row(row, rotation), instruction]))


class _Work:
    """The rows of a request, each with the reply that an earlier run gave it. Each rotation counts as a row."""

    def __init__(
        self, request: PredictRequest, prompts: _Prompts, questions: frozenset[str] | None, earlier: Predictions | None
    ) -> None:
        self._corpus, self._questions = request.corpus, questions
        self._prompts, self._is_circular = prompts, request.circular
        # Clean comes first, since a later view may repeat its pairs.
        self._views = sorted(request.views, key=lambda view: view != "clean")
        self._replies: Replies | None = earlier.replies if earlier else None
        self._earlier = {view: self._earlier_replies(view, earlier) for view in self._views}
        by_part = {part: [self._earlier[view][part] for view in self._views] for part in self._corpus.parts}
        self._sizes = {part: sum(map(len, views)) for part, views in by_part.items()}
        self.pending = [part for part, views in by_part.items() if any((each == MISSING).any() for each in views)]

    def size(self, parts: list[str]) -> int:
        return sum(self._sizes[part] for part in parts)

    def _table(self, part: str, view: str, columns: list[str]) -> pa.Table:
        return of_questions(self._corpus.rows(part, view, columns), self._questions)

    def _rotation_counts(self, table: pa.Table) -> np.ndarray:
        return rotation_counts(table["choices"]) if self._is_circular else np.ones(len(table), np.int8)

    def _earlier_replies(self, view: str, earlier: Predictions | None) -> dict[str, np.ndarray]:
        """By part, with each row's rotations side by side."""
        ids, counts = [], []
        for part in self._corpus.parts:
            table = self._table(part, view, ["id", "choices"] if self._is_circular else ["id"])
            ids.append(table["id"].cast(pa.large_string()).combine_chunks())
            counts.append(self._rotation_counts(table))
        ends = np.cumsum([each.sum(dtype=np.int64) for each in counts])
        replies = np.full(ends[-1], MISSING, np.int32)
        if earlier and (given := earlier.views.get(view)):
            count, found = np.concatenate(counts), find_rows(given, pa.chunked_array(ids))
            firsts = np.cumsum(count, dtype=np.int64) - count
            is_asked = (found != MISSING) & (given.rotations < count[found]) if len(count) else found != MISSING
            replies[firsts[found[is_asked]] + given.rotations[is_asked]] = given.replies[is_asked]
        return dict(zip(self._corpus.parts, np.split(replies, ends[:-1]), strict=True))

    def photos(self, part: str) -> Iterator[list[_ToAnswer]]:
        """Each photo's rows of all views, so that a run which is interrupted has whole questions."""
        photo_ids = self._table(part, "clean", ["image_id"])["image_id"].unique().to_pylist()
        order = {image_id: position for position, image_id in enumerate(photo_ids)}

        def photo_of(item: _ToAnswer) -> int:
            return order[item.row["image_id"]]

        merged = heapq.merge(*(self._rows(part, view) for view in self._views), key=photo_of)
        for _, items in groupby(merged, key=photo_of):
            # Rows with the same image go together, so that a model can encode it once.
            by_image = defaultdict(list)
            for item in items:
                by_image[item.row["image"]].append(item)
            yield list(chain.from_iterable(by_image.values()))

    def _rows(self, part: str, view: str) -> Iterator[_ToAnswer]:
        table = self._table(part, view, ["id", "image_id", *POSED_COLUMNS])
        rows, replies = (
            self._corpus.with_images_or_problems(part, view, table),
            iter(self._earlier[view][part].tolist()),
        )
        for row, count in zip(rows, self._rotation_counts(table).tolist(), strict=True):
            for rotation in range(count):
                text = self._prompts.text(row, rotation)
                yield _ToAnswer(RowName(view, row["id"], rotation), row, text, self._answer(next(replies)))

    def _answer(self, reply: int) -> Answer | None:
        if reply == MISSING or self._replies is None:
            return None
        replies = self._replies
        return Answer(replies.text(reply), cut=bool(replies.cut[reply]), error=replies.errors[reply].as_py())


def _some_pairs(corpus: Corpus, view: str, prompts: _Prompts) -> list[Pair]:
    chosen = corpus.sampled_rows(view, _SPOT_CHECKS, seed=0)
    rows = (row for part, table in chosen.items() for row in corpus.with_images(part, view, table))
    return [Pair(row["image"], prompts.text(row)) for row in rows]


def _earlier_counts(earlier: Predictions | None) -> Counter[str]:
    counts: Counter[str] = Counter()
    for given in earlier.views.values() if earlier else ():
        cut = int(earlier.replies.failed[given.replies].sum())  # type: ignore[union-attr]
        counts.update(answered=len(given.replies) - cut, cut=cut)
    return counts


def _provenance(
    request: PredictRequest, model: Model, prompts: _Prompts, questions: frozenset[str] | None
) -> Provenance:
    corpus, description = request.corpus, dict(model.description)
    if description["kind"] in ("generative", "endpoint"):
        description |= {"instruction": prompts.open_answer, "option_instruction": prompts.option}
    return Provenance(
        model=description,
        circular=request.circular,
        source=corpus.source_name,
        dataset=corpus.signature,
        splits=corpus.splits,
        sample=request.sample,
        seed=request.seed,
        model_contents=model.contents or {},
        shards={part: corpus.checksums[part] for part in corpus.parts if part in corpus.checksums},
        questions=questions_of(corpus, questions),
    )


def _answer_all(work: _Work, asker: Asker) -> None:
    def rows() -> Iterator[_ToAnswer]:
        for part in work.pending:
            yield from chain.from_iterable(one_ahead(work.photos(part)))
            asker.end_part()

    for name, row, text, earlier_answer in track(rows(), "predict", work.size(work.pending), "rows"):
        if row["image"] is None:
            if earlier_answer is None:
                asker.record(name, Answer.failed(row["problem"]))
        elif earlier_answer is None:
            asker.add(name, Pair(row["image"], text))
        else:
            asker.remember(Pair(row["image"], text), earlier_answer)
    asker.finish()


def predict(request: PredictRequest, model: Model, path: Path, overwrite: bool = False) -> PredictCounts:
    corpus, questions = request.corpus, request.corpus.sampled_questions(request.sample, request.seed)
    prompts = _Prompts.of(model, corpus.scoring.metric)
    if request.circular:
        corpus.require_options()
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(f"{path}.lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another vqagen predict is writing to {path}.") from None
    with lock:
        provenance = _provenance(request, model, prompts, questions)
        earlier = claim(path, corpus, provenance, overwrite)
        work, before = _Work(request, prompts, questions, earlier), _earlier_counts(earlier)
        del earlier  # Its ids may take a gigabyte.
        with path.open("a", encoding="utf-8") as file:
            some_pairs = partial(_some_pairs, corpus, request.views[0], prompts)
            asker = Asker(model, file, request.batch_size, before, some_pairs)
            try:
                _answer_all(work, asker)
                provenance.sha256 = file_digest(path)
            finally:
                provenance.imported_files = model.imported_files() | provenance.imported_files
                write_provenance(path, provenance)
        Path(f"{path}.lock").unlink(missing_ok=True)
    remedies = {
        "unanswered": "The same command asks them again.",
        "cut": "To give them room, start again with a larger --max-tokens and --overwrite.",
    }
    for outcome, remedy in remedies.items():
        if outcome in asker.examples:
            row, answer = asker.examples[outcome]
            message = "%s rows are %s, and will score 0. The first is %s %s: %s. %s"
            log.warning(message, f"{asker.rows[outcome]:,}", outcome, row.view, row.id, answer.error, remedy)
    return PredictCounts(
        rows=work.size(corpus.parts),
        earlier=before.total(),
        written=asker.written,
        asked=asker.asked,
        unanswered=asker.rows["unanswered"],
        cut=asker.rows["cut"],
    )
