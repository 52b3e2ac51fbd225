"""One page that shows what a build holds, how far it has shifted, and how models fare on it."""

import base64
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vqagen.analysis.report import Analysis
from vqagen.audit.validity import audit_table
from vqagen.checks.strength import wrapper_warnings
from vqagen.dataset.built import Built
from vqagen.dataset.exports.stream import short_signature
from vqagen.dataset.manifest import BUILD_KEY
from vqagen.dataset.placements import mixing_warnings
from vqagen.dataset.strength import dataset_strength, strength_table
from vqagen.evaluation.crossing import crossings
from vqagen.evaluation.paper_tables import ranks_by_drop
from vqagen.evaluation.report import doubts_of, lowers_accuracy, models_of, warnings_of
from vqagen.evaluation.scope import metric_words
from vqagen.evaluation.score import Scored
from vqagen.evaluation.table_choice import score_tables
from vqagen.figures import pictures
from vqagen.pages import exhibits, glossary, page_text, write_page
from vqagen.pages.failures import failures
from vqagen.pages.gallery import Gallery
from vqagen.pages.pairs import pairs
from vqagen.pages.rejects import rejects

MOST_BYTES = 14_500_000
THIN_CELL = 10
"""With fewer questions, one answer moves a cell by more than ten points."""


def _analysis_section(analysis: Analysis) -> dict[str, Any]:
    from vqagen.analysis.summary import feature_model, overall_tables

    charts: dict[str, Mapping[str, float | None]] = {}
    for kind in analysis["mmd"]:
        side, _, level = kind.partition("_")
        by_shift = analysis["by_image_shift"] if side == "image" else analysis["by_question_shift"]
        bars = {name: figures["mmd"][kind] for name, figures in by_shift.items()}
        charts[f"MMD of {side}s, {level} features ({feature_model(analysis, kind)})"] = bars
    charts["BLEU-4 against the source question"] = {n: f["bleu"]["4"] for n, f in analysis["by_question_shift"].items()}
    return {
        "not_computed": analysis["not_computed"],
        "tables": overall_tables(analysis),
        "charts": {title: ranked for title, bars in charts.items() if (ranked := _largest_first(bars))},
    }


def _largest_first(bars: Mapping[str, float | None]) -> dict[str, float]:
    known = {name: value for name, value in bars.items() if value is not None}
    return {name: known[name] for name in sorted(known, key=known.__getitem__, reverse=True)}


def _models_section(corpus: Built, gallery: Gallery, scored: Scored, seed: int) -> dict[str, Any]:
    report, models = scored.report, models_of(scored.report)
    figures = {
        name: {"caption": caption, "url": f"data:image/svg+xml;base64,{base64.b64encode(files['svg']).decode()}"}
        for name, caption, files in pictures(report, ("svg",)).made
    }
    return {
        "names": [model["name"] for model in models],
        "warnings": [*warnings_of(report), *doubts_of(report)],
        "metric": metric_words(report),
        "has_drops": ranks_by_drop(report),
        "worst": [(at, each["shift"]) for at, each in enumerate(report["ranking"], 1) if lowers_accuracy(each)][:3],
        "tables": score_tables(report, ["summary", "drops", "comparison", "measures"]),
        "shift_tables": score_tables(report, ["shifts"]),
        "figures": figures,
        "crossings": crossings(models),
        "thin_cell": THIN_CELL,
        "failures": failures(corpus, gallery, scored, seed),
    }


def write_report(corpus: Built, path: Path, analysis: Analysis | None, scored: Scored | None, seed: int) -> None:
    gallery, acceptance = Gallery(), corpus.manifest.get("acceptance", {})
    reasons = sum((Counter(figures["rejections"]) for figures in acceptance.values()), Counter())
    strength = dataset_strength(corpus.dataset, corpus.manifest)
    values: dict[str, Any] = {
        "models": scored and _models_section(corpus, gallery, scored, seed),
        "pairs": pairs(corpus, gallery, seed),
        "sheets": exhibits.sheets(corpus, gallery, seed),
        "gallery": gallery,
        "glossary": glossary,
        "name": corpus.name,
        "manifest": corpus.manifest,
        "build": short_signature(corpus),
        "build_key": BUILD_KEY,
        "audits": [(audit, audit_table(audit)) for audit in corpus.manifest.get("audits", [])],
        "splits": corpus.splits,
        "acceptance": {shift: figures["rate"] for shift, figures in acceptance.items()},
        "strength": strength_table(strength, acceptance),
        "strength_warnings": wrapper_warnings(strength),
        "device_warnings": mixing_warnings(corpus.manifest.get("devices", {})),
        "reasons": dict(reasons.most_common()),
        "rewrites": exhibits.rewrites(corpus, seed),
        "rejects": rejects(corpus, seed),
        "analysis": analysis and _analysis_section(analysis),
    }
    without_photos = page_text("report", **values)
    gallery.compress(MOST_BYTES - len(without_photos.encode()))
    write_page("report", path, **values)
