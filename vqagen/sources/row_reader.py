"""One row of a table, as a question and the cell of its one image."""

import json
import re
from typing import Any

from vqagen.core.metrics.posing import LETTERS
from vqagen.core.records import Question
from vqagen.sources.base import BadRecord, SourceRequest, make_question
from vqagen.sources.cells import answer_list, cell_list, cell_text, is_list_of_strings, written_list
from vqagen.sources.columns import Layout, SourceRow
from vqagen.sources.inline_options import seems_to_list_options, split_options, without_image_marks, without_instruction
from vqagen.sources.options import PLACEHOLDER, Answered, checked_options, could_name_an_option
from vqagen.sources.presets import Preset


class RowReader:
    def __init__(self, request: SourceRequest, preset: Preset, reads_options: bool) -> None:
        self._separator, self._is_plain = request.settings.answer_separator, request.as_first_release
        self._preset, self._reads_options = preset, reads_options

    def image(self, row: SourceRow, layout: Layout) -> Any:
        cell = row.get(layout.roles.get("image", ""))
        if self._is_plain:
            return cell
        images: list[Any] = []
        for each in [cell, *(row[name] for name in layout.more_images)]:
            listed = written_list(str(each), "images") if is_list_of_strings(each) else each
            images += listed if isinstance(listed, list) else [listed]
        present = [each for each in images if not isinstance(each, str | float | None) or cell_text(each)]
        if len(present) > 1:
            raise BadRecord(f"it has {len(present)} images, and vqagen shifts questions about one")
        return present[0] if present else None

    def question(self, place: str, row: SourceRow, layout: Layout, default_id: str) -> Question:
        """With options, its answer is still as the table wrote it."""
        cells = {role: row[name] for role, name in layout.roles.items()}
        answer, answers = cells.get("answer"), cells.get("answers")
        if isinstance(answer, list) or (self._preset.answer_lists and is_list_of_strings(answer)):
            answer, answers = None, answer
        question = make_question(
            cell_text(cells.get("question_id")) or default_id,
            cell_text(cells.get("question")) or "",
            answer_list(answers, self._separator, place),
            cell_text(answer),
            cell_text(cells.get("answer_type")),
            cell_text(cells.get("question_type")),
        )
        question = question._replace(metadata=_metadata(row, layout))
        if self._is_plain:
            return question
        if isinstance(cells.get("context"), list | dict):
            raise BadRecord("its context is not text; to leave it out, add --set source.columns.context=none")
        context = cell_text(cells.get("context"))
        question = question._replace(
            text=without_instruction(question.text),
            choices=self._options(place, row, layout),
            context=None if context == PLACEHOLDER else context,
        )
        if self._reads_options:
            question = _with_inline_options(question)
            if (
                not question.choices
                and re.fullmatch("[A-Ha-h]", question.answer or "")
                and seems_to_list_options(question.text)
            ):
                raise BadRecord("its answer is a letter, and the options in its question cannot be split off")
        if question.choices and answer is None and len(set(question.answers or ())) > 1:
            raise BadRecord("it has options, and several answers")
        return _without_marks(self._without_withheld_answer(question))

    def _options(self, place: str, row: SourceRow, layout: Layout) -> list[str] | None:
        if lettered := checked_options([None if name is None else row[name] for name in layout.options]):
            return lettered
        cell = row.get(layout.roles.get("choices", ""))
        if isinstance(cell, dict):
            if not cell.keys() <= set(LETTERS):
                raise BadRecord("its options are an object whose keys are not A, B and so on")
            cell = [cell.get(letter) for letter in LETTERS]
        return checked_options(cell_list(cell, "options", self._separator, place))

    def _without_withheld_answer(self, question: Question) -> Question:
        """Test splits put a mark such as ? in its place."""
        may_have_one = question.choices or self._preset.metric == "choice"
        if may_have_one and question.answer and Answered(question.answer, question.choices or []).is_withheld:
            is_a_number = question.answer == "-1" and not question.choices
            return question if is_a_number else question._replace(answer=None, answers=None)
        return question


def _metadata(row: SourceRow, layout: Layout) -> str | None:
    others = {
        str(name).strip().lower(): value
        for name, value in row.items()
        if isinstance(value, str | int | float) and not layout.uses(name) and cell_text(value) is not None
    }
    return json.dumps(others, sort_keys=True) if others else None


def _with_inline_options(question: Question) -> Question:
    parts = split_options(question.text)
    choices = checked_options(parts.choices or [])
    if not choices or (question.choices and question.choices != choices):
        return question
    # A lettered list in a question with an open answer is part of the question.
    if question.answer and not could_name_an_option(Answered(question.answer, choices)):
        return question
    context = "\n".join(dict.fromkeys(filter(None, [question.context, parts.context]))) or None
    return question._replace(text=without_instruction(parts.question), choices=choices, context=context)


def _without_marks(question: Question) -> Question:
    without_image_marks(" ".join([question.text, *(question.choices or ())]))  # Refuses marks of several images.
    return question._replace(
        text=without_image_marks(question.text),
        choices=question.choices and [without_image_marks(option) for option in question.choices],
    )
