"""Image quality, one score per image. Images are floats in [0, 1] or unsigned integers, with the channels last."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxhaze.arrays import Images, Scores, power
from jaxhaze.errors import JaxhazeError, describe_users

__all__ = ["ciede2000", "psnr", "register", "ssim"]

Planes = Float[Array, "batch height width channels"]

SSIM_WINDOW = 11

#: Identical images score 100 dB, because infinity would swallow any mean.
LEAST_ERROR = 1e-10


def psnr(a: Any, b: Any) -> Array:
    """−10·log₁₀ of the mean squared error over all channels, in dB.

    Like the other scores, it takes two batches or two single pictures, as floats in [0, 1] or unsigned integers.

    >>> psnr(jnp.zeros((1, 2, 2, 3)), jnp.full((1, 2, 2, 3), 0.1)).round().tolist()
    [20.0]
    """
    a, b, shape = _as_batches(a, b)
    error = jnp.square(a - b).mean((1, 2, 3))
    return -10 * jnp.log10(jnp.maximum(error, LEAST_ERROR)).reshape(shape)


def ssim(a: Any, b: Any) -> Array:
    """Structural similarity (Wang et al., 2004): an 11×11 Gaussian of σ 1.5, with no padding."""
    a, b, shape = _as_batches(a, b)
    if min(a.shape[1:3]) < SSIM_WINDOW:
        raise JaxhazeError(f"SSIM needs at least {SSIM_WINDOW} pixels a side, with the channels last")
    return ssim_map(a, b).mean((1, 2, 3)).reshape(shape)


def _as_batches(a: Any, b: Any) -> tuple[Array, Array, tuple[int, ...]]:
    """Returns both as batches of floats, and the shape of their scores, which is () for one picture."""
    a, b = _as_floats(a), _as_floats(b)
    if a.shape != b.shape:
        raise JaxhazeError(f"a score compares pictures of one shape, not {a.shape} and {b.shape}")
    if a.ndim == 4:
        return a, b, a.shape[:1]
    if a.ndim == 2 or (a.ndim == 3 and a.shape[2] <= 4):
        return jnp.atleast_3d(a)[None], jnp.atleast_3d(b)[None], ()
    raise JaxhazeError(f"a score takes a picture or a batch of them, with the channels last, not the shape {a.shape}")


def _as_floats(x: Any) -> Array:
    x = x if isinstance(x, jax.Array) else np.asarray(x)
    if x.dtype in (np.uint8, np.uint16):
        return jnp.asarray(x, jnp.float32) / np.iinfo(x.dtype).max
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise JaxhazeError(f"a score takes floats in [0, 1], uint8 or uint16, not {x.dtype}")
    # A model's unclipped result may pass 1, but not by this much. Under `jit` there are no values to look at.
    if not isinstance(x, jax.core.Tracer) and np.asarray(x).max() > 16:
        raise JaxhazeError("a score takes floats in [0, 1]; divide these by 255, or give them as uint8")
    return jnp.asarray(x, jnp.float32) if x.dtype.itemsize < 4 else jnp.asarray(x)


def ssim_map(a: Planes, b: Planes) -> Float[Array, "batch _ _ channels"]:
    taps = np.exp(-0.5 * ((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / 1.5) ** 2)
    taps = (taps / taps.sum()).tolist()

    def blur(x: Array) -> Array:
        # Shifted sums, because depthwise convolutions are slow on CPU and rounded on TPU.
        for axis in (2, 3):
            length = x.shape[axis] - SSIM_WINDOW + 1
            shifted = [tap * lax.slice_in_dim(x, i, i + length, axis=axis) for i, tap in enumerate(taps)]
            x = lax.optimization_barrier(sum(shifted[1:], shifted[0]))
        return x

    # Variances are the same about any level, and lose fewer digits about mid-grey.
    # Channels go first, because a short last axis is not vectorised.
    a, b = lax.optimization_barrier([jnp.moveaxis(x, 3, 1) - 0.5 for x in (a, b)])
    mean_a, mean_b = blur(a), blur(b)
    variances = blur(a * a + b * b) - mean_a**2 - mean_b**2
    covariance = blur(a * b) - mean_a * mean_b
    mean_a, mean_b = mean_a + 0.5, mean_b + 0.5
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return jnp.moveaxis(luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2), 1, 3)


def ciede2000(a: Any, b: Any) -> Array:
    """The mean CIEDE2000 colour difference of two sRGB images, under D65."""
    a, b, shape = _as_batches(a, b)
    if a.shape[3] != 3:
        raise JaxhazeError(f"CIEDE2000 needs red, green and blue as the last axis, not {a.shape[3]} channel(s)")
    return ciede2000_map(a, b).mean((1, 2)).reshape(shape)


def ciede2000_map(a: Images, b: Images) -> Float[Array, "batch height width"]:
    return _delta_e(*_lab(a), *_lab(b))


def colour_difference(lab1: Float[Array, "*shape 3"], lab2: Float[Array, "*shape 3"]) -> Float[Array, "*shape"]:
    """ΔE₀₀ between CIELAB colours (Sharma, Wu and Dalal, 2005)."""
    return _delta_e(*jnp.moveaxis(lab1, -1, 0), *jnp.moveaxis(lab2, -1, 0))


def _delta_e(l1: Array, a1: Array, b1: Array, l2: Array, a2: Array, b2: Array) -> Array:
    # Hues are unit vectors and not angles, because trigonometry would take most of the time.
    def length(x: Array, y: Array) -> Array:
        return jnp.sqrt(x * x + y * y) + 1e-12

    def vividness(chroma: Array) -> Array:
        return jnp.sqrt(chroma**7 / (chroma**7 + 25.0**7))

    def cos(x: Array, y: Array, degrees: int) -> Array:
        return x * math.cos(math.radians(degrees)) - y * math.sin(math.radians(degrees))

    stretch = 1.5 - 0.5 * vividness((length(a1, b1) + length(a2, b2)) / 2)
    c1, c2 = length(a1 * stretch, b1), length(a2 * stretch, b2)
    x1, y1, x2, y2 = a1 * stretch / c1, b1 / c1, a2 * stretch / c2, b2 / c2
    # The mean hue lies between the two, and so also across their difference. That tells it when they are opposite.
    side = jnp.where(x1 * y2 < y1 * x2, -1, 1)
    x, y = x1 + x2 + side * (y2 - y1), y1 + y2 - side * (x2 - x1)
    x, y = x / length(x, y), y / length(x, y)
    xx, yy = x * x - y * y, 2 * x * y
    chroma, off_middle = (c1 + c2) / 2, ((l1 + l2) / 2 - 50) ** 2

    t = 1 - 0.17 * cos(x, y, -30) + 0.24 * xx + 0.32 * cos(x * xx - y * yy, x * yy + y * xx, 6)
    t -= 0.2 * cos(xx * xx - yy * yy, 2 * xx * yy, -63)
    d_lightness = (l2 - l1) / (1 + 0.015 * off_middle / jnp.sqrt(20 + off_middle))
    d_chroma = (c2 - c1) / (1 + 0.045 * chroma)
    d_hue = side * jnp.sqrt(c1 * c2) * length(x2 - x1, y2 - y1) / (1 + 0.015 * chroma * t)
    # Series for the square of the angle from blue, by its versine, and for the sine of an angle of at most 60°.
    versine = 1 - cos(x, y, -275)
    from_blue = 2 * versine * (1 + versine * (1 / 6 + versine * (2 / 45 + versine * (1 / 70 + versine * 8 / 1575))))
    angle = math.pi / 3 * jnp.exp(-from_blue / math.radians(25) ** 2)
    rotation = -2 * vividness(chroma) * angle * (1 - angle**2 / 6 * (1 - angle**2 / 20 * (1 - angle**2 / 42)))
    return jnp.sqrt(d_lightness**2 + d_chroma**2 + d_hue**2 + rotation * d_chroma * d_hue)


# From linear sRGB to XYZ, as shares of D65's white.
_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_TO_XYZ /= [[0.95047], [1.0], [1.08883]]


def _lab(images: Images) -> tuple[Array, Array, Array]:
    linear = jnp.where(images > 0.04045, power((images + 0.055) / 1.055, 2.4), images / 12.92)
    planes = lax.optimization_barrier(jnp.moveaxis(linear, -1, 0))
    xyz = (r * planes[0] + g * planes[1] + b * planes[2] for r, g, b in _TO_XYZ.tolist())
    x, y, z = lax.optimization_barrier([jnp.where(v > 0.008856, power(v, 1 / 3), 7.787 * v + 16 / 116) for v in xyz])
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


class Metric(NamedTuple):
    function: Callable[[Images, Images], Array]
    higher_is_better: bool

    def of(self, results: Images, truths: Images) -> Scores:
        """A picture at a time, so that the function need not keep the batch's axis."""
        try:
            return jax.vmap(lambda a, b: jnp.mean(self.function(a[None], b[None])))(results, truths)
        except Exception as error:
            raise JaxhazeError(f"a metric, which must be written in JAX, fails with {describe_users(error)}") from error


REGISTERED: dict[str, Metric] = {}

# The other names in a row of scores.
_TAKEN = {"psnr", "hazy_psnr", "ssim", "ciede2000", "transmission_ssim", "transmission_mse", "light_mse", "fade"}
_TAKEN |= {"niqe", "name", "count", "set", "model", "method", "protocol", "images", "step", "steps", "stage", "kind"}


def register(name: str, function: Callable[[Images, Images], Array], higher_is_better: bool = True) -> None:
    """Adds a score of your own to `evaluate` and to validation, in this process. A stage may name it as its `metric`.

    Args:
        name: The score's key in results and logs.
        function: A JAX function of a batch of results and one of truths. The mean of what it returns is the score.
        higher_is_better: Which way is best, for `keep="best"` and for tables.
    """
    if name in _TAKEN:
        raise JaxhazeError(f"jaxhaze's own scores use the name {name}; choose another")
    REGISTERED[name] = Metric(function, higher_is_better)
