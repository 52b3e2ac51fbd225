"""The rows that predictions are judged on: all those of each split that any prediction is for."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vqagen.core.errors import InputError
from vqagen.core.metrics.accuracy import AnswerKey, Mode
from vqagen.core.metrics.keys import Key, Scoring, VotesKey, key_for
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.schema import PLACE, VIEWS, integer_id
from vqagen.evaluation.binding import Binder, Binding
from vqagen.evaluation.matching import Sheet, fill_sheet, find_rows
from vqagen.evaluation.predictions import Predictions, Replies
from vqagen.evaluation.provenance import Provenance
from vqagen.evaluation.rows import MISSING, Category, ExamRows, NewLabel, RowReader, rotation_counts

EXAMPLES = 5


@dataclass
class Script:
    """One file of predictions, laid beside the exam's rows."""

    name: str
    replies: Replies
    unexplained_keys: list[str]
    warnings: list[str]
    doubt: str | None
    is_circular: bool
    sheets: dict[str, list[Sheet]] = field(default_factory=dict)
    """By view, then by rotation."""
    unknown_count: int = 0
    unknown_ids: list[str] = field(default_factory=list)


@dataclass
class Exam:
    corpus: Corpus
    scoring: Scoring
    splits: list[str]
    questions: pa.Table
    """Those that have an answer."""
    rotation_counts: np.ndarray
    new_labels: list[NewLabel]
    """Those of the rows whose label a shift has changed."""
    rows: dict[str, ExamRows]
    unlabelled: int
    sample: int | None

    @cached_property
    def photo(self) -> np.ndarray:
        return Category.of(self.questions["image_id"]).codes

    @cached_property
    def metadata(self) -> list[dict[str, Any]]:
        return [json.loads(text or "{}") for text in self.questions["metadata"].to_pylist()]

    def labels_of(self, view: str) -> np.ndarray:
        """Each row's position in `top_answers` and `keys`, which have the questions' labels and then the new ones."""
        rows = self.rows[view]
        if not self.new_labels:
            return rows.question
        return np.where(rows.keeps_label, rows.question, len(self.questions) + rows.new_label.astype(np.int32))

    @cached_property
    def top_answers(self) -> pa.Array:
        new = pa.array([label.answer for label in self.new_labels], pa.string())
        return pa.concat_arrays([*self.questions["answer"].chunks, new])

    @cached_property
    def has_options(self) -> np.ndarray:
        return pc.is_valid(self.questions["choices"]).to_numpy()

    def keys(self, mode: Mode) -> list[Key]:
        scoring = self.scoring._replace(mode=mode)
        return self._question_keys(scoring) + [key_for(scoring, *label) for label in self.new_labels]

    def _question_keys(self, scoring: Scoring) -> list[Key]:
        if self.corpus.source_name.startswith("vqa_lol") and scoring.metric == "vqa":
            normalizing = None if scoring.mode == "official" else scoring.mode
            return [VotesKey(AnswerKey(notes["scores"], normalizing)) for notes in self.metadata]
        batches = self.questions.select(["answer", "answers", "choices"]).to_batches(10_000)
        return [key_for(scoring, **row) for batch in batches for row in batch.to_pylist()]


