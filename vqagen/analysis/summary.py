"""An analysis as tables."""

from typing import Any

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


def feature_model(report: dict[str, Any], kind: str) -> str | None:
    if kind == "question_syntactic":
        return "20 counts"
    return report["models"].get("image" if kind.startswith("image") else "text")


def overall_tables(report: dict[str, Any]) -> list[Table]:
    rows = [[kind, feature_model(report, kind), value, report["mmd_p"][kind]] for kind, value in report["mmd"].items()]
    title = f"{report['dataset']}: squared MMD from the clean counterpart, on {report['rows']:,} rows"
    wording = [[f"BLEU-{n}", score] for n, score in report["bleu"].items()] + [["METEOR", report["meteor"]]]
    wording += [[f"{key}, {side}", report[key][side]] for key in ("length", "vocabulary") for side in report[key]]
    wording += [[key.replace("_", " "), value] for key, value in report["diversity"].items() if key != "persona_pairs"]
    fidelity = [[label, report[key]] for key, label in _FIDELITY.items() if key in report]
    return [
        Table(title, ["features", "model", "MMD", "p"], rows, 4),
        Table("Rewrites", ["measure", "value"], wording, 3),
        *([Table(f"Images, by {report['models']['fidelity']}", ["measure", "value"], fidelity, 3)] if fidelity else []),
    ]


def analysis_tables(report: dict[str, Any]) -> list[Table]:
    tables = overall_tables(report)
    fidelity = [key for key in ("kid", "inception_score", "kernel_distance", "classifier_score") if key in report]
    for label in ("image_shift", "severity"):
        rows = [[n, f["images"], *f["mmd"].values(), *map(f.get, fidelity)] for n, f in report[f"by_{label}"].items()]
        header = [label.replace("_", " "), "images", "MMD high", "MMD low", *map(_FIDELITY.__getitem__, fidelity)]
        tables.append(Table(f"By {header[0]}", header, rows, 4))
    rows = [
        [name, f["questions"], *f["mmd"].values(), f["bleu"]["1"], f["bleu"]["4"], f["meteor"], f["length"]["shifted"]]
        for name, f in report["by_question_shift"].items()
    ]
    header = ["question shift", "questions", "MMD semantic", "MMD syntactic", "BLEU-1", "BLEU-4", "METEOR", "words"]
    tables.append(Table("By question shift", header, rows, 3))
    tables.append(strength_table(report["strength"], report["acceptance"]))
    for kind, matrix in report.get("gaps", {}).items():
        rows = [[name, *((gaps.get(other) or {}).get("mmd") for other in matrix)] for name, gaps in matrix.items()]
        tables.append(Table(f"Gaps in {kind} ({feature_model(report, kind)})", ["dataset", *matrix], rows, 4))
    return [table for table in tables if table.rows]
