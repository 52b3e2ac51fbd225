from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from skimage import data as photos

import vqagen
from tests.sources import photo
from vqagen.shifts.corruption.catalog import ALL_CORRUPTIONS

EXACT = (
    "defocus_blur",
    "zoom_blur",
    "brightness",
    "contrast",
    "pixelate",
    "jpeg_compression",
    "gaussian_blur",
    "saturate",
)
RANDOM = [name for name in ALL_CORRUPTIONS if name not in EXACT]
# Enough draws for the mean of each statistic to settle; frost and fog vary most from draw to draw.
DRAWS = {"frost": 300, "fog": 500, "spatter": 120, "snow": 40, "motion_blur": 80, "elastic_transform": 30}
CLEAN = np.asarray(photo(0, (128, 96)))


@pytest.mark.parametrize("name", EXACT)
def test_within_two_levels_of_the_reference(name):
    noise = np.random.default_rng(0).integers(256, size=(33, 1500, 3), dtype=np.uint8)
    for image in (CLEAN, photos.coffee()[100:211, 150:247], noise, np.zeros((40, 32, 3), np.uint8), CLEAN | 255):
        for severity in range(1, 6):
            ours, reference = (vqagen.corrupt(image, name, severity, engine=e) for e in ("fast", "reference"))
            assert np.abs(ours.astype(int) - reference).max() <= 2
            assert reference.flags.writeable


def test_zoom_blur_keeps_the_black_edges_that_some_sizes_get():
    for side in range(32, 110):
        image = np.full((side, 32, 3), 250, np.uint8)
        ours, reference = (vqagen.corrupt(image, "zoom_blur", 2, engine=e) for e in ("fast", "reference"))
        assert np.abs(ours.astype(int) - reference).max() <= 2


@cache
def statistics(name, severity, engine):
    """Each draw's mean, RMSE from the clean photo, root gradient energy, and slope on the clean photo.

    Only the slope tells frost's severities 3 and 4 apart, whose difference is small beside its textures'.
    """
    rows = []
    for seed in range(DRAWS.get(name, 10)):
        image = vqagen.corrupt(CLEAN, name, severity, seed, engine=engine).astype(np.float32)
        energy = sum(np.square(np.diff(image, axis=axis)).mean() for axis in (0, 1))
        slope = np.cov(image.ravel(), CLEAN.ravel())[0, 1] / CLEAN.var()
        rows.append([image.mean(), np.sqrt(np.square(image - CLEAN).mean()), np.sqrt(energy), slope])
    return np.array(rows)


def matches(ours, reference):
    standard_error = np.sqrt((ours.var(axis=0) + reference.var(axis=0)) / len(ours))
    allowed = 3.3 * standard_error + 0.005 * reference.mean(axis=0)
    return bool((np.abs(ours.mean(axis=0) - reference.mean(axis=0)) <= allowed).all())


@pytest.mark.parametrize("name", RANDOM)
def test_distribution_matches_the_reference_and_not_the_next_severity(name):
    for severity in range(1, 6):
        reference = statistics(name, severity, "reference")
        assert matches(statistics(name, severity, "fast"), reference), severity
        for wrong in {severity - 1, severity + 1} & {1, 2, 3, 4, 5}:
            assert not matches(statistics(name, wrong, "fast"), reference), (severity, wrong)


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_the_seed_alone_decides_even_across_threads(engine):
    def run(name, seed=2**60):
        return vqagen.corrupt(CLEAN, name, 3, seed, engine=engine).tobytes()

    np.random.seed(1)
    alone = [run(name) for name in RANDOM]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, RANDOM * 3)) == alone * 3
    assert all(run(name, seed=5) != result for name, result in zip(RANDOM, alone, strict=True))
    assert np.random.random() == np.random.RandomState(1).random()


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 5))
@example(1, 1, 5)
@example(1, 3000, 4)
@example(3000, 2, 1)
def test_any_size_works_and_the_input_is_untouched(height, width, severity):
    image = np.random.default_rng(height).integers(256, size=(width, height, 3), dtype=np.uint8).swapaxes(0, 1)
    before = image.copy()
    for name in ALL_CORRUPTIONS:
        result = vqagen.corrupt(image, name, severity)
        assert (result.shape, result.dtype, result.flags.writeable) == (image.shape, np.uint8, True)
        assert not np.shares_memory(result, image)
    assert (image == before).all()


@pytest.mark.parametrize("name", [name for name in ALL_CORRUPTIONS if "blur" in name] + ["elastic_transform"])
def test_blurring_one_pixel_keeps_it(name):
    assert np.abs(vqagen.corrupt(np.full((1, 1, 3), 200, np.uint8), name, 5).astype(int) - 200).max() <= 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((CLEAN, "fogg"), "Did you mean"),
        ((CLEAN, "fog", 0), "severity"),
        ((CLEAN, "fog", 3, -1), "seed"),
        ((CLEAN / 255, "fog"), "uint8"),
        ((CLEAN[..., 0], "fog"), "shape"),
        ((CLEAN[:0], "fog"), "Each side"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(vqagen.InputError, match=message):
        vqagen.corrupt(*arguments)
