"""The peer of a corruption-only build: imagecorruptions and Pillow in two processes, writing the same JPEGs."""

import sys
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from imagecorruptions import corrupt, get_corruption_names
from PIL import Image


def shift(out: Path, photo: Path) -> None:
    pixels = np.asarray(Image.open(photo).convert("RGB"))
    for name in get_corruption_names():
        Image.fromarray(corrupt(pixels, 3, name)).save(out / f"{photo.stem}-{name}.jpg", quality=95, subsampling=0)


if __name__ == "__main__":
    with Pool(2) as pool:
        pool.map(partial(shift, Path(sys.argv[2])), sorted(Path(sys.argv[1]).rglob("*.jpg")), chunksize=4)
