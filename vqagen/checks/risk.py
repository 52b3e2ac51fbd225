"""Flagging the image shifts that may change a question's answer, by the rules in `risk_rules.toml`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, ValidationError, field_validator

from vqagen.core.errors import InputError, unknown
from vqagen.core.hashing import digest
from vqagen.core.paths import shipped
from vqagen.core.records import NONE, Question, Shift
from vqagen.core.settings import Recipe, Settings, describe
from vqagen.core.text import tidy
from vqagen.core.toml_files import read_toml


class Rule(Settings):
    risk: str = Field(min_length=1)
    shifts: list[str]
    question: re.Pattern[str]
    unless: re.Pattern[str] | None = None
    min_severity: int = Field(1, ge=1, le=5)
    only_with_color_transfer: bool = False

    @field_validator("question", "unless", mode="before")
    @classmethod
    def _on_whole_words(cls, pattern: str) -> str:
        return rf"(?i)\b(?:{pattern})(?!\w)"

    def fits_question(self, question: str) -> bool:
        return bool(self.question.search(question)) and not (self.unless and self.unless.search(question))


class _File(Settings):
    rules: list[Rule]


class _GeometryFile(_File):
    treated_as: dict[str, str]


class Sensitivity(NamedTuple):
    """What about one question a shift could spoil."""

    rules: list[Rule]
    has_small_text: bool


@cache
def _severities_that_spare_text() -> dict[str, int]:
    return read_toml(shipped("checks", "small_text.toml"), "risk rules")["highest_safe_severity"]


DETAIL_FINGERPRINT = "the risk rules for fine detail"


@cache
def detail_rules() -> list[Rule]:
    table = read_toml(shipped("checks", "detail_risks.toml"), "risk rules")
    by_severity = defaultdict(list)
    for shift, severity in table["wiped_out_from"].items():
        by_severity[severity].append(shift)
    subjects = [
        Rule(**subject, shifts=shifts, min_severity=severity)
        for subject in table["subjects"]
        for severity, shifts in by_severity.items()
    ]
    return subjects + [Rule(**rule) for rule in table["rules"]]


def rules_digest(rules: Sequence[Rule]) -> str:
    return digest([rule.model_dump(mode="json") for rule in rules])


def _read(path: Path) -> list[Rule]:
    try:
        return _File.model_validate(read_toml(path, "risk rules")).rules
    except ValidationError as error:
        raise InputError(f"In the risk rules {path}, {describe(error)}.") from None


class RiskRules:
    def __init__(
        self, recipe: Recipe, image_shifts: Sequence[Shift], chosen: Sequence[Shift] = (), of_detail: bool = True
    ) -> None:
        """The user's own rules may name only `image_shifts`, or their families. The build makes `chosen`."""
        own = _read(Path(recipe.risk.file)) if recipe.risk.file else []
        self.rules = own + _read(shipped("checks", "risk_rules.toml"))
        self._treated_as: dict[str, str] = {}
        # A rerun must have the same rules, so a build that has no use for these goes without them.
        if any(part.family == "geometry" for shift in chosen for part in (shift, *shift.parts)):
            geometry = _GeometryFile(**read_toml(shipped("checks", "geometry_risks.toml"), "risk rules"))
            self.rules += geometry.rules
            self._treated_as = geometry.treated_as
        self._of_detail = detail_rules() if of_detail else []
        self._keeps_colors = recipe.style.keep_colors
        known = [*dict.fromkeys(shift.family for shift in image_shifts), *(shift.name for shift in image_shifts)]
        for name in (name for rule in own for name in rule.shifts if name not in known):
            raise unknown(f"shift in {recipe.risk.file}:", name, known)

    def about(self, question: Question) -> Sensitivity:
        """The options may be all that says what is asked: "Which is true? A. It is foggy."."""
        texts = [tidy(text) for text in (question.text, *(question.choices or ()))]
        fitting = [rule for rule in (*self.rules, *self._of_detail) if any(map(rule.fits_question, texts))]
        return Sensitivity(fitting, question.has_small_text)

    def risk(self, about: Sensitivity, shift: Shift, severity: int | None) -> str | None:
        """A stack has the risks of all its parts."""
        holding = (
            rule for rule in about.rules if any(self._holds(rule, part, severity) for part in (shift, *shift.parts))
        )
        rule = next(holding, None)
        if about.has_small_text and shift.name != NONE and (rule is None or rule in self._of_detail):
            spares_text = severity is not None and severity <= _severities_that_spare_text().get(shift.name, 0)
            if not spares_text:
                return "text"
        return rule.risk if rule else None

    def _holds(self, rule: Rule, shift: Shift, severity: int | None) -> bool:
        harmless_style = shift.family == "style" and rule.only_with_color_transfer and self._keeps_colors
        # In a stack, a style has a severity beside it that is not its own.
        too_mild = shift.family != "style" and severity is not None and severity < rule.min_severity
        names = {shift.name, shift.family, self._treated_as.get(shift.name)}
        return not names.isdisjoint(rule.shifts) and not (harmless_style or too_mild)
