"""Users' shifts as FILE.py:FUNCTION, and `vqagen.ImageShift`."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import vqagen
from tests.sources import photo, rows_of
from vqagen import InputError
from vqagen.core.codec import decode
from vqagen.core.recipe import load_recipe
from vqagen.core.settings import Recipe
from vqagen.shifts.selection import select_shifts

CODE = """
def negative(pixels, severity, rng):
    return 255 - pixels

def half(pixels, severity, rng):
    return pixels[::2, ::2]

def floats(pixels, severity, rng):
    return pixels / 255

def rotate(pixels, severity, rng):
    return pixels

def shout(question, rng):
    return question.upper()

def unrelated(question, rng):
    return "Who painted the old bridge?"
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Named from a working folder that the workers do not have."""
    (tmp_path / "c++").mkdir()
    (tmp_path / "c++/mine.py").write_text(CODE)
    monkeypatch.chdir(tmp_path / "c++")
    return tmp_path / "c++/mine.py"


def test_image_shifts_from_a_file_build_stack_and_resume(build, out, mine):
    options = {
        "image_shifts": "mine.py:negative,mine.py:half+mine.py:negative",
        "settings": {"output.image_format": "png"},
    }
    first = build(**options)
    for row in rows_of(out):
        source, shifted = (decode(row[column]["bytes"]).pixels for column in ("source_image", "image"))
        step = {"negative": 1, "half+negative": 2}[row["image_shift"]]
        assert np.array_equal(shifted, 255 - source[::step, ::step])
    mine.write_text(f"# A comment changes nothing.{CODE}")
    assert build(**options) == first
    mine.write_text(CODE.replace("255 - pixels", "254 - pixels"))
    with pytest.raises(InputError, match="the code behind the image shift negative changed"):
        build(**options)


def test_one_question_shift_skips_the_guard_and_the_other_does_not(build, out, mine):
    manifest = build(
        question_shifts="mine.py:shout,mine.py:unrelated", limit=1, settings={"guard.skip": "mine.py:shout"}
    )
    assert {(row["question_shift"], row["question_family"]) for row in rows_of(out)} == {("shout", "unguarded")}
    assert all(row["question"] == row["source_question"].upper() for row in rows_of(out))
    assert manifest["acceptance"]["unrelated"]["accepted"] == 0
    assert "No guard checked `shout`" in (out / "README.md").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_shifts": "mine.py"}, "Say which function"),
        ({"image_shifts": "mine.py:absent"}, "no function or class called absent"),
        ({"image_shifts": "absent.py:negative"}, "Cannot load"),
        ({"image_shifts": "mine.py:floats"}, "floats must return"),
        ({"image_shifts": "mine.py:shout"}, r"shout\(pixels, severity, rng\) raised TypeError"),
        ({"image_shifts": "mine.py:rotate"}, "has the name of another shift"),
        ({"image_shifts": "mine.py:half,other.py:half"}, "two shifts one name"),
        ({"question_shifts": "mine.py:negation"}, "has the name of another shift"),
        ({"question_shifts": "translation", "settings": {"guard.skip": "translation_1"}}, "your own question shifts"),
    ],
)
def test_a_bad_shift_is_refused_before_any_work(build, out, mine, options, message):
    with pytest.raises(InputError, match=message):
        build(**options)
    assert not out.exists()


def test_a_recipes_files_are_relative_to_it(tmp_path):
    (tmp_path / "recipe.toml").write_text('image_shifts = ["fog+mine.py:half", "package.module:f"]')
    assert load_recipe(str(tmp_path / "recipe.toml")).image_shifts == (
        f"fog+{tmp_path}/mine.py:half",
        "package.module:f",
    )


@pytest.mark.parametrize("name", ["shrink", "geometry", "stack"])
def test_a_users_style_keeps_a_name_that_vqagen_has_since_taken(name):
    [shift] = select_shifts(Recipe(image_shifts=name, style={"images": {name: "ink.png"}})).images
    assert shift.family == "style"


PIXELS = np.asarray(photo())
TENSOR = torch.from_numpy(PIXELS.copy()).permute(2, 0, 1)


@pytest.mark.parametrize(
    "image", [photo(), PIXELS, PIXELS.astype(np.float32) / 255, TENSOR, TENSOR.double() / 255, tv_tensors.Image(TENSOR)]
)
def test_each_kind_of_image_comes_back_as_it_went_in(image):
    shifted = vqagen.ImageShift("gaussian_noise+rotate", seed=1)(image)
    assert type(shifted) is type(image) and getattr(shifted, "dtype", None) == getattr(image, "dtype", None)
    as_bytes = v2.functional.to_dtype(v2.functional.to_image(shifted), torch.uint8, scale=True)
    assert np.array_equal(as_bytes.permute(1, 2, 0), vqagen.ImageShift("gaussian_noise+rotate", seed=1)(PIXELS))


def test_a_label_passes_through_a_pipeline_and_a_mask_is_refused():
    pipeline = v2.Compose([vqagen.ImageShift("rotate", np.int64(2)), v2.Resize((8, 8))])
    image, label = pipeline(photo(), 7)
    assert (image.size, label) == ((8, 8), 7)
    with pytest.raises(InputError, match="boxes or masks"):
        pipeline(photo(), tv_tensors.Mask(TENSOR[0]))


def test_grey_images_become_rgb():
    shift = vqagen.ImageShift("shrink")
    assert shift(photo().convert("L")).mode == "RGB" and shift(TENSOR[:1]).shape == TENSOR.shape


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ((TENSOR / 255 - 0.5) / 0.2, "before normalising"),
        (TENSOR[None], "one image"),
        (TENSOR.numpy(), "height, width, channels"),
        ("a.jpg", "not str"),
    ],
)
def test_what_is_no_image_is_refused(image, message):
    with pytest.raises(InputError, match=message):
        vqagen.ImageShift("fog")(image)


def test_a_shift_that_needs_annotations_is_refused():
    with pytest.raises(InputError, match="only a build can make it"):
        vqagen.ImageShift("remove_counted")


class OnePhoto(torch.utils.data.Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 6

    def __getitem__(self, at):
        return self.transform(photo())


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_and_epochs_draw_anew_and_a_seed_repeats(start, mine):
    shift = vqagen.ImageShift(["watercolor+gaussian_noise", "mine.py:negative+rotate+shot_noise"], severity=[1, 2])
    assert isinstance(shift(photo()), Image.Image)  # Its models are then loaded before the workers start.
    dataset = OnePhoto(v2.Compose([shift, v2.Resize((16, 16)), v2.PILToTensor()]))

    def epochs(count):
        options = {"num_workers": 2, "multiprocessing_context": start, "generator": torch.Generator().manual_seed(0)}
        loader = torch.utils.data.DataLoader(dataset, timeout=200, **options)
        return [batch.numpy().tobytes() for _ in range(count) for batch in loader]

    if start == "spawn":
        assert len(set(epochs(1))) == 6 and len(pickle.dumps(shift)) < 10_000
    else:
        drawn = epochs(2)
        assert len(set(drawn)) == 12 and epochs(1) == drawn[:6]
