"""A score report as tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from vqagen.core.tables import Table
from vqagen.evaluation.diagnosis import ANSWER_FAULTS
from vqagen.evaluation.report import Filters, Group, ModelReport, ScoreReport

_GROUP_COLUMNS = {
    "coverage": "coverage",
    "accuracy": "accuracy",
    "without_risk": "no risk",
    "clean": "clean",
    "drop": "drop",
    "flips": "flips",
    "answer_words": "words",
}
_POPE_COLUMNS = {"f1": "F1", "yes_share": "says yes"}


def _groups(title: str, label: str, groups: dict[str, Group]) -> Table:
    present = [key for key in _GROUP_COLUMNS if any(key in group for group in groups.values())]
    pope = _POPE_COLUMNS if any("pope" in group for group in groups.values()) else {}
    rows = [[name, *map(group.get, present), *map(group.get("pope", {}).get, pope)] for name, group in groups.items()]
    return Table(title, [label, *(_GROUP_COLUMNS[key] for key in present), *pope.values()], rows)


def metric_words(report: ModelReport) -> str:
    """What a table's figures are, for its title."""
    with_options, words = report["questions_with_options"], [str(report["metric"])]
    if report["metric"] == "choice" and with_options < report["questions"]:
        words.append(f"exact for the {report['questions'] - with_options:,} questions without options")
    elif report["metric"] != "choice" and with_options:
        words.append(f"choice for the {with_options:,} questions with options")
    return ", ".join([*words, *["circular"] * report["circular"]])


def _figures(title: str, figures: Mapping[str, object] | None) -> Iterator[Table]:
    if figures:
        shown = {key: value for key, value in figures.items() if key not in ("name", "by_corruption")}
        yield Table(title, ["measure", "value"], [[key.replace("_", " "), value] for key, value in shown.items()])


def _figures_by(title: str, label: str, figures: Mapping[str, Mapping[str, Any]] | None) -> Iterator[Table]:
    if figures:
        keys = list(dict.fromkeys(key for each in figures.values() for key in each))
        rows = [[name, *map(each.get, keys)] for name, each in figures.items()]
        yield Table(title, [label, *(key.replace("_", " ") for key in keys)], rows)


def _filters(filters: Filters) -> str:
    chosen = [
        f", only {' and '.join(names)}" for names in (filters["image_shifts"], filters["question_shifts"]) if names
    ]
    return "".join(chosen) + ", without risky rows" * filters["skip_risky"]


def _leading(report: ModelReport) -> Iterator[Table]:
    views, name = report["views"], report["name"]
    scope = f"{report['questions']:,} questions of {', '.join(report['splits'])}"
    scope += f", {report['mode']} rules" if report["metric"] == "vqa" else ""
    scope += f", less {report['excluded_rows']:,} excluded rows" if report["excluded_rows"] else ""
    faults = [kind for kind in ("missing", *ANSWER_FAULTS) if any(f["faulty_rows"][kind] for f in views.values())]
    header = ["view", "rows", "accuracy", "risky rows", "without them", *(kind.replace("_", " ") for kind in faults)]
    rows: list[list[Any]] = [
        [view, f["rows"], f["accuracy"], f["risky_rows"], f["without_risk"], *map(f["faulty_rows"].get, faults)]
        for view, f in views.items()
    ]
    yield Table(f"{name}: accuracy on {scope}{_filters(report['filters'])}", header, rows)
    if report["circular"]:
        rows = [[view, figures["accuracy"], figures["unrotated"]] for view, figures in views.items()]
        yield Table(f"{name}: every rotation, beside the first alone", ["view", "accuracy", "unrotated"], rows)
    if pope := {view: figures["pope"] for view, figures in views.items() if "pope" in figures}:
        rows = [[view, *figures.values()] for view, figures in pope.items()]
        yield Table(f"{name}: finding what is there", ["view", "precision", "recall", "F1", "says yes"], rows)
    # VQA's own 65 question types are too many for a table.
    if report["metric"] != "vqa" and "clean" in views and len(kinds := views["clean"]["question_types"]) > 1:
        rows = [[kind, accuracy] for kind, accuracy in sorted(kinds.items())]
        yield Table(f"{name}: clean view by question type", ["question type", "accuracy"], rows)
    if shifted := {view: group for view, figures in views.items() if (group := figures.get("shifted"))}:
        yield _groups(f"{name}: shifted rows, each question counted once", "view", shifted)
    yield from _figures_by(f"{name}: logic", "question shift", report["logic"])
    yield from _figures_by(f"{name}: removed objects", "image shift", report["removal"])
    yield from _figures_by(f"{name}: prior gap, val less test in test's mix of types", "view", report["prior_gap"])


def _one_model(report: ModelReport, detailed: bool) -> Iterator[Table]:
    views, name = report["views"], report["name"]
    yield from _leading(report)
    yield from _figures(f"{name}: joint drop beside the two single drops", report["joint_excess"])
    for view, figures in views.items():
        for column, groups in figures["by"].items():
            label = column.replace("_", " ")
            side = "image" if column == "severity" else column.partition("_")[0]
            # A single view tells of its own side's shifts without the other side's noise.
            if groups and (detailed or view != "joint" or side not in views):
                yield _groups(f"{name}: {view} view by {label}", label, groups)
    if matrix := report["matrix"] if detailed else None:
        columns = sorted({column for cells in matrix.values() for column in cells})
        rows = [
            [shift, *(cells[column]["accuracy"] if column in cells else None for column in columns)]
            for shift, cells in matrix.items()
        ]
        yield Table(f"{name}: joint accuracy, image by question shift", ["image shift", *columns], rows)
    yield from _figures(f"{name}: corruption error", report["corruption_error"])
    yield from _figures(f"{name}: consensus among rewrites", report["consensus"])
    if benchmark := report["benchmark"]:
        yield from _figures(f"{name}: {benchmark['name']}", benchmark)


def score_tables(report: ScoreReport, detailed: bool) -> list[Table]:
    tables = [table for each in (report, *report["others"]) for table in _one_model(each, detailed)]
    rows = [
        [name, view, figures["accuracy"], figures["drop"]]
        for name, views in report["comparison"].items()
        for view, figures in views.items()
    ]
    title = f"Paired difference from {report['name']}"
    if rows:
        tables.append(Table(title, ["model", "view", "accuracy", "drop"], rows))
    return _with_metric(tables, report)


def leading_tables(report: ModelReport) -> list[Table]:
    return _with_metric(_leading(report), report)


def _with_metric(tables: Iterable[Table], report: ModelReport) -> list[Table]:
    return [table._replace(title=f"{table.title} (metric: {metric_words(report)})") for table in tables]
