"""Draw one village landscape and render it in each built-in style: python scripts/make_style_images.py"""

from pathlib import Path

import cv2
import numpy as np
from painting_filters import FILTERS, Picture, blur, noise
from PIL import Image

SIDE = 512
STYLES = Path(__file__).parents[1] / "styles"
WALLS = [(0.95, 0.9, 0.78), (0.9, 0.7, 0.35), (0.75, 0.8, 0.9), (0.85, 0.55, 0.5)]


def clouds(rng: np.random.Generator) -> Picture:
    return sum(noise((SIDE, SIDE), sigma, rng) * sigma**0.9 for sigma in (2, 5, 12, 28)) / 23


def draw_house(scene: Picture, x: int, y: int, size: int, rng: np.random.Generator) -> None:
    cv2.rectangle(scene, (x - size, y - size), (x + size, y), WALLS[rng.integers(len(WALLS))], -1)
    roof = [(x - size * 1.25, y - size), (x + size * 1.25, y - size), (x, y - size * 1.9)]
    cv2.fillPoly(scene, [np.array(roof, np.int32)], (rng.uniform(0.4, 0.75), 0.2, 0.15))
    for left in (x - size * 2 // 3, x + size // 3):
        corners = (left, y - size * 3 // 4), (left + size // 3, y - size // 4)
        cv2.rectangle(scene, *corners, (0.1, 0.13, 0.25), -1)


def draw_tree(scene: Picture, x: int, y: int, size: int, rng: np.random.Generator) -> None:
    cv2.line(scene, (x, y), (x, y - size), (0.25, 0.15, 0.08), max(2, size // 5))
    for dx, dy in rng.normal(0, 0.33, (26, 2)):
        light = float(np.clip(0.9 - 0.8 * dy - 0.4 * dx, 0.3, 1.8))
        centre = round(x + dx * size), round(y + (dy - 1.4) * size)
        cv2.circle(scene, centre, max(2, size // 4), (0.2 * light, 0.42 * light, 0.14 * light), -1)


def landscape(rng: np.random.Generator) -> Picture:
    ys, xs = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE
    scene = np.float32([0.2, 0.38, 0.72]) + ys[..., None] * np.float32([1.7, 1.0, -0.2])
    cv2.circle(scene, (390, 120), 34, (1.0, 0.95, 0.7), -1)
    cover = np.clip(clouds(rng) * 1.6 - 0.3, 0, 1)[..., None]
    scene = scene * (1 - cover) + cover * (0.88 + 0.09 * clouds(rng)[..., None])
    hills = [(0.3, 0.33, 0.5), (0.3, 0.48, 0.3), (0.78, 0.66, 0.28), (0.22, 0.38, 0.2), (0.55, 0.6, 0.25)]
    for depth, colour in enumerate(hills):
        ridge = 0.36 + 0.125 * depth + 0.04 * np.sin(xs * rng.uniform(5, 11) + rng.uniform(0, 6))
        ground = np.float32(colour) * (1 + 0.16 * clouds(rng)[..., None])
        scene = np.where((ys > ridge)[..., None], ground, scene).astype(np.float32)
        for x in rng.integers(10, SIDE - 10, size=5 if depth else 0):
            draw = draw_house if rng.random() < 0.45 else draw_tree
            y = int((ridge[0, x] + rng.uniform(0.03, 0.08)) * SIDE)
            draw(scene, int(x), y, int(8 + 6 * depth * rng.uniform(0.7, 1.2)), rng)
    return np.clip(blur(scene, 0.7) + 0.012 * noise(scene.shape, 0.8, rng)[..., None], 0, 1)


def main() -> None:
    scene = landscape(np.random.default_rng(3))
    for name, render in FILTERS.items():
        picture = render(scene, np.random.default_rng(0))
        Image.fromarray((picture * 255).round().astype(np.uint8)).save(STYLES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()
