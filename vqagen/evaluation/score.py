"""From files of predictions to one report."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyarrow.compute as pc

from vqagen.core.errors import InputError, unknown
from vqagen.core.metrics.accuracy import MODES, Mode
from vqagen.core.metrics.keys import METRICS, Metric, Scoring
from vqagen.dataset.corpus import Corpus
from vqagen.dataset.folder import split_of
from vqagen.dataset.row_filter import RowFilter
from vqagen.dataset.views import check_view
from vqagen.evaluation.benchmarks import benchmark_figures
from vqagen.evaluation.corruption_error import corruption_error, corruptions_in
from vqagen.evaluation.diagnosis import Diagnosis
from vqagen.evaluation.exam import Exam, Script, set_exam
from vqagen.evaluation.intervals import Bootstrap, percent
from vqagen.evaluation.keys import KeyChoice
from vqagen.evaluation.logic import LogicExam
from vqagen.evaluation.marking import Paper, mark
from vqagen.evaluation.predictions import read_predictions
from vqagen.evaluation.prior_gap import prior_gaps
from vqagen.evaluation.provenance import read_provenance
from vqagen.evaluation.ranking import differences, doubts_about_best, rank_shifts
from vqagen.evaluation.removal import removal_figures
from vqagen.evaluation.report import Filters, ModelReport, OtherMode, ScoreReport
from vqagen.evaluation.robustness import VIEW_ORDER, Robustness
from vqagen.sources.base import require_yes_or_no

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


def _read(
    corpus: Corpus, paths: list[Path], reading: Reading, scoring: Scoring
) -> tuple[Exam, list[Script], list[Any]]:
    """Also returns each file's model, if it is known."""

    @cache
    def question_ids() -> frozenset[str]:
        return frozenset(corpus.question_ids())

    has_options = corpus.has_options
    provenances, files = list(map(read_provenance, paths)), []
    for path, provenance in zip(paths, provenances, strict=True):
        # What predict wrote needs no choice of keys, so it can be compared with a file that does.
        keys = KeyChoice() if provenance and len(paths) > 1 else reading.keys
        view = check_view(reading.default_view)
        file = read_predictions(path, keys, view, lambda each: each in question_ids(), has_options)
        if [each.stem for each in paths].count(path.stem) > 1:
            file.name = str(path)
        files.append(file)
    exam, scripts = set_exam(corpus, files, provenances, reading.wanted, reading.only_answered, scoring)
    _require_fitting_metric(exam)
    return exam, scripts, [provenance and provenance.model for provenance in provenances]


def _chosen_scoring(usual: Scoring, metric: str | None, mode: str | None) -> Scoring:
    if metric not in (None, *METRICS):
        raise unknown("metric", str(metric), METRICS)
    if mode not in (None, *MODES):
        raise unknown("mode", str(mode), MODES)
    return usual._replace(metric=cast(Metric, metric or usual.metric), mode=cast(Mode, mode or usual.mode))


def _require_fitting_metric(exam: Exam) -> None:
    if exam.scoring.metric == "pope":
        require_yes_or_no(exam.questions.filter(~exam.has_options)["answer"].unique().to_pylist(), "--metric NAME")
    if exam.scoring.metric == "choice" != exam.corpus.scoring.metric and not exam.has_options.any():
        raise InputError(f"No question of {exam.corpus.name} has options. Choose another --metric, or build it again.")


def _marked(exam: Exam, scripts: list[Script], mode: Mode) -> list[Paper]:
    keys = exam.keys(mode)
    return [mark(exam, script, keys) for script in scripts]


def _by_other_rules(exam: Exam, scripts: list[Script], papers: list[Paper]) -> list[OtherMode]:
    """The mode matters only to the vqa metric."""
    other: Mode = "lmms-eval" if exam.scoring.mode == "official" else "official"
    keys, figures = exam.keys(other) if exam.scoring.metric == "vqa" else None, []
    for script, paper in zip(scripts, papers, strict=True):
        marks = (mark(exam, script, keys) if keys else paper).marks
        figures.append(
            OtherMode(mode=other, accuracy={view: percent(each.score.mean()) for view, each in marks.items()})
        )
    return figures


