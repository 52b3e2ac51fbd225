"""A table's options, and whether its answers name them by letter, index or text."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from vqagen.core.errors import InputError
from vqagen.core.metrics.posing import LETTERS
from vqagen.sources.base import BadRecord
from vqagen.sources.cells import cell_text

# What pandas and the Hub's copies write where there is nothing.
PLACEHOLDER = "nan"
_NO_ANSWER = (PLACEHOLDER, "?", "-1", "hidden")
_LETTER = re.compile(r"\(?([A-Za-z])(?:[.):]\s*(.*))?", re.DOTALL)
_SHARE_OF_A_RIVAL = 0.9


def checked_options(cells: Sequence[Any]) -> list[str] | None:
    texts = [cell_text(cell) for cell in cells]
    while texts and texts[-1] in (None, PLACEHOLDER):
        texts.pop()
    if None in texts:
        raise BadRecord(f"its option {LETTERS[min(texts.index(None), 25)]} is empty, and a later one is not")
    if len(texts) == 1 or len(texts) > len(LETTERS):
        fix = "to leave them out, add --set source.columns.choices=none"
        raise BadRecord(f"a question needs from 2 to {len(LETTERS)} options, and it has {len(texts)}; {fix}")
    return _without_letters([text for text in texts if text]) or None


def _without_letters(options: list[str]) -> list[str]:
    """Options such as "A. red" would be shown under two letters, which a rotation sets apart."""
    lettered = [
        re.fullmatch(rf"\(?{letter}[.):]\s+(.+)", text, re.DOTALL)
        for letter, text in zip(LETTERS, options, strict=False)
    ]
    return [found[1] for found in lettered if found] if all(lettered) else options


class Answered(NamedTuple):
    """An answer as it is written, beside its question's options."""

    written: str
    choices: list[str]

    @property
    def is_withheld(self) -> bool:
        return self.written in _NO_ANSWER and self.written not in self.choices


def _by_letter(row: Answered) -> str | None:
    found = _LETTER.fullmatch(row.written)
    at = LETTERS.index(found[1].upper()) if found else len(LETTERS)
    if not found or at >= len(row.choices):
        return None
    return row.choices[at] if not found[2] or found[2].casefold() == row.choices[at].casefold() else None


def _by_index(row: Answered, first: int) -> str | None:
    digits = re.fullmatch(r"([0-9]{1,2})(?:\.0)?", row.written)
    at = int(digits[1]) - first if digits else -1
    return row.choices[at] if 0 <= at < len(row.choices) else None


def _by_text(row: Answered) -> str | None:
    if row.written in row.choices:
        return row.written
    alike = {option for option in row.choices if option.casefold() == row.written.casefold()}
    return alike.pop() if len(alike) == 1 else None


_FORMS: dict[str, Callable[[Answered], str | None]] = {
    "letter": _by_letter,
    "index": lambda row: _by_index(row, 0),
    "index_from_1": lambda row: _by_index(row, 1),
    "text": _by_text,
}
# Where the rest are letters, an option's text can only be that option, and the reverse. A number could be either.
_STAND_INS = {"letter": _by_text, "text": _by_letter}


def could_name_an_option(row: Answered) -> bool:
    is_a_letter = re.fullmatch(r"\(?[A-Za-z][.)]?", row.written)
    return bool(is_a_letter) or row.is_withheld or any(form(row) for form in _FORMS.values())


def right_options(rows: list[Answered], stated: str | None, usual: str | None, where: str) -> list[str | None]:
    """The text of each row's right option, or None where its answer names none. One form holds for all the rows."""
    if not rows:
        return []
    form = stated or _only_form(rows, usual, where)
    labels = list(map(_FORMS[form], rows))
    if not stated and form in _STAND_INS:
        labels = [label or _STAND_INS[form](row) for label, row in zip(labels, rows, strict=True)]
    if 2 * labels.count(None) > len(rows):
        example = rows[labels.index(None)]
        raise InputError(
            f"In {where}, most answers name none of their options, such as {example.written[:80]!r} among "
            f"{_listed(example)}. Check source.answer_as and source.columns.answer. To leave the options out, add "
            "--set source.columns.choices=none."
        )
    return labels


def _only_form(rows: list[Answered], usual: str | None, where: str) -> str:
    readings = {name: list(map(form, rows)) for name, form in _FORMS.items()}
    fits = {name: len(rows) - labels.count(None) for name, labels in readings.items()}
    most = max(fits.values())
    # A form that fits every row rules out those that do not. Among faulty rows, a near miss may be the true one.
    enough = most if most == len(rows) else _SHARE_OF_A_RIVAL * most
    best, *rivals = sorted((name for name in _FORMS if fits[name] >= enough), key=lambda name: -fits[name])
    if usual in (best, *rivals):
        return str(usual)
    for rival in rivals:
        for row, one, other in zip(rows, readings[best], readings[rival], strict=True):
            if one and other and one != other:
                raise InputError(
                    f"In {where}, the answer {row.written!r} among {_listed(row)} could be {one[:80]!r} or "
                    f"{other[:80]!r}. Add --set source.answer_as=FORM, where FORM is {' or '.join([best, *rivals])}."
                )
    return best


def _listed(row: Answered) -> str:
    return str([option[:40] for option in row.choices])
