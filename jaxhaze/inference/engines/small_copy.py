"""The small copy of a stored picture, made on the host."""

import functools
import math

import numpy as np

from jaxhaze.arrays import Pixels
from jaxhaze.media.pixels import colour_and_alpha, to_unit


def small_copy(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """Float RGB, equal to `resample.shrink`'s, which multiplies by too many zeros to keep up with video."""
    if pixels.shape[0] >= shape[0]:
        rows = _rows(pixels, shape[0], weigh=True)
        small = np.stack([weights @ rows[:, columns] for columns, weights in _bands(pixels.shape[1], shape[1])], 1)
    else:  # shrink before enlarging, so that a thin strip needs little memory
        small = _rows(_rows(pixels.swapaxes(0, 1), shape[1], weigh=True).swapaxes(0, 1), shape[0])
    colour, alpha = colour_and_alpha(small)
    if alpha is not None:
        colour = _filled(colour / np.maximum(alpha, 1e-6), hidden=alpha[..., 0] < 1e-6)
    return np.broadcast_to(colour, (*shape, 3))


def _filled(colour: Pixels, hidden: np.ndarray) -> Pixels:
    """Mirrors the picture into its wholly transparent parts, because any flat filling would look like haze."""
    if hidden.all() or not hidden.any():
        return colour
    from scipy import ndimage

    edge = ndimage.distance_transform_edt(hidden, return_distances=False, return_indices=True)
    beyond = (2 * edge - np.indices(hidden.shape)).clip(0, np.reshape(hidden.shape, (2, 1, 1)) - 1)
    return colour[*edge][*beyond]


def _rows(pixels: Pixels, count: int, weigh: bool = False) -> Pixels:
    """Averages by area to `count` rows. `weigh` first makes alpha 0 or 1, and multiplies colour by it."""
    result = np.empty((count, pixels[0].size), np.float32)
    unit = to_unit(np.ones((), pixels.dtype))
    for row, (rows, weights) in zip(result, _bands(len(pixels), count), strict=True):
        band = pixels[rows].astype(np.float32, order="C")
        colour, alpha = colour_and_alpha(band)
        if weigh and alpha is not None:
            colour *= alpha > 0
            alpha[...] = (alpha > 0) / unit
        np.einsum("i,ij->j", weights * unit, band.reshape(len(band), -1), out=row)
    return result.reshape(count, *pixels.shape[1:])


@functools.lru_cache(16)
def _bands(length: int, count: int) -> list[tuple[slice, np.ndarray]]:
    """The rows that each new row covers, and their shares of it."""
    pitch = length / count
    width, bands = max(pitch, 1), []
    for index in range(count):
        top = min(max((index + 0.5) * pitch - width / 2, 0), length - width)
        first, last = int(top), min(math.ceil(top + width), length)
        edges = np.clip(np.arange(first, last + 1), top, top + width)
        bands.append((slice(first, last), np.diff(edges / width).astype(np.float32)))
    return bands
