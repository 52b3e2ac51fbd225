"""Geometric shifts, and stacks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vqagen
from tests.sources import photo, rows_of
from vqagen import InputError
from vqagen.checks.risk import RiskRules
from vqagen.core.codec import MAX_SIDE, decode, is_rgb
from vqagen.core.hashing import derive_seed
from vqagen.core.records import Question
from vqagen.core.settings import Recipe
from vqagen.shifts.geometry.family import STRENGTHS, Geometry
from vqagen.shifts.selection import select_shifts

apply = Geometry(Recipe(), []).apply
SEVERITIES, SEEDS = st.integers(1, 5), st.integers(0, 100)


@given(st.sampled_from(list(STRENGTHS)), SEVERITIES, SEEDS, st.integers(1, 40), st.integers(1, 40))
def test_any_size_works_and_a_seed_repeats(name, severity, seed, height, width):
    pixels = np.asarray(photo(size=(width, height)))
    shifted = apply(pixels, name, severity, seed)
    assert is_rgb(shifted) and np.array_equal(shifted, apply(pixels, name, severity, seed))
    assert name == "rotate" or shifted.shape == pixels.shape


@given(st.sampled_from(["rotate", "perspective", "shrink", "resample"]), SEVERITIES, SEEDS)
def test_all_four_corners_stay_in_the_frame(name, severity, seed):
    pixels = np.zeros((120, 200, 3), np.uint8)
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)]
    pixels[:8, :8], pixels[:8, -8:], pixels[-8:, :8], pixels[-8:, -8:] = colours
    shifted = apply(pixels, name, severity, seed).astype(int)
    assert all((np.abs(shifted - colour).max(axis=2) < 60).any() for colour in colours)


def test_a_rotated_photo_stays_within_the_limit_of_size():
    assert max(apply(np.zeros((1000, MAX_SIDE, 3), np.uint8), "rotate", 1, 0).shape) <= MAX_SIDE


def test_occlusion_covers_its_share_and_grows_with_severity():
    covered = [apply(np.zeros((100, 100, 3), np.uint8), "occlusion", severity, 0) > 0 for severity in range(1, 6)]
    assert [mask.mean() for mask in covered] == list(STRENGTHS["occlusion"])
    assert not (covered[0] & ~covered[4]).any()


@pytest.mark.parametrize(
    ("question", "shift", "risk"),
    [
        ("What is on the left?", "rotate", "position"),
        ("Is the dog on the left?", "shrink", None),
        ("Which way is the dog facing?", "rotate", "direction"),
        ("What is on top of the cake?", "rotate", None),
        ("Is he left handed?", "rotate", None),
        ("What shape is the table?", "perspective", "shape"),
        ("What does the sign say?", "resample", "text"),
        ("这是什么", "occlusion", "occlusion"),
        ("Is it raining?", "rotate+fog", "weather"),
        ("What is on the left?", "fog+rotate", "position"),
        ("What color is the cat?", "fog+rotate", None),
    ],
)
def test_risks(question, shift, risk):
    chosen = select_shifts(Recipe(image_shifts=shift)).images
    rules = RiskRules(Recipe(), chosen, chosen)
    assert rules.risk(rules.about(Question("1", question)), chosen[0], 3) == risk


def test_all_is_still_the_papers_shifts():
    assert [len(side) for side in select_shifts(Recipe())] == [19, 19]


def test_a_stack_is_its_parts_in_order(build, out):
    shifts = "fog,art,fog+rotate,rotate+fog,art+shrink,fog+art,art+cartoon"
    settings = {"output.image_format": "png", "style.weights": "compact"}
    build(image_shifts=shifts, severity="2,4", split="val", limit=1, settings=settings)
    rows = {(row["image_shift"], row["severity"]): row for row in rows_of(out)}
    made = {key: decode(row["image"]["bytes"]).pixels for key, row in rows.items()}
    for severity in (2, 4):
        turned = apply(made["fog", severity], "rotate", severity, derive_seed(0, "1001", "rotate"))
        assert np.array_equal(made["fog+rotate", severity], turned)
        assert not np.array_equal(made["rotate+fog", severity], turned)
        assert np.array_equal(made["art+shrink", severity], apply(made["art", None], "shrink", severity, 0))
        styled = vqagen.ImageShift("art")(made["fog", severity])
        assert np.abs(made["fog+art", severity].astype(int) - styled).max() <= 2
    assert rows["art+cartoon", None]["image_family"] == "stack"
    assert len(list(vqagen.load(out, view="image", image_shifts="fog+rotate"))) == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"image_shifts": "fog+rotat"}, "Did you mean 'rotate'"),
        ({"image_shifts": "fog+remove_counted"}, "Unknown shift to stack"),
        ({"image_shifts": "fog+"}, "Unknown shift to stack"),
        ({"image_shifts": "+".join(["fog"] * 9)}, "limit of 8"),
        ({"question_shifts": "negation+homophones"}, "Only image shifts can be stacked"),
    ],
)
def test_a_bad_stack_is_refused(build, flags, message):
    with pytest.raises(InputError, match=message):
        build(**flags)


def test_a_stack_with_a_held_back_part_is_held_back():
    recipe = Recipe(image_shifts="fog+snow,fog+frost", question_shifts="none", protocol="unseen")
    assert [select_shifts(recipe, split).images[0].name for split in ("train", "val")] == ["fog+snow", "fog+frost"]
