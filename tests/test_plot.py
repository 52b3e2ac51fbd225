import json
import shutil

import pytest
from PIL import Image

from tests.planted import WEAK, predict
from vqagen import InputError
from vqagen.figures.drops import drops
from vqagen.figures.matrix import matrices
from vqagen.figures.models import clean_against_shifted
from vqagen.figures.severity import severity
from vqagen.figures.style import MOST_MODELS, mark_of


@pytest.fixture
def report(planted, cli):
    return json.loads(cli("score", planted.dataset, planted.strong, "--json").out)


def lines_of(axes):
    return [line.get_xydata().tolist() for line in axes.lines]


def test_the_planted_shifts_are_on_top_with_the_figures_of_the_score(report):
    [axes] = next(drops(report)).figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()[:2]] == list(WEAK) and axes.yaxis_inverted()
    drop = report["views"]["image"]["by"]["image_shift"]["pixelate"]["drop"]
    assert axes.patches[0].get_width() == pytest.approx(drop["value"])
    assert [[end, 0] for end in drop["interval"]] in lines_of(axes)


def test_a_severity_curve_starts_from_clean(report):
    pooled, worst, *_ = next(severity(report)).figure.axes
    assert (pooled.get_title(), worst.get_title()) == ("all together", "pixelate")
    cells = report["views"]["image"]["severity_curves"]["pixelate"]
    curve = [[0, report["accuracy"]["clean"]], *([int(level), cell["accuracy"]] for level, cell in cells.items())]
    assert curve in lines_of(worst)


def test_the_matrix_starts_at_its_worst_corner(report):
    axes = next(matrices(report)).figure.axes[0]
    assert [axes.get_yticklabels()[0].get_text(), axes.get_xticklabels()[0].get_text()] == list(WEAK)
    assert axes.collections[0].get_array()[0] == report["matrix"]["pixelate"]["british_critic"]["by_question"]["value"]


def test_a_model_is_placed_by_its_clean_and_shifted_accuracy(report):
    joint = next(clean_against_shifted(report)).figure.axes[-1]
    assert [[report["summary"][view]["accuracy"]["value"] for view in ("clean", "joint")]] in lines_of(joint)


def test_models_differ_without_colour():
    assert (
        len({(mark["marker"], mark["markerfacecolor"] == "white") for mark in map(mark_of, range(MOST_MODELS))}) == 12
    )


def test_plot_writes_each_figure_one_column_wide(planted, cli, tmp_path):
    odd = shutil.copy(planted.weak, tmp_path / "_$x^$.jsonl")
    cli("plot", planted.dataset, planted.strong, odd, f"--out={tmp_path}/figures")
    names = {"drops", "severity", "matrix", "matrix-2", "models"}
    assert {path.name for path in tmp_path.glob("figures/*")} == {
        f"{n}.{kind}" for n in names for kind in ("pdf", "png")
    }
    for name in names:
        assert Image.open(tmp_path / f"figures/{name}.png").width == 990
        assert b"/Type3" not in (tmp_path / f"figures/{name}.pdf").read_bytes()

    file = predict(planted.dataset, tmp_path / "question.jsonl", 1, ["question"])
    printed = cli("plot", planted.dataset, file, f"--out={tmp_path}/figures")
    assert "Accuracy by shift" in printed.out and "Not drawn: matrix, which needs" in printed.err
    assert "this run did not draw: matrix, matrix-2, models, severity." in printed.err


def test_a_name_that_the_font_lacks_is_given_in_the_caption(planted, cli, tmp_path, recwarn):
    file = shutil.copy(planted.weak, tmp_path / "通义千问.jsonl")
    assert "Model 2 is 通义千问." in cli("plot", planted.dataset, planted.strong, file, f"--out={tmp_path}").out
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_two_models_matrices_have_one_order_and_one_scale(planted, cli):
    report = json.loads(cli("score", planted.dataset, planted.strong, planted.weak, "--json").out)
    first, second = (drawing.figure.axes[0] for drawing in matrices(report))
    assert first.collections[0].get_clim() == second.collections[0].get_clim()
    assert str(first.get_xticklabels()) == str(second.get_xticklabels())


def test_what_plot_refuses(planted, cli, tmp_path):
    clean = predict(planted.dataset, tmp_path / "clean.jsonl", 1, ["clean"])
    with pytest.raises(InputError, match="nothing to plot"):
        cli("plot", planted.dataset, clean, f"--out={tmp_path}")
    with pytest.raises(InputError, match="12 models apart"):
        cli("plot", planted.dataset, *(f"{number}.jsonl" for number in range(13)))
    with pytest.raises(InputError, match="takes a folder"):
        cli("plot", planted.dataset, planted.strong, f"--out={tmp_path}/drops.pdf")
    (tmp_path / "models.pdf").write_text("The paper's own diagram")
    with pytest.raises(InputError, match="not a figure that vqagen drew"):
        cli("plot", planted.dataset, planted.strong, f"--out={tmp_path}")
