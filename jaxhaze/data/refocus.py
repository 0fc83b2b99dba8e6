"""A thin lens, as the mean of the views from points across its aperture.

Seen from a point u of the aperture, a pixel at depth d moves by u·d, and near pixels cover far ones. Moving each view
back by u·f and averaging brings depth f into focus, and spreads every other over a disc of radius |d − f|.
"""

import math
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, UInt8, UInt64

from jaxhaze.arrays import Pixels
from jaxhaze.media.colour import SRGB

# Linear light has 14 bits, so the sums of 128 views fit side by side in one 64-bit word for each pixel.
_WHITE, _MOST_VIEWS, _FIELD = 2**14 - 1, 128, 21

_LIGHT = _WHITE * SRGB.to_light(np.linspace(0, 1, 256))
_DECODED = _LIGHT.round().astype(np.uint64)
_ENCODED = np.interp(np.arange(_WHITE + 1), _LIGHT, np.arange(256)).round().astype(np.uint8)

# Bounds the memory that a long stack takes.
_PLANES_AT_ONCE = 16


def refocus(
    image: UInt8[np.ndarray, "height width 3"],
    depth: UInt8[np.ndarray, "height width"],
    planes: Float[np.ndarray, " slices"],
    radius: float,
) -> Iterator[Pixels]:
    """The 8-bit picture focused on each of `planes`, where 0 is a depth of 0 and 1 is a depth of 255.

    `radius` is that of the disc, in pixels, for a point that is 1 from the plane.
    """
    margin = math.ceil(radius * (max(*planes, 1) - min(*planes, 0))) + 1
    levels = np.pad(depth, margin, "symmetric")
    light = np.pad(_packed(image), margin, "symmetric").ravel()
    # Rows lie end to end, so that a move is one offset. What wraps around stays within the margin.
    stride, size, spare = np.array([levels.shape[1], 1]), levels.size, margin * (levels.shape[1] + 1)
    far_first = np.argsort(~levels.ravel(), kind="stable")
    ordered, counts = light[far_first], np.bincount(levels.ravel(), minlength=256)[::-1]
    unmoved, points, depths = np.pad(light, spare), _aperture(radius), np.linspace(1, 0, 256)

    for first in range(0, len(planes), _PLANES_AT_ONCE):
        chosen = planes[first : first + _PLANES_AT_ONCE]
        sums = np.zeros((len(chosen), size), np.uint64)
        for point in points:
            moves, back = (spare + np.outer(x, point).round().astype(int) @ stride for x in (depths, chosen))
            # The gap that opens behind an edge keeps the unmoved pixels, which are those of its far side.
            view = unmoved.copy()
            view[far_first + moves.repeat(counts)] = ordered
            for total, start in zip(sums, back, strict=True):
                total += view[start : start + size]
        for total in sums:
            yield _unpacked(total.reshape(levels.shape)[margin:-margin, margin:-margin], len(points))


def _aperture(radius: float) -> Float[np.ndarray, "points 2"]:
    """Opposite pairs of points on a sunflower's spiral, about one for every three pixels of the disc."""
    pairs = int(np.clip(np.pi * radius**2 / 6, 8, _MOST_VIEWS // 2))
    index = np.arange(pairs)
    angle, distance = index * np.pi * (3 - 5**0.5) / 2, radius * np.sqrt((index + 0.5) / pairs)
    half = distance[:, None] * np.stack([np.sin(angle), np.cos(angle)], 1)
    return np.concatenate([half, -half])


def _packed(image: UInt8[np.ndarray, "height width 3"]) -> UInt64[np.ndarray, "height width"]:
    red, green, blue = ((_DECODED << _FIELD * channel).take(image[..., channel]) for channel in range(3))
    return red | green | blue


def _unpacked(total: UInt64[np.ndarray, "height width"], views: int) -> UInt8[np.ndarray, "height width 3"]:
    sums = ((total >> _FIELD * channel).astype(np.uint32) & 2**_FIELD - 1 for channel in range(3))
    return np.stack([_ENCODED.take(each // views) for each in sums], -1)
