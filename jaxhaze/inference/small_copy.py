"""The small copy of a stored picture, made on the host."""

import math

import numpy as np

from jaxhaze.arrays import Pixels
from jaxhaze.media.pixels import colour_and_alpha, to_unit


def small_copy(pixels: Pixels, shape: tuple[int, int]) -> Pixels:
    """Float RGB, equal to `resample.shrink`'s, which multiplies by too many zeros to keep up with video."""
    if pixels.shape[0] >= shape[0]:
        small = _rows(_rows(pixels, shape[0], weigh=True).swapaxes(0, 1), shape[1]).swapaxes(0, 1)
    else:  # shrink before enlarging, so that a thin strip needs little memory
        small = _rows(_rows(pixels.swapaxes(0, 1), shape[1], weigh=True).swapaxes(0, 1), shape[0])
    colour, alpha = colour_and_alpha(small)
    if alpha is not None:
        # What lies under transparent pixels must not sway the estimate.
        colour = colour + (1 - alpha) * colour.sum((0, 1)) / max(alpha.sum(), 1e-6)
    return np.broadcast_to(colour, (*shape, 3))


def _rows(pixels: Pixels, count: int, weigh: bool = False) -> Pixels:
    """Averages by area to `count` rows. `weigh` multiplies colour by alpha first."""
    pitch = len(pixels) / count
    width = max(pitch, 1)
    result = np.empty((count, *pixels.shape[1:]), np.float32)
    for index, row in enumerate(result):
        top = min(max((index + 0.5) * pitch - width / 2, 0), len(pixels) - width)
        band = np.ascontiguousarray(pixels[int(top) : math.ceil(top + width)])
        edges = np.clip(int(top) + np.arange(len(band) + 1), top, top + width)
        if weigh and band.shape[2] in (2, 4):
            band = to_unit(band)
            band[..., :-1] *= band[..., -1:]
        weights = np.diff(edges / width).astype(np.float32) * to_unit(np.ones((), band.dtype))
        np.einsum("i,ijk->jk", weights, band, out=row)
    return result