def score(
    corpus: Corpus,
    paths: list[Path],
    mode: str | None = None,
    baseline: Path | None = None,
    reading: Reading = _USUAL_READING,
    metric: str | None = None,
) -> Scored:
    """The report is the first file's. Further files are under `others`, and are compared with it."""
    scoring = _chosen_scoring(corpus.scoring, metric, mode)
    everything = list(dict.fromkeys([*paths, *([baseline] if baseline else [])]))
    exam, scripts, models = _read(corpus, everything, reading, scoring)
    marked = _marked(exam, scripts, scoring.mode)
    papers = dict(zip(everything, marked, strict=True))
    bootstrap = Bootstrap(exam.photo)
    logic = LogicExam(exam, bootstrap)
    reports = {}
    by_other_rules = _by_other_rules(exam, scripts, marked)
    for (path, paper), script, model, other_mode in zip(papers.items(), scripts, models, by_other_rules, strict=True):
        diagnosis, robustness = Diagnosis(exam, script, paper), Robustness(exam, paper, bootstrap, script.is_circular)
        views = {
            view: robustness.view(view, diagnosis.counts_by_view[view]) for view in VIEW_ORDER if view in paper.marks
        }
        report = reports[path] = ModelReport(
            name=paper.name,
            model=model,
            metric="choice" if exam.has_options.all() else scoring.metric,
            circular=script.is_circular,
            questions_with_options=int(exam.has_options.sum()),
            mode=scoring.mode,
            splits=exam.splits,
            questions=len(exam.questions),
            sample=exam.sample,
            only_answered=reading.only_answered,
            unlabelled_questions=exam.unlabelled,
            excluded_rows=sum(split_of(part) in exam.splits for part, _ in corpus.excluded_rows()),
            filters=_filters(reading.wanted),
            faults=diagnosis.file_faults,
            answers=diagnosis.answer_faults,
            accuracy={view: figures["accuracy"]["value"] for view, figures in views.items()},
            summary=robustness.summary(views),
            views=views,
            matrix=robustness.matrix(),
            joint_excess=robustness.joint_excess(),
            consensus=robustness.consensus(),
            logic=logic.figures(paper),
            removal=removal_figures(exam, paper, bootstrap),
            prior_gap=prior_gaps(exam, paper, bootstrap),
            benchmark=benchmark_figures(exam, paper, scoring.mode),
            other_mode=other_mode,
            warnings=[],
            corruption_error=None,
        )
        report["warnings"] = [f"{paper.name}: {text}." for text in (*diagnosis.warnings(), *_warnings(report, exam))]
    corruptions = corruptions_in(exam)
    if baseline and not (corruptions and "image" in papers[baseline].marks and "image" in papers[paths[0]].marks):
        raise InputError("The corruption error needs both models' predictions on the image view, with corruptions.")
    for report in reports.values():
        report["corruption_error"] = corruption_error(report, reports[baseline] if baseline else None, corruptions)
    first, *rest = dict.fromkeys(paths)
    if baseline and baseline not in paths:
        reports[first]["warnings"] += reports[baseline]["warnings"]
    compared = [papers[path] for path in (first, *rest)]
    ranking, doubts = rank_shifts(exam, compared, bootstrap)
    whole = ScoreReport(
        **reports[first],
        others=[reports[path] for path in rest],
        comparison={paper.name: differences(exam, compared[0], paper, bootstrap) for paper in compared[1:]},
        ranking=ranking,
        ranking_warnings={
            "shifts": doubts,
            "models": doubts_about_best(exam, compared, bootstrap, by_drop=False),
            "drops": doubts_about_best(exam, compared, bootstrap, by_drop=True),
        },
    )
    return Scored(whole, exam, compared)


def _filters(wanted: RowFilter) -> Filters:
    return Filters(
        image_shifts=wanted.image_shifts, question_shifts=wanted.question_shifts, skip_risky=wanted.answer_risk is False
    )


def _lacks_its_options(exam: Exam) -> bool:
    """The first release kept the columns A and B as metadata, and dropped lists of options."""
    if exam.has_options.any() or exam.scoring.metric != "vqa":
        return False
    labels = exam.questions["answer"]
    return 2 * pc.sum(pc.match_substring_regex(labels, "^[A-H]$")).as_py() > len(labels) > 1


def _warnings(report: ModelReport, exam: Exam) -> list[str]:
    found = []
    if _lacks_its_options(exam):
        found.append(
            "most labels are letters, yet no question has options. If it is multiple choice, build it again with "
            "--overwrite, so that models are shown them and replies are read as options"
        )
    if exam.scoring.metric != report["metric"]:
        found.append(f"every question has options, so the metric is choice, and not {exam.scoring.metric}")
    if exam.scoring.circular and not report["circular"]:
        found.append("this benchmark's published scores are circular, and so lower. Add --circular to predict")
    if exam.corpus.has_changed_priors and len(report["splits"]) > 1:
        found.append("the accuracies pool splits with other priors. For that under changed priors, add --split test")
    if report["only_answered"]:
        found.append(f"only the {report['questions']:,} questions with a prediction for every row are scored")
    if report["unlabelled_questions"]:
        found.append(f"{report['unlabelled_questions']:,} questions have no answer in the dataset, and are left out")
    other = report["other_mode"]
    gaps = {view: abs(other["accuracy"][view] - value) for view, value in report["accuracy"].items()}
    # A benchmark that always normalises has no other rules to be compared with.
    if (
        gaps
        and exam.corpus.scoring.mode == "official"
        and gaps[view := max(gaps, key=gaps.__getitem__)] > WIDE_DIFFERENCE
    ):
        figure = "accuracy" if view == "clean" else "row mean"
        found.append(
            f"{view} {figure} is {report['accuracy'][view]:.2f} by {report['mode']} rules and "
            f'{other["accuracy"][view]:.2f} with --mode {other["mode"]}. Official rules take "Yes." for wrong when '
            'every annotator said "yes"; lmms-eval always normalises'
        )
    return found
