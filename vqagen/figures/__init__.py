"""Figures of a score, for a paper and for the report. Each is one column wide, and reads without colour."""

import io
from collections.abc import Iterator
from typing import NamedTuple, cast

import matplotlib.style
from matplotlib import font_manager

from vqagen.core.errors import InputError
from vqagen.evaluation.report import ModelReport, ScoreReport, models_of
from vqagen.evaluation.scope import metric_words, missing_words, scope_words
from vqagen.figures.drops import drops
from vqagen.figures.matrix import matrices
from vqagen.figures.models import clean_against_shifted
from vqagen.figures.severity import severity
from vqagen.figures.style import MOST_MODELS, STYLE, Drawing

_KINDS = {
    "drops": (drops, "predictions for a shifted view"),
    "severity": (severity, "predictions for the image or joint view, under a shift that has severities"),
    "matrix": (matrices, "predictions for the joint view, with shifts on both sides"),
    "models": (clean_against_shifted, "predictions for the clean view and a shifted one"),
}
MAKER = "vqagen plot"
# Without a date, the same score gives the same file.
_METADATA = {"pdf": {"Creator": MAKER, "CreationDate": None}, "png": {"Software": MAKER}, "svg": {"Date": None}}


class Picture(NamedTuple):
    name: str
    caption: str
    files: dict[str, bytes]
    """By format."""


class Pictures(NamedTuple):
    made: list[Picture]
    lacking: dict[str, str]
    """What each of the other kinds needs."""


def check_model_count(count: int) -> None:
    if count > MOST_MODELS:
        raise InputError(f"A figure can tell {MOST_MODELS} models apart, and these are {count}. Give fewer files.")


def _files(drawing: Drawing, formats: tuple[str, ...]) -> Iterator[tuple[str, bytes]]:
    for name in formats:
        drawing.figure.savefig(file := io.BytesIO(), format=name, metadata=_METADATA[name])
        yield name, file.getvalue()


def _with_drawable_names(report: ScoreReport) -> tuple[ScoreReport, list[str]]:
    """A name that the font lacks letters for would be drawn as boxes. It gets a number, which the caption explains."""
    letters = font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap()
    models, sentences = list[ModelReport](), []
    for number, model in enumerate(models_of(report), 1):
        if any(ord(letter) not in letters for letter in model["name"]):
            sentences.append(f"Model {number} is {model['name']}.")
            model = {**model, "name": f"model {number}"}
        models.append(model)
    return cast(ScoreReport, {**models[0], "others": models[1:]}), sentences


def pictures(report: ScoreReport, formats: tuple[str, ...]) -> Pictures:
    check_model_count(len(models_of(report)))
    report, renamings = _with_drawable_names(report)
    scope = f"Lines give 95% intervals. Scored on {scope_words(report)} (metric: {metric_words(report)})."
    ending = " ".join([scope, *renamings, *missing_words(models_of(report))])
    found = Pictures([], {})
    # The default comes first, so that a user's matplotlibrc changes nothing.
    with matplotlib.style.context(["default", STYLE]):
        for kind, (draw, needs) in _KINDS.items():
            made = [Picture(one.name, f"{one.caption} {ending}", dict(_files(one, formats))) for one in draw(report)]
            found.made.extend(made)
            if not made:
                found.lacking[kind] = needs
    return found
