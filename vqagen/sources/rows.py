"""Users' own data: rows with an image, a question and perhaps answers, wherever they come from."""

import json
import logging
import posixpath
import re
import shlex
import unicodedata
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import digest
from vqagen.core.json_files import number_text
from vqagen.core.metrics.keys import Metric, Scoring
from vqagen.core.records import Location, Question, Skipped
from vqagen.sources.base import BadRecord, Record, Source, SourceRequest
from vqagen.sources.cells import cell_text
from vqagen.sources.columns import Columns, Layout, SourceRow, looks_like_labels
from vqagen.sources.options import Answered, right_options
from vqagen.sources.photo_folder import PhotoFolder
from vqagen.sources.presets import choose_preset
from vqagen.sources.rotations import without_rotations
from vqagen.sources.row_reader import RowReader

_LONGEST_PATH = 4096
log = logging.getLogger("vqagen")


def split_name(text: str) -> str:
    """`datasets` takes only letters, digits and _."""
    name = re.sub(r"[^a-z0-9]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
    if not name or name == "all":
        raise InputError(f"{text!r} cannot name a split. Use a name such as train, val or test.")
    return name


class RowSource(Source):
    credit = "Photos, questions and answers: the builder's own data, under its own terms."
    name_chooses_preset = False

    @abstractmethod
    def rows(self, data: str) -> Iterable[tuple[str, SourceRow | BadRecord]]:
        """Each row, with its place in words: "line 3"."""

    def photo_root(self, data: str) -> str:
        return data

    def __init__(self, request: SourceRequest) -> None:
        super().__init__(request)
        if request.data is None:
            raise InputError(f"The {self.name} source needs --data.")
        self.data = request.data
        goes_by_name = self.name_chooses_preset and not request.as_first_release
        self.preset = choose_preset(request.settings.preset, self.data if goes_by_name else None)
        self.open()

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.request.settings.columns, self.preset.columns, self.request.as_first_release)

    def open(self) -> None:
        self._folder = PhotoFolder(self.request.settings.images or self.photo_root(self.data))
        self._records: dict[str, list[Record | Skipped]] = {}
        self._photos: dict[str, dict[str, Location]] = {}
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._filled_spare_columns: dict[str, None] = {}
        self._reader = RowReader(self.request, self.preset, self.columns.reads_options)
        unreadable = []
        for place, row in self.rows(self.data):
            if isinstance(row, BadRecord):
                unreadable.append(f"{place}: {row}")
            else:
                self._add(place, row)
        if not self._records:
            raise InputError(
                f"{self.data} has no rows" + (f" that can be read; {unreadable[0]}." if unreadable else ".")
            )
        self.columns.require(dict.fromkeys(name for names in self._layouts for name in names), self.data)
        self._label_options()
        had_rotations = self._leave_out_rotations()
        self._choose_splits()
        self.usual_scoring = Scoring(self.usual_metric(), self.preset.mode, self.preset.circular or had_rotations)
        self._check_for_labels()
        self._say_what_models_are_shown()
        self._warn_of_float_counts()
        self._records[self.splits[0]] += [Skipped(self.splits[0], None, None, reason) for reason in unreadable]

    def questions(self) -> Iterator[Question]:
        return (each.question for split in self.splits for each in self._records[split] if isinstance(each, Record))

    def usual_metric(self) -> Metric:
        has_options = [bool(question.choices) for question in self.questions()]
        mostly_has_options = has_options and 2 * sum(has_options) >= len(has_options)
        if self.preset.metric == "choice" and not any(has_options):
            return "vqa" if any(len(question.answers or ()) > 1 for question in self.questions()) else "exact"
        return self.preset.metric or ("choice" if mostly_has_options else "vqa")

    def has_small_text(self, question: Question) -> bool:
        if isinstance(self.preset.small_text, bool):
            return self.preset.small_text or super().has_small_text(question)
        notes = json.loads(question.metadata or "{}")
        categories = [question.question_type, *(value for key, value in notes.items() if key.endswith("category"))]
        return any(category in self.preset.small_text for category in categories)

    def _add(self, place: str, row: SourceRow) -> None:
        if (names := tuple(row)) not in self._layouts:
            self._layouts[names] = self.columns.layout(names)
        layout = self._layouts[names]
        split = split_name(str(row.get(layout.roles.get("split", "")) or "").strip() or "train")
        records = self._records.setdefault(split, [])
        for name, cell in row.items():
            if isinstance(cell, str | int | float | list) and cell not in ("", []) and not layout.uses(name):
                self._filled_spare_columns[str(name)] = None
        try:
            question = self._reader.question(place, row, layout, default_id=f"{split}_{len(records)}")
            file_name, location = self.photo(self._reader.image(row, layout), split)
            image_id = cell_text(row.get(layout.roles.get("image_id", "")))
        except (BadRecord, KeyError) as problem:
            given_id = row.get(layout.roles.get("question_id", ""))
            question_id = cell_text(given_id) if isinstance(given_id, str | int) else None
            records.append(Skipped(split, None, question_id, f"{place}: {problem}"))
            return
        if location:
            self._photos.setdefault(split, {})[file_name] = location
        records.append(Record(image_id or file_name, file_name, question))

    def _label_options(self) -> None:
        """Only all the rows together can show whether an answer is a letter, an index or text."""
        written = {
            (split, at): (each, Answered(each.question.answer, each.question.choices))
            for split, records in self._records.items()
            for at, each in enumerate(records)
            if isinstance(each, Record) and each.question.choices and each.question.answer is not None
        }
        rows = [row for _, row in written.values()]
        labels = right_options(rows, self.request.settings.answer_as, self.preset.answer_as, self.data)
        for ((split, at), (record, row)), label in zip(written.items(), labels, strict=True):
            if label is None:
                reason = f"its answer, {row.written[:80]!r}, names none of its options"
                self._records[split][at] = Skipped(split, None, record.question.question_id, reason)
            else:
                question = record.question._replace(answer=label, answers=[label])
                self._records[split][at] = record._replace(question=question)

    def _leave_out_rotations(self) -> bool:
        """Returns whether there were any."""
        before = sum(map(len, self._records.values()))
        self._records = {split: without_rotations(split, records) for split, records in self._records.items()}
        count = before - sum(map(len, self._records.values()))
        if count:
            log.info("Leaving out %d rows that rotate another's options. predict --circular asks them all.", count)
        return bool(count)

    def _choose_splits(self) -> None:
        present = sorted(self._records, key=lambda split: (split != "train", split))
        asked = [split_name(split) for split in self.request.splits]
        for split in asked:
            if split not in present:
                raise unknown(f"split in {self.data}:", split, present)
        labelled = [s for s in present if any(isinstance(r, Record) and r.question.answer for r in self._records[s])]
        self.splits = [split for split in present if split in (asked or labelled or present)]

    def _check_for_labels(self) -> None:
        answers = [question.answer for question in self.questions()]
        if any(answers) or not answers or not self.request.settings.labelled or self.request.as_first_release:
            return
        has_answer_column = any(layout.roles.keys() & {"answer", "answers"} for layout in self._layouts.values())
        suspects = [name for name in self._filled_spare_columns if looks_like_labels(name)]
        if suspects and not has_answer_column:
            raise InputError(
                f"{self.data} has no column of answers, so nothing could be scored. If they are in {suspects[0]!r}, "
                f"add --set source.columns.answer={shlex.quote(suspects[0])}. "
                "To go without labels, add --set source.labelled=false."
            )
        log.warning("No question of %s in %s has an answer, so none can be scored.", ", ".join(self.splits), self.data)

    def _say_what_models_are_shown(self) -> None:
        questions = list(self.questions())
        with_options, with_context = (
            sum(bool(getattr(each, part)) for each in questions) for part in ("choices", "context")
        )
        if with_options or with_context:
            log.info(
                "Of %d questions, %d have options and %d a context, which models are shown.",
                len(questions),
                with_options,
                with_context,
            )
        letters = sum(bool(re.fullmatch("[A-H]", each.answer or "")) for each in questions)
        if with_options or not 2 * letters > len(questions) > 1:
            return
        if self.request.as_first_release:
            log.warning("This build was begun before vqagen read options. To have them, add --overwrite.")
        elif self.columns.reads_options:
            log.warning("Most answers are letters, yet no options were found. Set source.columns.choices.")

    def _warn_of_float_counts(self) -> None:
        answers = [question.answer for question in self.questions() if question.answer and not question.choices]
        floats = [answer for answer in answers if re.fullmatch(r"-?\d+\.0", answer)]
        if floats and self.scoring.metric not in ("relaxed", "choice"):
            log.warning(
                "%d of %d answers are written like %r, and a model that says %r will be marked wrong. pandas writes "
                "counts so when a cell is empty. If they are counts, save the column with astype('Int64').",
                len(floats),
                len(answers),
                floats[0],
                number_text(floats[0]),
            )

    def photo(self, cell: Any, split: str) -> tuple[str, Location | None]:
        """The name and place of a row's photo."""
        if isinstance(cell, dict | bytes):
            raise InputError(f"{self.data} has its images inside it. Read it with --source hf.")
        if not (path := cell_text(cell)):
            raise BadRecord("it has no image")
        if len(path) > _LONGEST_PATH and re.fullmatch(r"[\w+/=\s]+", path):
            raise InputError(f"{self.data} has its images inside it, in base64. Read it with --source vlmevalkit.")
        path = unicodedata.normalize("NFC", path.replace("\\", "/"))
        name, location = posixpath.normpath(path), self._folder.find(path)
        # Through a link, a/../1.png need not be 1.png, and two photos must not share a name.
        is_ambiguous = path.count("../") > name.count("../") and self._folder.passes_a_link(path)
        return (path if is_ambiguous else name), location

    def digests(self) -> dict[str, str]:
        """Of the rows as they are understood, so that saving the file in another form changes nothing."""
        usable = {split: [r for r in self._records[split] if isinstance(r, Record)] for split in self.splits}
        return {f"{split} rows": digest(list(map(_digested, records))) for split, records in usable.items()}

    def photo_files(self, split: str) -> dict[str, Location]:
        return self._photos.get(split, {})

    def records(self, split: str) -> Iterable[Record | Skipped]:
        return self._records[split]


def _digested(record: Record) -> list[Any]:
    """The first release's questions had no choices or context, and its builds must find the same digest."""
    *first_fields, choices, context, _has_small_text = record.question
    later_fields = [] if choices is None and context is None else [choices, context]
    return [record.image_id, record.file_name, [*first_fields, *later_fields]]