class _Sitting:
    """One file, while the splits are read."""

    def __init__(self, file: Predictions, binding: Binding, is_circular: bool, counts: np.ndarray) -> None:
        """`counts` has the number of rotations of each question."""
        self.file, self.binding, self._is_circular, self._counts = file, binding, is_circular, counts
        self.pieces: dict[str, list[list[Sheet]]] = {view: [] for view in file.views}
        self.is_placed = {view: np.zeros(len(given.replies), bool) for view, given in file.views.items()}

    def match(self, view: str, rows: ExamRows, exported_ids: np.ndarray) -> list[Sheet]:
        given, replies = self.file.views[view], self.file.replies
        row_ids = pa.chunked_array([self.binding.ids.take(rows.question)]) if view == "clean" else rows.ids
        found = find_rows(given, row_ids, exported_ids)
        by_rotation = [found]
        if self._is_circular:
            at = np.flatnonzero(found != MISSING)
            found[at[given.rotations[at] >= self._counts[rows.question[found[at]]]]] = MISSING
            by_rotation = [np.where(given.rotations == each, found, MISSING) for each in range(self._counts.max())]
        self.is_placed[view] |= found != MISSING
        return [fill_sheet(given, each, len(rows.question), replies.texts, replies.failed) for each in by_rotation]

    def script(self, excluded_ids: pa.Array) -> Script:
        file, binding = self.file, self.binding
        script = Script(
            file.name, file.replies, file.unexplained_keys, binding.warnings, binding.doubt, self._is_circular
        )
        for view, pieces in self.pieces.items():
            if pieces:
                script.sheets[view] = [Sheet.joined(list(splits)) for splits in zip(*pieces, strict=True)]
        for view, is_placed in self.is_placed.items():
            is_excluded = pc.is_in(file.views[view].ids, excluded_ids).to_numpy()
            strays = np.flatnonzero(~is_placed & ~is_excluded)
            script.unknown_count += len(strays)
            script.unknown_ids += [f"{view} {file.views[view].ids[int(at)]}" for at in strays[:EXAMPLES]]
        return script


def set_exam(
    corpus: Corpus,
    files: list[Predictions],
    provenances: list[Provenance | None],
    wanted: RowFilter,
    only_answered: bool,
    scoring: Scoring,
) -> tuple[Exam, list[Script]]:
    reader = RowReader(corpus, wanted)
    counts = rotation_counts(reader.questions["choices"])
    sittings = _bound(corpus, reader.questions, counts, files, provenances)
    in_sample = _common_sample([each.binding for each in sittings], len(reader.questions))
    splits, rows, is_wanted = _read_answered_splits(corpus, reader, sittings)
    excluded_ids = _excluded_ids(corpus)
    scripts = [sitting.script(excluded_ids) for sitting in sittings]

    in_scope = in_sample & pc.is_in(reader.questions["split"], pa.array(splits)).to_numpy()
    is_labelled = pc.is_valid(reader.questions["answers"]).to_numpy()
    if only_answered:
        in_scope &= _fully_answered(scripts, rows, is_wanted, counts)
    else:
        for sitting in sittings:
            _refuse_unasked(sitting, reader.questions, in_scope & is_labelled)
    is_scored, unlabelled = in_scope & is_labelled, int((in_scope & ~is_labelled).sum())
    if not is_scored.any():
        cause = "has a prediction for each of its rows" if only_answered and not unlabelled else "has an answer"
        raise InputError(f"No question of {', '.join(splits)} {cause}, so there is nothing to score.")

    sample = next((each.sample for each in provenances if each and each.sample), None)
    exam = Exam(
        corpus=corpus,
        scoring=scoring,
        splits=splits,
        questions=reader.questions.filter(is_scored),
        rotation_counts=counts[is_scored],
        new_labels=reader.new_labels,
        rows={},
        unlabelled=unlabelled,
        sample=sample,
    )
    for view in list(rows):
        kept = is_wanted[view] & is_scored[rows[view].question]
        if kept.any():
            exam.rows[view] = _with_questions(rows.pop(view).where(kept), is_scored, exam.questions)
        for script in scripts:
            if (sheets := script.sheets.pop(view, None)) and kept.any():
                script.sheets[view] = [sheet.where(kept) for sheet in sheets]
    if not exam.rows:
        raise InputError("No row that is predicted has the chosen shifts. Choose others, or check --view.")
    return exam, scripts


def _excluded_ids(corpus: Corpus) -> pa.Array:
    """Every id under which an excluded row may have been predicted."""
    ids, numbers = set(), {part: number for number, part in enumerate(corpus.planned_parts)}
    for part, row in corpus.excluded_rows():
        ids |= {row["id"], row["question_id"], *(str(integer_id(view, numbers[part], row[PLACE])) for view in VIEWS)}
    return pa.array(ids, pa.large_string())


