"""The tables that score leads with."""

import csv
import io
import json
import re
import shutil
import subprocess
from collections import defaultdict
from statistics import fmean

import pytest

from tests.planted import WEAK, predict
from tests.sources import rows_of
from vqagen import InputError
from vqagen.dataset.built import Built


def figures(cli, *arguments):
    """By the start of a table's title, its row and its column."""
    lines = csv.DictReader(io.StringIO(cli("score", *arguments, "--format=csv").out))
    return {(line["table"].partition(" (")[0], line["row"], line["column"]): line["value"] for line in lines}


def test_the_terminal_names_the_planted_shifts_first_on_one_screen(planted, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    printed = cli("score", planted.dataset, planted.strong)
    lines = printed.out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert lines[1].split() == ["model", "clean", "image", "question", "joint"]
    first = next(at for at, line in enumerate(lines) if line.startswith("shift")) + 2
    assert [line.split()[0] for line in lines[first : first + 2]] == list(WEAK)
    assert "too small" not in printed.err


@pytest.mark.parametrize("views", [("clean", "joint"), ("image", "question")])
def test_the_planted_shifts_lead_with_fewer_views(planted, cli, tmp_path, views):
    file = predict(planted.dataset, tmp_path / "some.jsonl", 1, views)
    report = json.loads(cli("score", planted.dataset, file, "--json").out)
    assert [each["shift"] for each in report["ranking"][:2]] == list(WEAK)
    assert ("Drop by shift" if "clean" in views else "Accuracy by shift") in cli("score", planted.dataset, file).out


def test_a_name_has_one_value_in_every_table(planted, cli):
    found = figures(cli, planted.dataset, planted.strong)
    for view in ("image", "question", "joint"):
        accuracies = {value for (_, row, column), value in found.items() if (row, column) == (view, "accuracy")}
        assert accuracies == {found["Accuracy on 80 questions of val, official rules", "strong", view]}
    drops = {found["Drop by shift, worst first, for strong", "fog", "without risky rows"]}
    assert drops == {found["strong: image view by image shift", "fog", "drop without risky rows"]}


def test_the_drop_with_and_without_risky_rows_is_as_defined(planted, cli):
    corpus, said = Built(planted.dataset), {}
    for line in map(json.loads, planted.strong.read_text().splitlines()):
        said[line["view"], line["id"]] = line["answer"]
    losses = {"all": defaultdict(list), "not risky": defaultdict(list)}
    for row in (row for part in corpus.parts for row in corpus.rows(part, "joint").to_pylist()):
        loss = (said["clean", row["question_id"]] == row["answer"]) - (said["joint", row["id"]] == row["answer"])
        for kind in ("all",) if row["answer_risk"] else losses:
            losses[kind][row["question_id"]].append(100 * loss)
    found = figures(cli, planted.dataset, planted.strong, "--table=drops")
    shown = {
        kind: float(found["Drop from clean on the same questions, in points", f"strong / {kind}", "joint"])
        for kind in losses
    }
    assert shown == pytest.approx({kind: fmean(map(fmean, each.values())) for kind, each in losses.items()}, abs=1e-3)
    assert shown["all"] != shown["not risky"]


def test_the_best_model_is_marked(planted, cli):
    lines = cli("score", planted.dataset, planted.weak, planted.strong, "--table=summary", "--format=markdown").out
    weak, strong = (
        next(line for line in lines.splitlines() if line.startswith(f"| {name}")) for name in ("weak", "strong")
    )
    assert (weak.count("**"), strong.count("**")) == (0, 8)


def test_an_unfinished_file_is_not_marked_as_the_most_robust(planted, cli, tmp_path):
    lines = [line for line in planted.strong.read_text().splitlines() if json.loads(line)["id"] < "1005"]
    (tmp_path / "part.jsonl").write_text("\n".join(lines))
    out = cli("score", planted.dataset, planted.strong, tmp_path / "part.jsonl", "--table=drops", "--format=latex").out
    assert r"\textbf" not in out and re.search(r"part lacks [\d,]+ of its rows", out)


def test_a_model_with_fewer_views_does_not_change_anothers_figures(planted, cli, tmp_path):
    files = [planted.strong, predict(planted.dataset, tmp_path / "joint.jsonl", 1, ["clean", "joint"])]
    alone, together = (figures(cli, planted.dataset, *some, "--table=shifts") for some in (files[:1], files))
    drop = together["Drop by shift, worst first on average", "fog", "strong"]
    assert drop == alone["Drop by shift, worst first, for strong", "fog", "drop"]


def test_a_shift_with_a_few_photos_cannot_lead(planted, cli, tmp_path):
    dataset = shutil.copytree(planted.dataset, tmp_path / "out")
    rows = [row for row in rows_of(dataset) if row["image_shift"] == "pixelate" and int(row["image_id"]) > 1003]
    (tmp_path / "gone.jsonl").write_text("\n".join(json.dumps({"id": row["id"], "reason": "test"}) for row in rows))
    cli("exclude", dataset, tmp_path / "gone.jsonl")
    report = json.loads(cli("score", dataset, predict(dataset, tmp_path / "m.jsonl", 1), "--json").out)
    first, *_, last = report["ranking"]
    assert (first["shift"], last["shift"]) == ("british_critic", "pixelate") and last["mean_drop"] > first["mean_drop"]
    assert "Too few photos (under 30) to rank: pixelate." in report["ranking_warnings"]["shifts"]


def test_a_small_sample_is_warned_of(planted, built, cli, tmp_path):
    file = predict(built, tmp_path / "few.jsonl", 1)
    assert "too small to rank the shifts: it has 10 of the 30 photos" in cli("score", built, file).err
    twins = [predict(planted.dataset, tmp_path / f"{name}.jsonl", 0.8) for name in "ab"]
    assert re.search("rank [ab] above [ab] by accuracy", cli("score", planted.dataset, *twins, "--table=summary").err)
    assert re.search("rank [ab] above [ab] by drop", cli("score", planted.dataset, *twins, "--table=drops").err)
    alike = ["--image-shifts=brightness,contrast,fog", "--question-shifts=american_critic,indian_critic"]
    assert "cannot be told from" in cli("score", planted.dataset, planted.strong, *alike).err


def test_a_table_that_cannot_be_made_is_refused(planted, cli):
    with pytest.raises(InputError, match="--table comparison needs two files"):
        cli("score", planted.dataset, planted.strong, "--table=summary,comparison")
    with pytest.raises(InputError, match="summary"):
        cli("score", planted.dataset, planted.strong, "--table=sumary")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
@pytest.mark.parametrize(("layout", "models", "tables"), [("11pt", 2, "all"), ("twocolumn", 9, "summary,drops,shifts")])
def test_the_latex_compiles_and_fits_the_page(planted, cli, tmp_path, layout, models, tables):
    names = ["50%_of_#1 & {co}~^ λ", *(f"a_long_name-of-checkpoint_{number}000" for number in range(1, models))]
    files = [shutil.copy(planted.weak, tmp_path / f"{name}.jsonl") for name in names]
    latex = cli("score", planted.dataset, *files, "--format=latex", f"--table={tables}").out
    labels = re.findall(r"\\label\{(.*)\}", latex)
    assert "tab:summary" in labels and len(set(labels)) == len(labels) == latex.count(r"\caption")
    start = rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(f"{start}\n{latex}\\end{{document}}")
    run = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    log = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Float too large" not in log
    assert not [points for points in re.findall(r"Overfull .hbox \(([\d.]+)pt", log) if float(points) > 1]
