"""From files of predictions to one report."""

from pathlib import Path
from typing import Any, NamedTuple

from vqagen.accuracy import MODES, Mode
from vqagen.corpus import Corpus
from vqagen.errors import InputError, unknown
from vqagen.evaluation.benchmarks import benchmark_figures
from vqagen.evaluation.intervals import Bootstrap, each_question_once, percent
from vqagen.evaluation.marking import Exam, Paper, mark, scores
from vqagen.evaluation.predictions import Predictions, read_predictions
from vqagen.evaluation.robustness import VIEW_ORDER, Robustness, corruption_error, shifted_rows
from vqagen.shards.views import check_view

WIDE_DIFFERENCE = 2.0
_FAULTS = {
    "missing": "rows have no prediction, and score 0",
    "duplicate": "rows have more than one prediction",
    "conflicting": "rows have predictions that disagree, and score 0",
    "unknown": "predictions are for no row that is scored, and are ignored",
}


class Scored(NamedTuple):
    report: dict[str, Any]
    exam: Exam
    papers: list[Paper]


def _read_all(paths: list[Path], view: str) -> list[Predictions]:
    files = [read_predictions(path, check_view(view)) for path in paths]
    stems = [file.name for file in files]
    return [f._replace(name=str(path)) if stems.count(f.name) > 1 else f for f, path in zip(files, paths, strict=True)]


def score(
    corpus: Corpus,
    paths: list[Path],
    mode: Mode = "official",
    baseline: Path | None = None,
    default_view: str = "clean",
    only_answered: bool = False,
) -> Scored:
    """The report is the first file's. Further files are under `others`, and are compared with it."""
    if mode not in MODES:
        raise unknown("mode", mode, MODES)
    everything = list(dict.fromkeys([*paths, *([baseline] if baseline else [])]))
    files = dict(zip(everything, _read_all(everything, default_view), strict=True))
    exam = Exam(corpus, list(files.values()), only_answered)
    keys, bootstrap = exam.keys(mode), Bootstrap(exam.photo)
    papers = {path: mark(exam, predictions, keys) for path, predictions in files.items()}
    other_mode = next(each for each in MODES if each != mode)
    keys = exam.keys(other_mode)  # type: ignore[arg-type]

    reports = {}
    for path, paper in papers.items():
        report = {"name": paper.name, "model": files[path].notes.get("model"), "mode": mode}
        report |= {"splits": exam.splits, "questions": len(exam.questions), "sample": exam.sample}
        report |= {"only_answered": only_answered, "unlabelled_questions": exam.unlabelled, "faults": paper.faults}
        report |= Robustness(exam, paper, bootstrap).report() | {"benchmark": benchmark_figures(exam, paper, mode)}
        otherwise = {view: scores(exam, view, marks.answer, paper.texts, keys) for view, marks in paper.marks.items()}
        report["other_mode"] = {"mode": other_mode, "accuracy": {v: percent(s.mean()) for v, s in otherwise.items()}}
        reports[path] = report
    if baseline and not (corruption_error(reports[baseline], None, None) and "image" in papers[paths[0]].marks):
        raise InputError("The corruption error needs both models' predictions on the image view, with corruptions.")
    for report in reports.values():
        report["corruption_error"] = corruption_error(report, reports.get(baseline), baseline and files[baseline].name)  # type: ignore[arg-type]
        report["warnings"] = _warnings(report)
    first, *rest = dict.fromkeys(paths)
    comparison = {papers[path].name: _compared(exam, papers[first], papers[path], bootstrap) for path in rest}
    whole = reports[first] | {"others": [reports[path] for path in rest], "comparison": comparison}
    if baseline and baseline not in paths:
        whole["warnings"] = [*whole["warnings"], *reports[baseline]["warnings"]]  # type: ignore[misc]
    return Scored(whole, exam, [papers[path] for path in (first, *rest)])


def _warnings(report: dict[str, Any]) -> list[str]:
    found = [
        f"{fault['count']:,} {_FAULTS[kind]}: {', '.join(fault['ids'])}{' ...' * (fault['count'] > len(fault['ids']))}"
        for kind, fault in report["faults"].items()
        if fault["count"]
    ]
    if report["only_answered"]:
        found.append(f"only the {report['questions']:,} questions with a prediction for every row are scored")
    if report["unlabelled_questions"]:
        found.append(f"{report['unlabelled_questions']:,} questions have no answer in the dataset, and are left out")
    other = report["other_mode"]
    gaps = {view: abs(other["accuracy"][view] - value) for view, value in report["accuracy"].items()}
    if gaps and gaps[view := max(gaps, key=gaps.__getitem__)] > WIDE_DIFFERENCE:
        found.append(
            f"{view} accuracy is {report['accuracy'][view]:.2f} by {report['mode']} rules and "
            f'{other["accuracy"][view]:.2f} with --mode {other["mode"]}. Official rules take "Yes." for wrong when '
            'every annotator said "yes"; lmms-eval always normalises'
        )
    return [f"{report['name']}: {text}." for text in found]


def _compared(exam: Exam, first: Paper, other: Paper, bootstrap: Bootstrap) -> dict[str, Any]:
    """`other` minus `first`, row by row."""
    gains = {
        v: other.marks[v].score - first.marks[v].score for v in VIEW_ORDER if v in first.marks and v in other.marks
    }
    compared: dict[str, Any] = {}
    for view, gain in gains.items():
        question = exam.rows[view].question
        compared[view] = {"accuracy": bootstrap.percentage(gain, question), "drop": None}
        if view != "clean" and "clean" in gains:
            at = shifted_rows(exam.rows[view])
            change = gains["clean"][question[at]] - gain[at]
            compared[view]["drop"] = bootstrap.percentage(change, question[at], each_question_once(question[at]))
    return compared
