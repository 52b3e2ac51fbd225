import io
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data as photos
from skimage.color import rgb2lab

from tests.sources import photo
from vqagen import InputError
from vqagen.core.codec import BadPhoto, decode
from vqagen.core.hashing import file_digest
from vqagen.core.settings import Recipe, StyleSettings
from vqagen.shifts.style import weights as adain_weights
from vqagen.shifts.style.adain import Stylizer, load_network
from vqagen.shifts.style.networks import adain, channel_statistics
from vqagen.shifts.style.pictures import BUILT_IN_STYLES, read_style_picture, style_pictures
from vqagen.shifts.style.weights import find_weights

CLEAN = np.asarray(photo())


def saved(image, image_format="PNG", **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def rmse(one, other):
    return np.sqrt(np.square(one.astype(float) - other).mean())


def test_photos_are_made_upright_rgb():
    exif = Image.Exif()
    exif[0x0112] = 6
    rotated = decode(saved(photo().transpose(Image.Transpose.ROTATE_90), exif=exif))
    assert (rotated.pixels == CLEAN).all() and not rotated.is_plain
    assert rmse(decode(saved(photo().convert("CMYK"), "JPEG", quality=95)).pixels, CLEAN) < 4
    assert (decode(saved(Image.new("RGBA", (2, 2), (255, 0, 0, 0)))).pixels == 255).all()
    assert (decode(saved(Image.fromarray(np.full((2, 2), 100 * 257, np.uint16)))).pixels == 100).all()


@pytest.mark.parametrize(
    ("content", "reason"),
    [(b"", "not an image"), (saved(photo(), "JPEG")[:-300], "truncated"), (saved(Image.new("1", (9000, 1))), "limit")],
    ids=["empty", "truncated", "huge"],
)
def test_unusable_photos(content, reason):
    with pytest.raises(BadPhoto, match=reason):
        decode(content)


def stylizer(weights="compact", styles=BUILT_IN_STYLES, **settings):
    pictures = {name: read_style_picture(style_pictures(Recipe())[name]) for name in styles}
    return Stylizer(load_network(find_weights(weights)), pictures, StyleSettings(**settings))


def lab_thumbnail(pixels):
    return rgb2lab(np.asarray(Image.fromarray(pixels).resize((32, 32), Image.Resampling.BOX)))


def colour_drift(one, other):
    return np.linalg.norm((lab_thumbnail(one) - lab_thumbnail(other))[..., 1:], axis=2).mean()


@pytest.mark.parametrize("load_photo", [photos.astronaut, photos.coffee])
def test_styles_differ_and_keep_colour_and_lightness(load_photo):
    source = load_photo()
    styled = stylizer().stylize(source, BUILT_IN_STYLES)
    assert min(rmse(picture, source) for picture in styled) >= 12
    assert min(rmse(*pair) for pair in combinations(styled, 2)) >= 8
    assert max(colour_drift(picture, source) for picture in styled) <= 4
    assert max(abs((lab_thumbnail(picture) - lab_thumbnail(source))[..., 0].mean()) for picture in styled) < 2


def test_colour_transfer_and_alpha_are_settings():
    kept, transferred, weak = (
        stylizer(styles=["watercolor"], **settings).stylize(CLEAN, ["watercolor"])[0]
        for settings in ({}, {"keep_colors": False}, {"alpha": 0.3})
    )
    assert colour_drift(transferred, CLEAN) > 2 * colour_drift(kept, CLEAN)
    assert rmse(weak, CLEAN) < rmse(kept, CLEAN)


def test_output_has_the_size_of_the_input_under_both_weights(tiny_models):
    for weights in ("compact", str(tiny_models / "adain")):
        model = stylizer(weights, ["art"], max_side=64)
        for size in [(1, 1), (37, 21), (2, 300), (150, 101)]:
            assert model.stylize(np.asarray(photo(0, size)), ["art"])[0].shape == (size[1], size[0], 3)


def test_a_photo_is_encoded_once_and_batches_shrink_when_memory_runs_out():
    model, encoded = stylizer(), []
    expected = model.stylize(CLEAN, BUILT_IN_STYLES)

    def fits_one(_, inputs):
        if len(inputs[0]) > 1:
            raise torch.OutOfMemoryError

    model._network.encoder.register_forward_pre_hook(lambda *_: encoded.append(1))
    model._network.decoder.register_forward_pre_hook(fits_one)
    model.batch_size = 8
    assert np.array_equal(model.stylize(CLEAN, BUILT_IN_STYLES), expected)
    assert model.batch_size == 1
    encoded.clear()
    model.stylize(CLEAN, BUILT_IN_STYLES)
    assert len(encoded) == 1


def test_a_photos_styles_do_not_depend_on_its_batch():
    pictures = [np.asarray(photo(number, size)) for number, size in enumerate([(32, 24), (16, 40), (32, 24), (32, 24)])]
    model = stylizer()
    alone = model.run(pictures, BUILT_IN_STYLES)
    model.batch_size = 8
    for one, batched in zip(alone, model.run(pictures, BUILT_IN_STYLES), strict=True):
        assert np.abs(np.array(one, int) - batched).max() <= 1


def test_adain_gives_the_styles_statistics():
    content, style = torch.randn(1, 4, 5, 6) * 3 + 1, torch.randn(1, 4, 7, 7) * 2
    mixed = adain(content, channel_statistics(content), channel_statistics(style))
    assert torch.allclose(mixed.mean(dim=(2, 3)), style.mean(dim=(2, 3)), atol=1e-4)
    assert torch.allclose(mixed.std(dim=(2, 3)), style.std(dim=(2, 3)), atol=1e-4)


def test_published_weights_are_checked_by_digest(tiny_models, tmp_path, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=tiny_models / "adain")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("VQAGEN_CACHE", str(tmp_path))
        monkeypatch.setattr(adain_weights, "PUBLISHED_URL", f"http://127.0.0.1:{server.server_port}/")
        with pytest.raises(InputError, match="SHA256"):
            find_weights("published")
        digests = {path.name: file_digest(path) for path in (tiny_models / "adain").iterdir()}
        for name, digest in digests.items():
            monkeypatch.setitem(adain_weights.PUBLISHED_DIGESTS, name, digest)
        assert {path.name: file_digest(path) for path in find_weights("published").paths} == digests
        server.shutdown()


def test_weights_that_need_unpickling_are_refused(tmp_path):
    for name in adain_weights.PUBLISHED_DIGESTS:
        torch.save(torch.nn.ReLU(), tmp_path / name)
    with pytest.raises(InputError, match="does not hold the published AdaIN layers"):
        load_network(find_weights(str(tmp_path)))
