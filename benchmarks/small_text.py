"""How much small print each corruption leaves legible, to Tesseract. checks/small_text.toml follows from this."""

import subprocess
from collections import Counter

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

import vqagen
from benchmarks.measure import questions
from vqagen.core.codec import Pixels, decode, encode
from vqagen.core.text import words
from vqagen.shifts.corruption.catalog import ALL_CORRUPTIONS

# A chart's labels are about this size, in dark grey.
TYPE_PIXELS, INK = 12, (70, 70, 70)
LINES, LINE_PIXELS = 22, 20


def _page(texts: list[str]) -> Pixels:
    """Each line ends in numbers, which no dictionary can mend."""
    rng = np.random.default_rng(0)
    page = Image.new("RGB", (640, (LINES + 2) * LINE_PIXELS), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.truetype("LiberationSans-Regular.ttf", TYPE_PIXELS)
    for line, text in enumerate(texts[:LINES], 1):
        numbers = "    ".join(str(number) for number in rng.integers(10, 10_000, 5))
        draw.text((20, line * LINE_PIXELS), f"{text[:50]}    {numbers}", INK, font)
    return np.asarray(page)


def _read(pixels: Pixels) -> Counter[str]:
    """Enlarged and stretched to full contrast, as a careful reader would."""
    grey = ImageOps.autocontrast(Image.fromarray(pixels).convert("L"))
    enlarged = grey.resize((3 * grey.width, 3 * grey.height), Image.Resampling.BICUBIC)
    command = ["tesseract", "-", "-", "--psm", "6", "-c", "thresholding_method=2"]
    text = subprocess.run(command, input=encode(np.asarray(enlarged), "png"), capture_output=True, check=True).stdout
    return Counter(words(text.decode()))


def legibility(data: str) -> None:
    page = _page(questions(data, LINES))
    clean = _read(page)
    print(f"Of the {clean.total()} words and numbers read when clean, the share still read at severities 1 to 5:")
    for name in ALL_CORRUPTIONS:
        stored = (decode(encode(vqagen.corrupt(page, name, severity), "jpeg")).pixels for severity in range(1, 6))
        shares = [(_read(pixels) & clean).total() / clean.total() for pixels in stored]
        print(f"  {name:<20}" + "".join(f"{share:>6.0%}" for share in shares), flush=True)
