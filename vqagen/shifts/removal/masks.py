"""Outlines as pixels: their areas and overlaps, a place for the control, and inpainting."""

import json
import warnings
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pycocotools import mask as coco

from vqagen.core.codec import Pixels

Mask = NDArray[np.bool_]

# As in CV-VQA, outlines count as touching if they do once each has grown by this many pixels.
_TOUCH_MARGIN = 2
# Outlines are drawn roughly, and inpainting would spread any rim of the object that is left.
_HOLE_MARGIN_SHARE = 0.012
_INPAINT_RADIUS = 3


class BadOutline(Exception):
    pass


def mask_of(shape: str | None, height: int, width: int) -> Mask:
    try:
        # pycocotools calls numpy in a way that warns.
        with warnings.catch_warnings(action="ignore"):
            return np.ascontiguousarray(coco.decode(_run_lengths(json.loads(shape or "null"), height, width)), bool)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise BadOutline from error


def _run_lengths(shape: Any, height: int, width: int) -> Any:
    """pycocotools trusts its input, so what could make it overrun memory is refused first."""
    if isinstance(shape, dict):
        counts = shape["counts"]
        if shape["size"] != [height, width] or (isinstance(counts, list) and sum(map(abs, counts)) != height * width):
            raise BadOutline
        return coco.frPyObjects(shape, height, width) if isinstance(counts, list) else shape
    polygons = [np.array(each, float).reshape(-1, 2) for each in shape if len(each) >= 6]
    if not polygons or not all((np.abs(each) <= 2 * max(height, width)).all() for each in polygons):
        raise BadOutline
    return coco.merge(coco.frPyObjects([each.ravel().tolist() for each in polygons], height, width))


def area(mask: Mask) -> float:
    """As a share of the photo."""
    return np.count_nonzero(mask) / mask.size


def _grown(mask: Mask, margin: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * margin + 1,) * 2, np.uint8)).view(bool)


def overlap(mask: Mask, others: Mask) -> float:
    """The share of `others` that `mask` touches."""
    grown = _grown(others, _TOUCH_MARGIN)
    return np.count_nonzero(_grown(mask, _TOUCH_MARGIN) & grown) / max(1, int(np.count_nonzero(grown)))


def hole_for(mask: Mask, kept: Mask) -> Mask:
    return _grown(mask, max(_TOUCH_MARGIN, round(_HOLE_MARGIN_SHARE * max(mask.shape)))) & ~kept


def moved_clear(hole: Mask, taken: Mask, rng: Generator) -> Mask | None:
    """The hole's pieces, each at a random place where it touches neither `taken` nor another. None if one has none."""
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(hole.view(np.uint8))
    blocked, moved = _grown(taken | hole, 2 * _TOUCH_MARGIN), np.zeros_like(hole)
    for number in sorted(range(1, count), key=lambda each: -boxes[each, cv2.CC_STAT_AREA]):
        left, top, width, height, _ = boxes[number]
        piece = pieces[top : top + height, left : left + width] == number
        # For each place, the number of pixels at which the piece would be on something.
        clashes = cv2.matchTemplate((blocked | moved).astype(np.float32), piece.astype(np.float32), cv2.TM_CCORR)
        if not len(free := np.argwhere(clashes < 0.5)):
            return None
        top, left = free[rng.integers(len(free))]
        moved[top : top + height, left : left + width] |= piece
    return moved


def inpainted(pixels: Pixels, hole: Mask) -> Pixels:
    return cv2.inpaint(np.ascontiguousarray(pixels), hole.view(np.uint8), _INPAINT_RADIUS, cv2.INPAINT_TELEA)
