"""Lay out one question of a built sample as the README's picture: python scripts/make_readme_picture.py vqagen-demo"""

import sys
import textwrap
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

import vqagen

QUESTION, COLUMNS, CELL, PICTURE = "coffee_1", 5, (250, 236), (242, 161)


def main(dataset: str) -> None:
    rows = [
        row for view in ("clean", "joint") for row in vqagen.load(dataset, view=view) if row["question_id"] == QUESTION
    ]
    sheet = Image.new("RGB", (CELL[0] * COLUMNS, CELL[1] * -(-len(rows) // COLUMNS)), "white")
    draw = ImageDraw.Draw(sheet)
    for number, row in enumerate(rows):
        left, top = number % COLUMNS * CELL[0] + 4, number // COLUMNS * CELL[1] + 4
        sheet.paste(row["image"].resize(PICTURE), (left, top))
        label = f"{row['image_shift']} + {row['question_shift']}" if number else f"source (answer: {row['answer']})"
        draw.text((left, top + PICTURE[1] + 3), label, "dimgray", ImageFont.load_default(10))
        draw.text(
            (left, top + PICTURE[1] + 17),
            textwrap.fill(row["question"], 38),
            "black",
            ImageFont.load_default(13),
            spacing=2,
        )
    sheet.save(Path(__file__).parents[1] / "docs/sample.jpg", quality=85)


if __name__ == "__main__":
    main(sys.argv[1])
