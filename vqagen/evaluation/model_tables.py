"""The tables that are each about one model."""

from collections.abc import Iterator, Mapping
from typing import Any

from vqagen.core.tables import Table
from vqagen.evaluation.diagnosis import ANSWER_FAULTS
from vqagen.evaluation.report import Group, ModelReport, faulty_rows
from vqagen.evaluation.scope import scope_words

_GROUP_COLUMNS = {
    "coverage": "coverage",
    "accuracy": "accuracy",
    "clean": "clean",
    "drop": "drop",
    "drop_without_risk": "drop without risky rows",
    "flips": "flips",
    "answer_words": "words",
}
_POPE_COLUMNS = {"f1": "F1", "yes_share": "says yes"}
_EXCESS_ROWS = {
    "image_drop": "its image alone",
    "question_drop": "its question alone",
    "joint_drop": "both",
    "excess": "excess",
}


def faults_in(models: list[ModelReport]) -> list[str]:
    """The kinds of faulty row that any of them has."""
    return [kind for kind in ("missing", *ANSWER_FAULTS) if any(faulty_rows(model, kind) for model in models)]


def _groups(title: str, label: str, groups: dict[str, Group]) -> Table:
    present = [key for key in _GROUP_COLUMNS if any(key in group for group in groups.values())]
    pope = _POPE_COLUMNS if any("pope" in group for group in groups.values()) else {}
    rows = [[name, *map(group.get, present), *map(group.get("pope", {}).get, pope)] for name, group in groups.items()]
    return Table(title, [label, *(_GROUP_COLUMNS[key] for key in present), *pope.values()], rows)


def _figures(title: str, figures: Mapping[str, object] | None) -> Iterator[Table]:
    if figures:
        shown = {key: value for key, value in figures.items() if key not in ("name", "by_corruption")}
        yield Table(title, ["measure", "value"], [[key.replace("_", " "), value] for key, value in shown.items()])


def _figures_by(title: str, label: str, figures: Mapping[str, Mapping[str, Any]] | None) -> Iterator[Table]:
    if figures:
        keys = list(dict.fromkeys(key for each in figures.values() for key in each))
        rows = [[name, *map(each.get, keys)] for name, each in figures.items()]
        yield Table(title, [label, *(key.replace("_", " ") for key in keys)], rows)


def measures(report: ModelReport) -> Iterator[Table]:
    """What a benchmark, a metric or a family is judged by, besides accuracy."""
    summary, name = report["summary"], report["name"]
    if report["circular"]:
        rows: list[list[Any]] = [[view, group["accuracy"], group["unrotated"]] for view, group in summary.items()]
        yield Table(f"{name}: every rotation, beside the first alone", ["view", "accuracy", "unrotated"], rows)
    if rows := [[view, *group["pope"].values()] for view, group in summary.items() if "pope" in group]:
        yield Table(f"{name}: finding what is there", ["view", "precision", "recall", "F1", "says yes"], rows)
    yield from _figures_by(f"{name}: logic", "question shift", report["logic"])
    yield from _figures_by(f"{name}: removed objects", "image shift", report["removal"])
    yield from _figures_by(f"{name}: prior gap, val less test in test's mix of types", "view", report["prior_gap"])
    if _has_baseline(report):
        yield from _figures(f"{name}: corruption error", report["corruption_error"])
    if _benchmark_adds_to_accuracy(report):
        yield from _benchmark(report)


def _has_baseline(report: ModelReport) -> bool:
    return "baseline" in (report["corruption_error"] or {})


def _benchmark_adds_to_accuracy(report: ModelReport) -> bool:
    """GQA's headline is of its balanced questions alone."""
    benchmark = report["benchmark"]
    return bool(benchmark and (len(benchmark) > 2 or benchmark["headline"] != report["accuracy"]["clean"]))


def _benchmark(report: ModelReport) -> Iterator[Table]:
    if benchmark := report["benchmark"]:
        yield from _figures(f"{report['name']}: {benchmark['name']}", benchmark)


def _views(report: ModelReport) -> Table:
    faults = faults_in([report])
    header = ["view", "rows", "accuracy", "row mean", "risky rows", *(kind.replace("_", " ") for kind in faults)]
    rows = []
    for view, figures in report["views"].items():
        accuracy = report["summary"][view]["accuracy"] if view in report["summary"] else None
        counts = [figures["risky_rows"], *map(figures["faulty_rows"].get, faults)]
        rows.append([view, figures["rows"], accuracy, figures["accuracy"], *counts])
    note = "Accuracy counts each question once, over its shifted rows. The row mean counts every row once."
    return Table(f"{report['name']}: accuracy on {scope_words(report)}", header, rows, notes=(note,))


def details(report: ModelReport) -> Iterator[Table]:
    views, name = report["views"], report["name"]
    yield _views(report)
    # VQA's own 65 question types are too many for a table.
    if report["metric"] != "vqa" and "clean" in views and len(kinds := views["clean"]["question_types"]) > 1:
        rows: list[list[Any]] = [[kind, accuracy] for kind, accuracy in sorted(kinds.items())]
        yield Table(f"{name}: clean view by question type", ["question type", "accuracy"], rows)
    if shifted := {view: group for view, group in report["summary"].items() if view != "clean"}:
        yield _groups(f"{name}: shifted rows, each question counted once", "view", shifted)
    if excess := report["joint_excess"]:
        rows = [[words, excess[key]] for key, words in _EXCESS_ROWS.items()]
        yield Table(f"{name}: what a joint row loses, beside its two shifts alone", ["under", "points lost"], rows)
    for view, figures in views.items():
        for column, groups in figures["by"].items():
            if groups:
                label = column.replace("_", " ")
                yield _groups(f"{name}: {view} view by {label}", label, groups)
    if not _has_baseline(report):
        yield from _figures(f"{name}: corruption error", report["corruption_error"])
    yield from _figures(f"{name}: consensus among rewrites", report["consensus"])
    if not _benchmark_adds_to_accuracy(report):
        yield from _benchmark(report)


def matrix(report: ModelReport) -> Iterator[Table]:
    if grid := report["matrix"]:
        columns = sorted({column for cells in grid.values() for column in cells})
        rows = [
            [shift, *(cells[column]["by_question"]["value"] if column in cells else None for column in columns)]
            for shift, cells in grid.items()
        ]
        yield Table(f"{report['name']}: joint accuracy, image by question shift", ["image shift", *columns], rows)
