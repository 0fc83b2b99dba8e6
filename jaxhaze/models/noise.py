"""Telling noise from detail in the flat parts of a picture, so that dehazing can spare it."""

import jax.numpy as jnp

from jaxhaze.arrays import Features, Images, Maps
from jaxhaze.models.layers import brightness, global_mean, join
from jaxhaze.resample import box_mean, enlarge, shrink

# The least variance that noise is taken to have, against the most. Even a clean sky has the bands of its 8 bits.
_LEAST_NOISE = 0.08

# Sky is within this share of the light's brightness.
_SKY_CONTRAST = 0.07

# Noise stays below this on white. It falls with the root of the brightness, as a sensor's does.
_WIRE_CONTRAST = 0.07


def backdrop(small: Images, light: Images, max_noise: Maps | float) -> Features:
    """A blurred copy in RGB, then the share of what it leaves out that is noise, as in a Wiener filter."""
    shape = (-(-small.shape[1] // 2), -(-small.shape[2] // 2))
    blurred = shrink(box_mean(small, 1), shape)
    detail = (brightness(small) - enlarge(brightness(blurred), small)) / max_noise
    variance = shrink(box_mean(detail**2, 1), shape)
    sky = _below(1 - brightness(blurred) / (enlarge(brightness(light), blurred) + 1e-6), _SKY_CONTRAST)
    return join(blurred, _below(jnp.sqrt(variance + 1e-9), 1.9 * _noise_level(variance, sky)))


def in_picture(hazy: Images, backdrop: Features) -> Images:
    """Departures from the `backdrop`, but not those as strong as a wire or a bird that the small copy misses."""
    departure, level = hazy - backdrop[..., :3], jnp.maximum(brightness(backdrop[..., :3]), 1e-6)
    return departure * (backdrop[..., 3:] * _below(brightness(departure), _WIRE_CONTRAST * jnp.sqrt(level)))


def _noise_level(variance: Maps, sky: Maps) -> Maps:
    """That of the flattest sky, because elsewhere faint detail may be real."""
    # Blank parts, such as burnt-out ones, have no noise to show.
    weight = (sky + 1e-6) * (variance + 1e-6) / (variance + _LEAST_NOISE) ** 4
    has_sky = _below(0.04, global_mean(sky * _below(variance, 2)) + 1e-3)
    return jnp.sqrt(jnp.clip(has_sky * global_mean(weight * variance) / global_mean(weight), _LEAST_NOISE, 1))


def _below(x: Maps | float, limit: Maps | float) -> Maps:
    """A soft step: 1 well within `limit`, and 0 well beyond it."""
    return 1 / (1 + jnp.minimum(jnp.square(x / limit), 1e3) ** 3)
