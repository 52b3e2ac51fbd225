"""An analysis as tables."""

from typing import Any

from vqagen.analysis.report import Analysis, ImageFigures, QuestionFigures
from vqagen.core.tables import Table
from vqagen.dataset.strength import strength_table

_FIDELITY = {
    "fid": "FID",
    "kid": "KID",
    "inception_score": "Inception Score",
    "clean_inception_score": "Inception Score, clean",
    "frechet_distance": "Frechet distance",
    "kernel_distance": "kernel distance",
    "classifier_score": "classifier score",
    "clean_classifier_score": "classifier score, clean",
}


def feature_model(report: Analysis, kind: str) -> str | None:
    if kind == "question_syntactic":
        return "20 counts"
    return report["models"].get("image" if kind.startswith("image") else "text")


def overall_tables(report: Analysis) -> list[Table]:
    rows = [[kind, feature_model(report, kind), value, report["mmd_p"][kind]] for kind, value in report["mmd"].items()]
    title = f"{report['dataset']}: squared MMD from the clean counterpart, on {report['rows']:,} rows"
    tables = [Table(title, ["features", "model", "MMD", "p"], rows, 4), _wording_table(report)]
    if fidelity := [[label, report.get(key)] for key, label in _FIDELITY.items() if key in report]:
        tables.append(Table(f"Images, by {report['models']['fidelity']}", ["measure", "value"], fidelity, 3))
    return tables


def _wording_table(report: Analysis) -> Table:
    rows: list[list[Any]] = [[f"BLEU-{n}", score] for n, score in report["bleu"].items()]
    rows.append(["METEOR", report["meteor"]])
    rows += [[f"length, {side}", value] for side, value in report["length"].items()]
    rows += [[f"vocabulary, {side}", value] for side, value in report["vocabulary"].items()]
    rows += [[key.replace("_", " "), value] for key, value in report["diversity"].items() if key != "persona_pairs"]
    return Table("Rewrites", ["measure", "value"], rows, 3)


def _image_table(report: Analysis, label: str, groups: dict[str, ImageFigures]) -> Table:
    fidelity = [key for key in ("kid", "inception_score", "kernel_distance", "classifier_score") if key in report]
    rows = [[name, each["images"], *each["mmd"].values(), *map(each.get, fidelity)] for name, each in groups.items()]
    return Table(
        f"By {label}", [label, "images", "MMD high", "MMD low", *(_FIDELITY[key] for key in fidelity)], rows, 4
    )


def _question_table(groups: dict[str, QuestionFigures]) -> Table:
    rows = []
    for name, each in groups.items():
        overlap = [each["bleu"]["1"], each["bleu"]["4"], each["meteor"], each["length"]["shifted"]]
        rows.append([name, each["questions"], *each["mmd"].values(), *overlap])
    header = ["question shift", "questions", "MMD semantic", "MMD syntactic", "BLEU-1", "BLEU-4", "METEOR", "words"]
    return Table("By question shift", header, rows, 3)


def analysis_tables(report: Analysis) -> list[Table]:
    tables = [
        *overall_tables(report),
        _image_table(report, "image shift", report["by_image_shift"]),
        _image_table(report, "severity", report["by_severity"]),
        _question_table(report["by_question_shift"]),
        strength_table(report["strength"], report["acceptance"]),
    ]
    for kind, matrix in report.get("gaps", {}).items():
        rows = [
            [name, *(tested["mmd"] if tested else None for tested in map(gaps.get, matrix))]
            for name, gaps in matrix.items()
        ]
        tables.append(Table(f"Gaps in {kind} ({feature_model(report, kind)})", ["dataset", *matrix], rows, 4))
    return [table for table in tables if table.rows]
