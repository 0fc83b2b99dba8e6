"""The ways in which papers compute their scores, on pictures of any size."""

import math
from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import Array

from jaxhaze import metrics
from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.tiles import fixed_tiles
from jaxhaze.media.pixels import to_unit

_SSIM = "SSIM with an 11×11 Gaussian of σ 1.5"
PROTOCOLS = {
    "rgb": f"8-bit RGB at native size, no border crop; {_SSIM}",
    "downsampled": f"as rgb, but {_SSIM} after average-pooling by max(1, round(short side / 256))",
    "luma": f"PSNR and {_SSIM} on BT.601 luma (16 to 235) of 8-bit pictures at native size",
}


def score(result: Pixels, truth: Pixels, protocol: str) -> dict[str, float]:
    """PSNR, SSIM and CIEDE2000 of one 8-bit RGB picture. CIEDE2000 is the same in every protocol."""
    if min(truth.shape[:2]) < metrics.SSIM_WINDOW:
        raise JaxhazeError(f"SSIM needs at least {metrics.SSIM_WINDOW} pixels a side")
    a, b = (_luma(x) if protocol == "luma" else x for x in (result, truth))
    squared_error = _mean(_squared_error, a, b)
    a, b = (_pooled(x) if protocol == "downsampled" else x for x in (a, b))
    return {
        "psnr": -10 * math.log10(max(squared_error, metrics.LEAST_ERROR)),
        "ssim": _mean(_ssim, a, b, overlap=metrics.SSIM_WINDOW - 1),
        "ciede2000": _mean(_colour_difference, result, truth),
    }


def _mean(measure: Callable[[Pixels, Pixels], Array], a: Pixels, b: Pixels, overlap: int = 0) -> float:
    """The mean of a per-pixel measure, taken in tiles to bound both memory and compilations."""
    height, width = a.shape[0] - overlap, a.shape[1] - overlap
    tiles = fixed_tiles(height, width, (160, 160), overlap)
    sums = sum(tile.trim(measure(tile.take(a), tile.take(b))).sum((0, 1), dtype=np.float64) for tile in tiles)
    return float(np.mean(sums)) / (height * width)


_squared_error = jax.jit(lambda a, b: (to_unit(a) - to_unit(b)) ** 2)
_ssim = jax.jit(lambda a, b: metrics.ssim_map(to_unit(a), to_unit(b)))
_colour_difference = jax.jit(lambda a, b: metrics.ciede2000_map(to_unit(a), to_unit(b)))


def _luma(rgb: Pixels) -> Pixels:
    return (to_unit(rgb) @ np.array([[65.481], [128.553], [24.966]], np.float32) + 16) / 255


def _pooled(pixels: Pixels) -> Pixels:
    """PyTorch's adaptive average pooling, as DehazeFormer's scores use it."""
    factor = max(1, round(min(pixels.shape[:2]) / 256))
    for _ in range(2):
        total, count = len(pixels), len(pixels) // factor
        cells = (pixels[i * total // count : -(-(i + 1) * total // count)] for i in range(count))
        pixels = np.stack([to_unit(cell).mean(0) for cell in cells], 1)
    return pixels