def _bound(
    corpus: Corpus,
    questions: pa.Table,
    counts: np.ndarray,
    files: list[Predictions],
    provenances: list[Provenance | None],
) -> list[_Sitting]:
    binder = Binder(corpus, questions)
    circular = [
        bool(provenance and provenance.circular) or any(given.rotations.any() for given in file.views.values())
        for file, provenance in zip(files, provenances, strict=True)
    ]
    if len(set(circular)) > 1:
        one, other = files[circular.index(True)], files[circular.index(False)]
        raise InputError(
            f"{one.name} is circular and {other.name} is not, so they do not compare. Make both in one way."
        )
    return [
        _Sitting(file, binder.bind(file, each), circular[0], counts)
        for file, each in zip(files, provenances, strict=True)
    ]


def _common_sample(bindings: list[Binding], questions: int) -> np.ndarray:
    samples = [binding.sample for binding in bindings if binding.sample is not None]
    if any((sample != samples[0]).any() for sample in samples):
        raise InputError("The predictions are for different samples. Make them with the same --sample and --seed.")
    return samples[0] if samples else np.ones(questions, bool)


def _read_answered_splits(
    corpus: Corpus, reader: RowReader, sittings: list[_Sitting]
) -> tuple[list[str], dict[str, ExamRows], dict[str, np.ndarray]]:
    views = [view for view in corpus.views if any(view in sitting.file.views for sitting in sittings)]
    splits: list[str] = []
    rows: dict[str, list[ExamRows]] = {view: [] for view in views}
    is_wanted: dict[str, list[np.ndarray]] = {view: [] for view in views}
    for split in corpus.splits:
        read = {view: reader.read(split, view) for view in views}
        matched = [
            (sitting, view, sitting.match(view, read[view].rows, read[view].exported_ids))
            for sitting in sittings
            for view in views
            if view in sitting.file.views
        ]
        every_sheet = (sheet for _, _, sheets in matched for sheet in sheets)
        if any((sheet.reply != MISSING).any() or sheet.is_conflicting.any() for sheet in every_sheet):
            splits.append(split)
            for sitting, view, sheets in matched:
                sitting.pieces[view].append(sheets)
            for view in views:
                rows[view].append(read[view].rows)
                is_wanted[view].append(read[view].is_wanted)
    for sitting in sittings:
        if not any(is_placed.any() for is_placed in sitting.is_placed.values()):
            view, given = next(iter(sitting.file.views.items()))
            raise InputError(
                f"No prediction is for a row of {corpus.name}. In {sitting.file.name}, the first is for "
                f"{given.ids[0].as_py()!r}, in the {view} view. Check --view, --split and --id-key."
            )
    joined = {view: ExamRows.joined(pieces) for view, pieces in rows.items()}
    return splits, joined, {view: np.concatenate(pieces) for view, pieces in is_wanted.items()}


def _fully_answered(
    scripts: list[Script], rows: dict[str, ExamRows], is_wanted: dict[str, np.ndarray], counts: np.ndarray
) -> np.ndarray:
    is_whole = np.ones(len(counts), bool)
    for script in scripts:
        for view, sheets in script.sheets.items():
            question = rows[view].question
            for rotation, sheet in enumerate(sheets):
                lacks = np.where(sheet.reply == MISSING, ~sheet.is_conflicting, script.replies.failed[sheet.reply])
                is_whole[question[lacks & is_wanted[view] & (rotation < counts[question])]] = False
    return is_whole


def _refuse_unasked(sitting: _Sitting, questions: pa.Table, is_scored: np.ndarray) -> None:
    """To mark a model wrong on questions that it was never given would be no score of that model."""
    unasked = np.flatnonzero(sitting.binding.never_asked & is_scored)
    if len(unasked):
        [example] = questions.select(["id", "split"]).slice(unasked[0], 1).to_pylist()
        raise InputError(
            f"{sitting.file.name} was predicted on other data, in which {len(unasked):,} of these questions were "
            f"absent or had another photo or wording, such as {example['id']} of {example['split']}. Run predict on "
            "this data, or score the rest with --only-answered or --split."
        )


def _with_questions(rows: ExamRows, is_scored: np.ndarray, questions: pa.Table) -> ExamRows:
    """The rows, pointing into the table of the questions that are scored."""
    positions = (np.cumsum(is_scored, dtype=np.int32) - 1)[rows.question]
    kinds = {name: Category.of(questions[name]).take(positions) for name in ("answer_type", "question_type")}
    return rows._replace(question=positions, by=rows.by | kinds)
