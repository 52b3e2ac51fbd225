"""One page that shows what a build holds, how far it has shifted, and how a model fares on it."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from vqagen.analysis.report import Analysis
from vqagen.audit.validity import audit_table
from vqagen.checks.strength import wrapper_warnings
from vqagen.dataset.built import Built
from vqagen.dataset.exports.stream import short_signature
from vqagen.dataset.manifest import BUILD_KEY
from vqagen.dataset.placements import mixing_warnings
from vqagen.dataset.strength import dataset_strength, strength_table
from vqagen.evaluation.corruption_error import severity_curves
from vqagen.evaluation.report import ModelReport
from vqagen.evaluation.score import Scored
from vqagen.evaluation.summary import leading_tables, metric_words
from vqagen.pages import exhibits, write_page


def _analysis_charts(analysis: Analysis) -> dict[str, dict[str, float]]:
    from vqagen.analysis.summary import feature_model

    charts: dict[str, Mapping[str, float | None]] = {}
    for kind in analysis["mmd"]:
        side, _, level = kind.partition("_")
        by_shift = analysis["by_image_shift"] if side == "image" else analysis["by_question_shift"]
        bars = {name: figures["mmd"][kind] for name, figures in by_shift.items()}
        charts[f"MMD of {side}s, {level} features ({feature_model(analysis, kind)})"] = bars
    charts["BLEU-4 against the source question"] = {n: f["bleu"]["4"] for n, f in analysis["by_question_shift"].items()}
    return {title: ranked for title, bars in charts.items() if (ranked := _largest_first(bars))}


def _largest_first(bars: Mapping[str, float | None]) -> dict[str, float]:
    known = {name: value for name, value in bars.items() if value is not None}
    return {name: known[name] for name in sorted(known, key=known.__getitem__, reverse=True)}


def _curves(report: ModelReport) -> dict[str, list[tuple[int, float]]]:
    """Severity 0 is the clean accuracy."""
    start = [(0, report["accuracy"]["clean"])] if "clean" in report["accuracy"] else []
    curves = severity_curves(report)
    return {name: start + [(int(level), c["accuracy"]) for level, c in cells.items()] for name, cells in curves.items()}


def write_report(corpus: Built, path: Path, analysis: Analysis | None, scored: Scored | None, seed: int) -> None:
    measured = model = None
    if analysis:
        from vqagen.analysis.summary import overall_tables

        measured = {**analysis, "tables": overall_tables(analysis), "charts": _analysis_charts(analysis)}
    if scored:
        model = {
            **scored.report,
            "tables": leading_tables(scored.report),
            "metric_words": metric_words(scored.report),
            "curves": _curves(scored.report),
            "failures": exhibits.worst_failures(corpus, scored),
        }
    pairs, acceptance = exhibits.pairs(corpus, seed), corpus.manifest.get("acceptance", {})
    reasons = sum((Counter(figures["rejections"]) for figures in acceptance.values()), Counter())
    strength = dataset_strength(corpus.dataset, corpus.manifest)
    write_page(
        "report",
        path,
        name=corpus.name,
        manifest=corpus.manifest,
        build=short_signature(corpus),
        build_key=BUILD_KEY,
        audits=[(audit, audit_table(audit)) for audit in corpus.manifest.get("audits", [])],
        splits=corpus.splits,
        acceptance={shift: figures["rate"] for shift, figures in acceptance.items()},
        strength=strength_table(strength, acceptance),
        strength_warnings=wrapper_warnings(strength),
        device_warnings=mixing_warnings(corpus.manifest.get("devices", {})),
        reasons=dict(reasons.most_common()),
        pairs=pairs,
        filters=exhibits.filter_choices(pairs),
        sheets=exhibits.sheets(corpus, seed),
        rewrites=exhibits.rewrites(corpus, seed),
        rejects=exhibits.rejects(corpus, seed),
        analysis=measured,
        model=model,
    )
