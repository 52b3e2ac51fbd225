"""Finding a file's ready-made rotations, which would otherwise count as more questions."""

import json
from collections.abc import Sequence

from vqagen.core.json_files import number_text
from vqagen.core.records import Skipped
from vqagen.sources.base import Record

_OFFSET = 1_000_000


def _first_id(record: Record) -> str:
    """Of the question that this may be a rotation of."""
    question = record.question
    if question.metadata and (group := json.loads(question.metadata).get("g_index")) is not None:
        return number_text(str(group))
    return str(int(question.question_id) % _OFFSET) if question.question_id.isdecimal() else question.question_id


def _is_rotation(record: Record, first: Record) -> bool:
    """Large ids may differ by a million by chance."""
    one, other = record.question, first.question
    is_grouped = '"g_index"' in (one.metadata or "")
    # An option such as "Both A and B" may have been lettered anew, so their texts are not compared.
    as_many_options = len(one.choices or ()) == len(other.choices or ())
    return as_many_options and one.text == other.text and (is_grouped or record.file_name == first.file_name)


def without_rotations(split: str, records: Sequence[Record | Skipped]) -> list[Record | Skipped]:
    """`predict --circular` makes them again. A question whose rotations disagree about its answer is skipped."""
    with_options = [each for each in records if isinstance(each, Record) and each.question.choices]
    by_id = {each.question.question_id: each for each in with_options}
    rotations, disputed = set(), set()
    for record in with_options:
        first = by_id.get(_first_id(record))
        if first and first.question.question_id != record.question.question_id and _is_rotation(record, first):
            rotations.add(id(record))
            answer = record.question.answer
            if answer != first.question.answer and answer in (first.question.choices or ()):
                disputed.add(id(first))
    kept: list[Record | Skipped] = []
    for each in records:
        if isinstance(each, Record) and id(each) in disputed:
            kept.append(Skipped(split, None, each.question.question_id, "its rotations disagree about the answer"))
        elif id(each) not in rotations:
            kept.append(each)
    return kept
