"""From files of predictions to one report."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from vqagen.core.accuracy import MODES, Mode
from vqagen.core.errors import InputError, unknown
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.views import check_view
from vqagen.evaluation.benchmarks import benchmark_figures
from vqagen.evaluation.corruption_error import corruption_error, corruptions_in
from vqagen.evaluation.diagnosis import Diagnosis
from vqagen.evaluation.exam import Exam, Script, set_exam
from vqagen.evaluation.intervals import Bootstrap, each_question_once, percent
from vqagen.evaluation.keys import KeyChoice
from vqagen.evaluation.marking import Paper, mark, scores
from vqagen.evaluation.predictions import read_predictions
from vqagen.evaluation.provenance import read_provenance
from vqagen.evaluation.report import Difference, Filters, ModelReport, OtherMode, ScoreReport
from vqagen.evaluation.robustness import VIEW_ORDER, Robustness, shifted_rows

WIDE_DIFFERENCE = 2.0


class Reading(NamedTuple):
    """How files are read, and which rows they are scored on."""

    default_view: str = "clean"
    keys: KeyChoice = KeyChoice()
    wanted: RowFilter = RowFilter()
    only_answered: bool = False


class Scored(NamedTuple):
    report: ScoreReport
    exam: Exam
    papers: list[Paper]


_USUAL_READING = Reading()


def _read(corpus: Corpus, paths: list[Path], reading: Reading) -> tuple[Exam, list[Script], list[Any]]:
    """Also returns each file's model, if it is known."""

    @cache
    def question_ids() -> frozenset[str]:
        return frozenset(corpus.question_ids())

    provenances, files = list(map(read_provenance, paths)), []
    for path, provenance in zip(paths, provenances, strict=True):
        # What predict wrote needs no choice of keys, so it can be compared with a file that does.
        keys = KeyChoice() if provenance and len(paths) > 1 else reading.keys
        file = read_predictions(path, keys, check_view(reading.default_view), lambda each: each in question_ids())
        if [each.stem for each in paths].count(path.stem) > 1:
            file.name = str(path)
        files.append(file)
    exam, scripts = set_exam(corpus, files, provenances, reading.wanted, reading.only_answered)
    return exam, scripts, [provenance and provenance.model for provenance in provenances]


def _marked(exam: Exam, scripts: list[Script], mode: Mode) -> list[Paper]:
    keys = exam.keys(mode)
    return [mark(exam, script, keys) for script in scripts]


def _by_other_rules(exam: Exam, papers: list[Paper], mode: Mode) -> list[OtherMode]:
    other: Mode = "lmms-eval" if mode == "official" else "official"
    keys, figures = exam.keys(other), []
    for paper in papers:
        accuracy = {
            view: percent(scores(exam.labels_of(view), marks.answer, paper.replies.texts, keys).mean())
            for view, marks in paper.marks.items()
        }
        figures.append(OtherMode(mode=other, accuracy=accuracy))
    return figures


def score(
    corpus: Corpus,
    paths: list[Path],
    mode: Mode = "official",
    baseline: Path | None = None,
    reading: Reading = _USUAL_READING,
) -> Scored:
    """The report is the first file's. Further files are under `others`, and are compared with it."""
    if mode not in MODES:
        raise unknown("mode", mode, MODES)
    everything = list(dict.fromkeys([*paths, *([baseline] if baseline else [])]))
    exam, scripts, models = _read(corpus, everything, reading)
    marked = _marked(exam, scripts, mode)
    papers = dict(zip(everything, marked, strict=True))
    bootstrap = Bootstrap(exam.photo)
    reports = {}
    by_other_rules = _by_other_rules(exam, marked, mode)
    for (path, paper), script, model, other_mode in zip(papers.items(), scripts, models, by_other_rules, strict=True):
        diagnosis, robustness = Diagnosis(exam, script, paper), Robustness(exam, paper, bootstrap)
        views = {
            view: robustness.view(view, diagnosis.counts_by_view[view]) for view in VIEW_ORDER if view in paper.marks
        }
        report = reports[path] = ModelReport(
            name=paper.name,
            model=model,
            mode=mode,
            splits=exam.splits,
            questions=len(exam.questions),
            sample=exam.sample,
            only_answered=reading.only_answered,
            unlabelled_questions=exam.unlabelled,
            filters=_filters(reading.wanted),
            faults=diagnosis.file_faults,
            answers=diagnosis.answer_faults,
            accuracy={view: figures["accuracy"]["value"] for view, figures in views.items()},
            views=views,
            matrix=robustness.matrix(),
            joint_excess=robustness.joint_excess(),
            consensus=robustness.consensus(),
            benchmark=benchmark_figures(exam, paper, mode),
            other_mode=other_mode,
            warnings=[],
            corruption_error=None,
        )
        report["warnings"] = [f"{paper.name}: {text}." for text in (*diagnosis.warnings(), *_warnings(report))]
    corruptions = corruptions_in(exam)
    if baseline and not (corruptions and "image" in papers[baseline].marks and "image" in papers[paths[0]].marks):
        raise InputError("The corruption error needs both models' predictions on the image view, with corruptions.")
    for report in reports.values():
        report["corruption_error"] = corruption_error(report, reports[baseline] if baseline else None, corruptions)
    first, *rest = dict.fromkeys(paths)
    if baseline and baseline not in paths:
        reports[first]["warnings"] += reports[baseline]["warnings"]
    whole = ScoreReport(
        **reports[first],
        others=[reports[path] for path in rest],
        comparison={papers[path].name: _compared(exam, papers[first], papers[path], bootstrap) for path in rest},
    )
    return Scored(whole, exam, [papers[path] for path in (first, *rest)])


def _filters(wanted: RowFilter) -> Filters:
    return Filters(
        image_shifts=wanted.image_shifts, question_shifts=wanted.question_shifts, skip_risky=wanted.answer_risk is False
    )


def _warnings(report: ModelReport) -> list[str]:
    found = []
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
    return found


def _compared(exam: Exam, first: Paper, other: Paper, bootstrap: Bootstrap) -> dict[str, Difference]:
    """`other` minus `first`, row by row."""
    gains = {
        v: other.marks[v].score - first.marks[v].score for v in VIEW_ORDER if v in first.marks and v in other.marks
    }
    compared: dict[str, Difference] = {}
    for view, gain in gains.items():
        question = exam.rows[view].question
        compared[view] = {"accuracy": bootstrap.percentage(gain, question), "drop": None}
        if view != "clean" and "clean" in gains:
            at = shifted_rows(exam.rows[view])
            change = gains["clean"][question[at]] - gain[at]
            compared[view]["drop"] = bootstrap.percentage(change, question[at], each_question_once(question[at]))
    return compared
