"""Moving the soft edges of an estimated depth map onto the edges of its picture."""

import itertools

import numpy as np
from PIL import Image

from jaxhaze.arrays import Pixels
from jaxhaze.media.pixels import to_unit

_LONGEST = 256

# The squared distance in RGB at which two pixels stop looking like one surface.
_LIKENESS = 0.02


def sharpened(depth: Pixels, picture: Pixels) -> Pixels:
    """Each pixel takes the median depth of those nearby that look like it, from coarse to fine."""
    scale = min(1, _LONGEST / max(depth.shape))
    height, width = (max(1, round(scale * side)) for side in depth.shape[:2])

    def planes(pixels: Pixels) -> Pixels:
        channels = np.moveaxis(to_unit(pixels), -1, 0)
        resized = (Image.fromarray(plane).resize((width, height), Image.Resampling.BOX) for plane in channels)
        return np.stack(list(map(np.asarray, resized)))

    def neighbours(x: Pixels, step: int) -> Pixels:
        padded = np.pad(x, ((0, 0), (2 * step, 2 * step), (2 * step, 2 * step)), "edge")
        shifts = itertools.product(range(0, 5 * step, step), repeat=2)
        return np.stack([padded[:, i : i + height, j : j + width] for i, j in shifts], -1)

    colours, depth = planes(picture), planes(depth)
    for step in (4, 2, 1):
        weights = np.exp(-np.square(neighbours(colours, step) - colours[..., None]).sum(0, keepdims=True) / _LIKENESS)
        candidates = neighbours(depth, step)
        order = candidates.argsort(-1)
        below = np.take_along_axis(weights, order, -1).cumsum(-1)
        middle = np.take_along_axis(order, (below < below[..., -1:] / 2).sum(-1, keepdims=True), -1)
        depth = np.take_along_axis(candidates, middle, -1)[..., 0]
    return depth[0, ..., None]
