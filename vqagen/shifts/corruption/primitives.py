"""Operations that several corruptions share."""

import math

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

# The reference truncates to 8 bits where OpenCV rounds.
TRUNCATE = -0.499

compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
# For sums that must be taken in the order written.
compiled_in_order = numba.njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")


def random_words(count: int, rng: np.random.Generator) -> NDArray[np.uint16]:
    return rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]


def smooth(picture: np.ndarray, sigma: float, offset: float = 0.0) -> np.ndarray:
    """A Gaussian filter as scikit-image applies it: four deviations wide, with the edge repeated."""
    kernel = cv2.getGaussianKernel(2 * int(4 * sigma + 0.5) + 1, sigma, cv2.CV_32F)
    return cv2.sepFilter2D(picture, -1, kernel, kernel, delta=offset, borderType=cv2.BORDER_REPLICATE)


def zoomed_sizes(shape: tuple[int, ...], factor: float) -> tuple[list[int], list[int]]:
    """Height and width of the centre that a zoom takes, and of what it enlarges that to."""
    centre = [math.ceil(side / factor) for side in shape[:2]]
    return centre, [round(side * factor) for side in centre]


def enlarge(picture: np.ndarray, size: list[int], keep: tuple[int, ...]) -> np.ndarray:
    """The top left `keep` of `picture` stretched to `size`, corner to corner, as scipy.ndimage.zoom does."""
    steps = [(old - 1) / (new - 1) if new > 1 else 1.0 for old, new in zip(picture.shape, size, strict=False)]
    matrix = np.array([[steps[1], 0, 0], [0, steps[0], 0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    result = cv2.warpAffine(picture, matrix, (keep[1], keep[0]), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    # Where rounding puts the last sample just outside the picture, scipy makes that row or column black.
    for axis in (0, 1):
        if keep[axis] == size[axis] and (size[axis] - 1) * steps[axis] > picture.shape[axis] - 1:
            result.swapaxes(0, axis)[-1] = 0
    return result


@compiled_in_order
def weighted_shifts(
    padded: np.ndarray, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, offset: float, out: np.ndarray
) -> None:
    """out[y, x] = offset + the sum of weights[i] * padded[y + rows[i], x + columns[i]], truncated to 8 bits."""
    height, width = out.shape
    total = np.empty(width, np.float32)
    in_fours = len(weights) - len(weights) % 4
    for y in range(height):
        total[:] = offset
        # Four taps for each time that the total is read and written.
        for tap in range(0, in_fours, 4):
            a = padded[y + rows[tap], columns[tap] :]
            b = padded[y + rows[tap + 1], columns[tap + 1] :]
            c = padded[y + rows[tap + 2], columns[tap + 2] :]
            d = padded[y + rows[tap + 3], columns[tap + 3] :]
            of_a, of_b, of_c, of_d = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
            for x in range(width):
                half = total[x] + of_a * np.float32(a[x]) + of_b * np.float32(b[x])
                total[x] = half + of_c * np.float32(c[x]) + of_d * np.float32(d[x])
        for tap in range(in_fours, len(weights)):
            line, weight = padded[y + rows[tap], columns[tap] :], weights[tap]
            for x in range(width):
                total[x] += weight * np.float32(line[x])
        target = out[y]
        for x in range(width):
            target[x] = np.uint8(min(max(np.int32(total[x]), 0), 255))  # type: ignore[arg-type]


def streak(picture: np.ndarray, length: tuple[int, int], degrees: float, offset: float = 0.0) -> NDArray[np.uint8]:
    """Smear `picture` to one side, with weights that fall off as half a Gaussian."""
    radius, sigma = length
    distance = np.arange(2 * radius + 1)
    weights = np.exp(-(distance**2) / (2 * sigma**2))
    weights /= weights.sum()
    down, across = (np.ceil(distance * f(math.radians(degrees)) - 0.5).astype(np.int64) for f in (math.sin, math.cos))
    height, width = picture.shape[:2]
    used = weights > 1e-5
    # The reference drops steps that leave the picture, which darkens the smallest ones that it takes.
    # Below those, steps repeat the edge, or a tiny picture would go black.
    if min(height, width) >= 32:
        used &= (np.abs(down) < height) & (np.abs(across) < width)
    margin, channels = 2 * radius, picture.size // (height * width)
    padded = cv2.copyMakeBorder(picture, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    out = np.empty((height, width * channels), np.uint8)
    taps = margin + down[used], (margin + across[used]) * channels, weights[used].astype(np.float32)
    weighted_shifts(padded.reshape(len(padded), -1), *taps, offset, out)
    return out.reshape(picture.shape)
