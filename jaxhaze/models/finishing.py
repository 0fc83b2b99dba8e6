"""The steps around a guided model's estimate. Each has a setting in `GuidedDehazer`, and nothing to learn."""

import jax.numpy as jnp

from jaxhaze import physics
from jaxhaze.arrays import Colours, Features, Images, Maps
from jaxhaze.models.layers import brightness, global_mean, join
from jaxhaze.resample import box_mean, enlarge, shrink

_BLACK = 0.03

# How far each channel of beige lies below green, against how far red lies above it.
_BEIGE = (0.0, 0.0, 0.8)

# The mean distance from green at which a picture counts as fully in colour: about a quarter of an 8-bit level.
_TRACE_OF_COLOUR = 1e-3

# The least variance that noise is taken to have, against the most. Even a clean sky has the bands of its 8 bits.
_LEAST_NOISE = 0.08

# As shares of brightness: sky is within the first of the light, and noise is within the second of the sky.
_SKY_CONTRAST, _WIRE_CONTRAST = 0.07, 0.08


def exposure(small: Images, white_level: float, dim: bool) -> Maps:
    """The brightest part of each picture over `white_level`, and at most 1 unless `dim`. A glint is not a part."""
    return jnp.clip(shrink(small, (32, 32)).max((1, 2, 3), keepdims=True) / white_level, 1e-3, None if dim else 1)


def colourfulness(small: Images) -> Maps:
    """0 for a grey picture, and 1 for any with more than a trace of colour."""
    return jnp.minimum(jnp.abs(small - small[..., 1:2]).mean((1, 2, 3), keepdims=True) / _TRACE_OF_COLOUR, 1)


def without_frame(small: Images) -> Images:
    """Paints over black bars and thin borders, whose perfect black would pass for clear air."""
    for axis, across in ((1, (2, 3)), (2, (1, 3))):
        lit = small.max(across) > _BLACK
        length = lit.shape[1]
        # One line more on each side, because a border may fill only a part of it.
        first, last = lit.argmax(1)[:, None] + 1, length - 2 - lit[:, ::-1].argmax(1)[:, None]
        first = jnp.minimum(first, last)
        line = jnp.expand_dims(jnp.arange(length)[None], across)
        for end, beyond in ((first, jnp.less), (last, jnp.greater)):
            end = jnp.expand_dims(jnp.maximum(end, 0), across)
            # A masked sum, because not every export format can gather.
            small = jnp.where(beyond(line, end), (small * (line == end)).sum(axis, keepdims=True), small)
    return small


def backdrop(small: Images, light: Images, max_noise: Maps | float) -> Features:
    """A blurred copy in RGB, then the share of what it leaves out that is noise, as in a Wiener filter."""
    shape = (-(-small.shape[1] // 2), -(-small.shape[2] // 2))
    blurred = shrink(box_mean(small, 1), shape)
    detail = (brightness(small) - enlarge(brightness(blurred), small)) / max_noise
    variance = shrink(box_mean(detail**2, 1), shape)
    unlike_light = 1 - brightness(blurred) / (enlarge(brightness(light), blurred) + 1e-6)
    sky = _below(jnp.abs(unlike_light), _SKY_CONTRAST)
    return join(blurred, _below(jnp.sqrt(variance + 1e-9), 1.9 * _noise_level(variance, sky)))


def noise(hazy: Images, backdrop: Features) -> Images:
    """Departures from the `backdrop`, but not those as strong as a wire or a bird that the small copy misses."""
    departure, blurred = hazy - backdrop[..., :3], backdrop[..., :3]
    return departure * (backdrop[..., 3:] * _below(brightness(departure), _WIRE_CONTRAST * brightness(blurred) + 1e-6))


def _noise_level(variance: Maps, sky: Maps) -> Maps:
    """That of the flattest sky, because elsewhere faint detail may be real."""
    # Blank parts, such as burnt-out ones, have no noise to show.
    weight = (sky + 1e-6) * (variance + 1e-6) / (variance + _LEAST_NOISE) ** 4
    has_sky = _below(0.04, global_mean(sky * _below(variance, 2)) + 1e-3)
    return jnp.sqrt(jnp.clip(has_sky * global_mean(weight * variance) / global_mean(weight), _LEAST_NOISE, 1))


def _below(x: Maps | float, limit: Maps | float) -> Maps:
    """A soft step: 1 well within `limit`, and 0 well beyond it."""
    return 1 / (1 + jnp.minimum(jnp.square(x / limit), 1e3) ** 3)


def remove_haze_calmly(hazy: Images, transmission: Maps, light: Images, colour_floor: float) -> Images:
    """The part of a pixel that is not the light's colour is divided by no less than `colour_floor`."""
    shade = brightness(hazy) * (light / (brightness(light) + 1e-6))
    return physics.remove_haze(shade, transmission, light) + (hazy - shade) / jnp.maximum(transmission, colour_floor)


def balanced(image: Images, gain: Colours) -> Images:
    """White balance that stops at neutral or at beige. Past those, a sandstorm's sky turns purple or pink."""
    green_gain = gain[..., 1:2]
    red, green = image[..., :1] * gain[..., :1], image[..., 1:2] * green_gain
    beige = green - jnp.maximum(red - green, 0) * jnp.array(_BEIGE, image.dtype).reshape(1, 1, 1, 3)
    return jnp.minimum(image * gain, jnp.maximum(image * green_gain, beige))


def rolled_off(image: Images, hazy: Images) -> Images:
    """Lets a value that dehazing has raised approach, but never use up, nine tenths of its room below white."""
    rise, room = jnp.maximum(image - hazy, 0), jnp.maximum(0.9 * (1 - hazy), 1e-6)
    return image - rise * rise / (rise + room)
