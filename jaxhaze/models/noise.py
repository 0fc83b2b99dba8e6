"""Telling noise from detail in the flat parts of a picture, so that dehazing can spare it."""

import jax.numpy as jnp

from jaxhaze.arrays import Features, Images, Maps
from jaxhaze.models.layers import brightness, global_mean, join
from jaxhaze.resample import box_mean, enlarge, shrink

# The least variance that noise is taken to have, against the most. Even a clean sky has the bands of its 8 bits.
_LEAST_NOISE = 0.08

# As shares of brightness: sky is this near to the light, and a part with no colour of its own is this near in tint.
_SKY_CONTRAST, _TINT = 0.07, 0.03

# Noise stays below this on white. It falls with the root of the brightness, as a sensor's does.
_WIRE_CONTRAST = 0.07


def backdrop(small: Images, light: Images, max_noise: Maps | float) -> Features:
    """The blurred brightness, then the share of what it leaves out that is noise, as in a Wiener filter."""
    shape = (-(-small.shape[1] // 2), -(-small.shape[2] // 2))
    colour = shrink(box_mean(small, 1), shape)
    blurred, light = brightness(colour), enlarge(light, colour) + 1e-6
    detail = (brightness(small) - enlarge(blurred, small)) / max_noise
    variance = shrink(box_mean(detail**2, 1), shape)
    sky = _below(1 - blurred / brightness(light), _SKY_CONTRAST)
    flat = _below(jnp.sqrt(variance + 1e-9), 1.9 * _noise_level(variance, sky))
    tint = brightness(jnp.abs(colour / (blurred + 1e-6) - light / brightness(light)))
    return join(blurred, flat * _below(tint, _TINT))


def in_picture(hazy: Images, backdrop: Features) -> tuple[Maps, Maps]:
    """Each pixel's noise in brightness, and how far it is flat. A wire or a bird that the small copy misses is not."""
    departure = brightness(hazy) - backdrop[..., :1]
    flat = backdrop[..., 1:] * _below(departure, _WIRE_CONTRAST * jnp.sqrt(jnp.maximum(backdrop[..., :1], 1e-6)))
    return flat * departure, flat


def _noise_level(variance: Maps, sky: Maps) -> Maps:
    """That of the flattest sky, because elsewhere faint detail may be real."""
    # Blank parts, such as burnt-out ones, have no noise to show.
    weight = (sky + 1e-6) * (variance + 1e-6) / (variance + _LEAST_NOISE) ** 4
    has_sky = _below(0.04, global_mean(sky * _below(variance, 2)) + 1e-3)
    return jnp.sqrt(jnp.clip(has_sky * global_mean(weight * variance) / global_mean(weight), _LEAST_NOISE, 1))


def _below(x: Maps | float, limit: Maps | float) -> Maps:
    """A soft step: 1 well within `limit`, and 0 well beyond it."""
    return 1 / (1 + jnp.minimum(jnp.square(x / limit), 1e3) ** 3)
