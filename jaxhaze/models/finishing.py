"""The steps around a guided model's estimate. Each has a setting in `GuidedDehazer`, and nothing to learn."""

import jax.numpy as jnp

from jaxhaze import physics
from jaxhaze.arrays import Colours, Images, Maps
from jaxhaze.models.layers import brightness
from jaxhaze.resample import shrink

_BLACK = 0.03

# How far each channel of beige lies below green, against how far red lies above it.
_BEIGE = (0.0, 0.0, 0.8)

# The mean distance from green at which a picture counts as fully in colour: about a quarter of an 8-bit level.
_TRACE_OF_COLOUR = 1e-3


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
