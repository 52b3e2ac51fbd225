"""Photos as cameras and editors save them, and as disks damage them."""

import io
import random
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import vqagen
from tests.colours import write_table
from tests.sources import lines_of, photo, rows_of
from vqagen import InputError
from vqagen.core.codec import BadPhoto, decode

CLEAN = np.asarray(photo())
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same profile with its red and blue primaries exchanged: stored blue is meant to look red.
SWAPPED = SRGB.replace(b"rXYZ", b"temp").replace(b"bXYZ", b"rXYZ").replace(b"temp", b"bXYZ")


def saved(image, image_format="JPEG", **options):
    file = io.BytesIO()
    fine = {"quality": 98, "subsampling": "4:4:4"} if image_format in ("JPEG", "AVIF") else {}
    image.save(file, image_format, **fine, **options)
    return file.getvalue()


def exif(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    fields = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + fields + b"\0" * 4


def long_note():
    notes = PngImagePlugin.PngInfo()
    notes.add_text("XML:com.adobe.xmp", "x" * 2_000_000, zip=True)
    return notes


SIDEWAYS, TURN = photo().transpose(Image.Transpose.ROTATE_90), (0x112, 3, 1, b"\6")
ODD = {
    "resolution as text": saved(SIDEWAYS, exif=exif(TURN, (0x11A, 2, 3, b"72"))),
    "a pointer past the end": saved(SIDEWAYS, exif=exif(TURN, (0x8769, 4, 1, b"\xff\xff"))),
    "orientation as text": saved(SIDEWAYS, exif=exif((0x112, 2, 2, b"6"))),
    "orientation 0": saved(photo(), exif=exif((0x112, 3, 1, b"\0"))),
    "blank exif": saved(photo(), exif=b"Exif\0\0\0\0", dpi=(72, 72)),
    "large profile": saved(photo(), "PNG", icc_profile=SRGB + b"\0" * 1_300_000),
    "large note": saved(photo(), "PNG", pnginfo=long_note()),
    "avif": saved(photo(), "AVIF"),
    "turned avif": saved(SIDEWAYS, "AVIF", exif=exif(TURN)),
    "turned webp": saved(SIDEWAYS, "WEBP", exif=exif(TURN), lossless=True),
    "turned tiff": saved(SIDEWAYS, "TIFF", tiffinfo={0x112: 6}),
    "wide gamut": saved(Image.fromarray(CLEAN[..., ::-1]), icc_profile=SWAPPED),
    "wide gamut with alpha": saved(Image.fromarray(CLEAN[..., ::-1]).convert("RGBA"), "PNG", icc_profile=SWAPPED),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_photo_looks_right_and_is_stored_again_for_other_readers(name):
    pixels, is_plain, _ = decode(ODD[name])
    assert np.abs(pixels.astype(int) - CLEAN).mean() < 3 and not is_plain


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(orientation):
    content = saved(photo(), exif=exif((0x112, 3, 1, bytes([orientation]))))
    assert np.array_equal(decode(content).pixels, ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


@pytest.mark.parametrize("profile", [SRGB, b"damaged"])
def test_a_profile_that_changes_nothing_leaves_the_file_as_it_is(profile):
    pixels, is_plain, _ = decode(saved(photo(), "PNG", icc_profile=profile))
    assert is_plain and np.array_equal(pixels, CLEAN)


HEIC = b"\0\0\0\x1cftypheic\0\0\0\0mif1heicmiaf" + b"\0" * 99


@pytest.fixture
def build(tmp_path, out, scheduler):
    def run(files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        table = write_table(tmp_path / "t.csv", [{"image": name, "answer": "x"} for name in files])
        options = {"image_shifts": "pixelate", "question_shifts": "none", "scheduler": scheduler, "progress": False}
        return vqagen.build("table", table, out, **options)

    return run


def test_a_format_that_is_not_read_is_named_before_any_work(build, out):
    with pytest.raises(InputError, match=r"a\.heic: it is a HEIC file.*convert it to JPEG"):
        build({"a.heic": HEIC, "b.heic": HEIC})
    assert not out.exists()


def damaged(rng, content):
    broken = bytearray(content)
    for _ in range(rng.randint(1, 6)):
        # Headers are where readers go wrong.
        at = rng.randrange(min(len(broken), rng.choice([40, 200, 10**6])))
        broken[at : at + rng.choice([0, 1, 1, 4])] = rng.choice([b"", b"\0", b"\xff" * 4, rng.randbytes(1)])
    return bytes(broken[: rng.choice([len(broken)] * 4 + [rng.randrange(len(broken))])])


def test_damaged_photos_never_end_a_build(build, out):
    rng = random.Random(0)
    kinds = [saved(photo(), kind) for kind in ("PNG", "BMP", "GIF", "TIFF")]
    kinds += [saved(photo().convert("CMYK")), saved(photo(), "TIFF", compression="tiff_lzw")]
    kinds += [content for name, content in ODD.items() if "large" not in name]
    files = {f"{number}.img": damaged(rng, kinds[number % len(kinds)]) for number in range(400)}
    build(files)
    used, skipped = {row["image_id"] for row in rows_of(out)}, lines_of(out / "skipped.jsonl")
    assert len(used) > 20 and len(skipped) > 20 and all(item["reason"] for item in skipped)
    assert used ^ {item["image_id"] for item in skipped} == files.keys()
    assert sum(1 for _ in vqagen.load(out, view="clean")) == len(used)


def test_the_shared_cases(shared):
    def pixels(name):
        return decode((shared / "cases/photos" / name).read_bytes()).pixels

    assert pixels("exif_resolution_as_text.jpg").shape == (64, 48, 3)
    assert all(pixels(name).size for name in ("exif_blank.jpg", "large_icc.png", "web.avif"))
    red, green, blue = pixels("prophoto_red.jpg").mean(axis=(0, 1))
    assert red > 200 and max(green, blue) < 60
    with pytest.raises(BadPhoto, match="HEIC"):
        pixels("phone.heic")
