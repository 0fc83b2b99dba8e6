"""Image quality, one score per image. Inputs are in [0, 1]."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxhaze.arrays import Images, Scores

Planes = Float[Array, "batch height width channels"]

SSIM_WINDOW = 11

#: Identical images score 100 dB, because infinity would swallow any mean.
LEAST_ERROR = 1e-10


def psnr(a: Planes, b: Planes) -> Scores:
    """−10·log₁₀ of the mean squared error over all channels, in dB.

    >>> psnr(jnp.zeros((1, 2, 2, 3)), jnp.full((1, 2, 2, 3), 0.1)).round().tolist()
    [20.0]
    """
    return -10 * jnp.log10(jnp.maximum(jnp.square(a - b).mean((1, 2, 3)), LEAST_ERROR))


def ssim(a: Planes, b: Planes) -> Scores:
    """Structural similarity (Wang et al., 2004): an 11×11 Gaussian of σ 1.5, with no padding."""
    return ssim_map(a, b).mean((1, 2, 3))


def ssim_map(a: Planes, b: Planes) -> Float[Array, "batch _ _ channels"]:
    taps = np.exp(-0.5 * ((np.arange(SSIM_WINDOW) - SSIM_WINDOW // 2) / 1.5) ** 2)
    taps = (taps / taps.sum()).tolist()

    def blur(x: Array) -> Array:
        # Shifted sums, because depthwise convolutions are slow on CPU and rounded on TPU.
        for axis in (1, 2):
            length = x.shape[axis] - SSIM_WINDOW + 1
            shifted = [tap * lax.slice_in_dim(x, i, i + length, axis=axis) for i, tap in enumerate(taps)]
            x = lax.optimization_barrier(sum(shifted[1:], shifted[0]))
        return x

    # Variances are the same about any level, and lose fewer digits about mid-grey.
    a, b = a - 0.5, b - 0.5
    mean_a, mean_b = blur(a), blur(b)
    variances = blur(a * a + b * b) - mean_a**2 - mean_b**2
    covariance = blur(a * b) - mean_a * mean_b
    mean_a, mean_b = mean_a + 0.5, mean_b + 0.5
    luminance = (2 * mean_a * mean_b + 0.01**2) / (mean_a**2 + mean_b**2 + 0.01**2)
    return luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)


def ciede2000(a: Images, b: Images) -> Scores:
    """The mean CIEDE2000 colour difference of two sRGB images, under D65."""
    return ciede2000_map(a, b).mean((1, 2))


def ciede2000_map(a: Images, b: Images) -> Float[Array, "batch height width"]:
    return colour_difference(_lab(a), _lab(b))


def colour_difference(lab1: Float[Array, "*shape 3"], lab2: Float[Array, "*shape 3"]) -> Float[Array, "*shape"]:
    """ΔE₀₀ between CIELAB colours, in the notation of Sharma, Wu and Dalal (2005)."""
    (l1, a1, b1), (l2, a2, b2) = jnp.moveaxis(lab1, -1, 0), jnp.moveaxis(lab2, -1, 0)

    def vividness(chroma: Array) -> Array:
        return jnp.sqrt(chroma**7 / (chroma**7 + 25.0**7))

    def cos(degrees: Array) -> Array:
        return jnp.cos(jnp.deg2rad(degrees))

    stretch = 1.5 - 0.5 * vividness((jnp.hypot(a1, b1) + jnp.hypot(a2, b2)) / 2)
    c1, c2 = jnp.hypot(a1 * stretch, b1), jnp.hypot(a2 * stretch, b2)
    h1 = jnp.rad2deg(jnp.arctan2(b1, a1 * stretch)) % 360
    h2 = jnp.rad2deg(jnp.arctan2(b2, a2 * stretch)) % 360
    turn = jnp.where(jnp.abs(h2 - h1) > 180, h2 - h1 - 360 * jnp.sign(h2 - h1), h2 - h1)
    hue = jnp.where(c1 * c2 == 0, h1 + h2, (h1 + turn / 2) % 360)
    chroma, off_middle = (c1 + c2) / 2, ((l1 + l2) / 2 - 50) ** 2

    t = 1 - 0.17 * cos(hue - 30) + 0.24 * cos(2 * hue) + 0.32 * cos(3 * hue + 6) - 0.2 * cos(4 * hue - 63)
    d_lightness = (l2 - l1) / (1 + 0.015 * off_middle / jnp.sqrt(20 + off_middle))
    d_chroma = (c2 - c1) / (1 + 0.045 * chroma)
    d_hue = 2 * jnp.sqrt(c1 * c2) * jnp.sin(jnp.deg2rad(turn / 2)) / (1 + 0.015 * chroma * t)
    rotation = -2 * vividness(chroma) * jnp.sin(jnp.deg2rad(60 * jnp.exp(-(((hue - 275) / 25) ** 2))))
    return jnp.sqrt(d_lightness**2 + d_chroma**2 + d_hue**2 + rotation * d_chroma * d_hue)


_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65 = np.array([0.95047, 1.0, 1.08883])


def _lab(images: Images) -> Images:
    linear = jnp.where(images > 0.04045, ((images + 0.055) / 1.055) ** 2.4, images / 12.92)
    xyz = jnp.matmul(linear, (_SRGB_TO_XYZ.T / _D65).astype(np.float32), precision=jax.lax.Precision.HIGHEST)
    x, y, z = jnp.moveaxis(jnp.where(xyz > 0.008856, jnp.cbrt(xyz), 7.787 * xyz + 16 / 116), -1, 0)
    return jnp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1)
