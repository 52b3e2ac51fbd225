"""The tables of a score, by the names that --table takes."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from vqagen.core.errors import InputError, unknown
from vqagen.core.tables import Table
from vqagen.evaluation import model_tables, paper_tables
from vqagen.evaluation.report import ModelReport, ScoreReport, doubts_of, models_of
from vqagen.evaluation.scope import metric_words


class _Kind(NamedTuple):
    make: Callable[[ScoreReport], Iterable[Table]]
    needs: str = "predictions"
    ranks: str | None = None
    """Its key among the ranking's warnings."""


def _for_each_model(make: Callable[[ModelReport], Iterable[Table]]) -> Callable[[ScoreReport], Iterable[Table]]:
    return lambda report: [table for model in models_of(report) for table in make(model)]


_SHIFTED = "predictions for a shifted view"
_KINDS = {
    "summary": _Kind(paper_tables.summary, ranks="models"),
    "drops": _Kind(paper_tables.drops, "predictions for the clean view and a shifted one", "drops"),
    "worst": _Kind(paper_tables.worst, _SHIFTED, "shifts"),
    "shifts": _Kind(paper_tables.shifts, _SHIFTED, "shifts"),
    "shift-accuracy": _Kind(paper_tables.shift_accuracy, _SHIFTED, "shifts"),
    "comparison": _Kind(paper_tables.comparison, "two files of predictions for the same view"),
    "measures": _Kind(_for_each_model(model_tables.measures), "a benchmark or a family with measures of its own"),
    "details": _Kind(_for_each_model(model_tables.details)),
    "matrix": _Kind(_for_each_model(model_tables.matrix), "predictions for the joint view"),
}
_EVERY_TABLE = [name for name in _KINDS if name != "worst"]
_FOR_A_PAPER = ["summary", "drops", "shifts", "measures"]
USUAL_TABLES = {
    "terminal": ["summary", "drops", "worst", "measures"],
    "markdown": _FOR_A_PAPER,
    "latex": _FOR_A_PAPER,
    "csv": _EVERY_TABLE,
}


def table_names(asked: Sequence[str], format_name: str) -> list[str]:
    for name in asked:
        if name not in (*_KINDS, "all"):
            raise unknown("table", name, [*_KINDS, "all"])
    return _EVERY_TABLE if "all" in asked else list(asked) or USUAL_TABLES[format_name]


def score_tables(report: ScoreReport, names: Sequence[str], required: Collection[str] = ()) -> list[Table]:
    """A table that the predictions cannot fill is left out, unless it is `required`."""
    tables: list[Table] = []
    for name in names:
        made = list(_KINDS[name].make(report))
        if name in required and not made:
            raise InputError(f"--table {name} needs {_KINDS[name].needs}.")
        tables += [table for table in made if table not in tables]
    metric = metric_words(report)
    return [table._replace(title=f"{table.title} (metric: {metric})", interval_digits=1) for table in tables]


def ranking_warnings(report: ScoreReport, names: Sequence[str]) -> list[str]:
    """Those that bear on these tables."""
    return doubts_of(report, {_KINDS[name].ranks for name in names})
