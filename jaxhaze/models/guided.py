"""Haze estimated on a small copy of a photo, and removed at full size.

The transmission is carried to full size by the fast guided filter (He and Sun, 2015): within
each neighbourhood it is a linear function of brightness, so its edges follow the photo's.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from jaxhaze import physics
from jaxhaze.arrays import Colours, Images, Maps
from jaxhaze.models.dehazer import Dehazed, Dehazer
from jaxhaze.models.layers import darkest_channel, global_mean
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.resample import Window, box_mean, enlarge

# Training has a lower floor than inference, because an estimate below the floor cannot learn.
_TRAINING_FLOOR = 0.08

_BLACK = 0.03

# How far each channel of beige lies below green, against how far red lies above it.
_BEIGE = (0.0, 0.0, 0.8)


class Haze(NamedTuple):
    """Transmission as slope · `guides` + offset, the light, and a white balance for the result."""

    #: For the first guide alone, or for both.
    slope: Float[Array, "batch rows columns guides"]
    offset: Float[Array, "batch rows columns 1"]
    light: Colours
    gain: Colours


jax.export.register_namedtuple_serialization(Haze, serialized_name="jaxhaze.Haze")


class GuidedDehazer(Dehazer):
    """A model that only has to estimate the haze on a size × size copy."""

    size: PositiveInt = 128
    #: Dividing by less than this turns noise and JPEG blocks into the picture.
    min_transmission: PositiveFloat = 0.15
    #: The floor for the part of a pixel that is not the light's colour. Without it, skies turn to rainbows.
    min_colour_transmission: NonNegativeFloat = 0.4
    #: Dehazing darkens, so it fades out as a picture's mean value falls from this to half of it.
    dusk: NonNegativeFloat = 0.0

    def estimates(self, small: Images, mode: Mode) -> list[Haze]:
        """Successive estimates, the best last."""
        raise NotImplementedError

    @nn.nowrap
    def working_shape(self, height: int, width: int) -> tuple[int, int]:
        return self.size, self.size

    def estimate(self, small: Images, mode: Mode = INFERENCE) -> list[Haze]:
        if mode.training:
            return self.estimates(small, mode)
        # A picture and its mirror image have the same haze, but their estimates err differently.
        small = _without_frame(small)
        both = self.estimates(jnp.concatenate([small, small[:, :, ::-1]]), mode)
        hazes = jax.tree.map(lambda x: (x[: len(small)] + x[len(small) :, :, ::-1]) / 2, both)
        if not self.dusk:
            return hazes
        daylight = jnp.clip(2 * global_mean(_brightness(small)) / self.dusk - 1, 0, 1)
        return [_thinned(haze, daylight) for haze in hazes]

    def restore(
        self, hazy: Images, estimate: list[Haze], window: Window | None = None, mode: Mode = INFERENCE
    ) -> Dehazed:
        floors = (_TRAINING_FLOOR, 0) if mode.training else (self.min_transmission, self.min_colour_transmission)
        return Dehazed.after([_remove(hazy, haze, window, *floors) for haze in estimate])


def guides(images: Images) -> tuple[Maps, Maps]:
    """What transmission may follow from pixel to pixel: brightness, and how far the darkest channel is below it."""
    brightness = _brightness(images)
    return brightness, brightness - darkest_channel(images)


def fit_haze(images: Images, transmission: Maps, light: Colours, gain: Colours, radius: int, softness: float) -> Haze:
    """Fits the guided filter's lines. Brightness variance below `softness` is not an edge."""
    guide = _brightness(images)
    mean_guide, mean_target = box_mean(guide, radius), box_mean(transmission, radius)
    covariance = box_mean(guide * transmission, radius) - mean_guide * mean_target
    variance = box_mean(guide * guide, radius) - mean_guide**2
    slope = covariance / (variance + softness)
    offset = mean_target - slope * mean_guide
    return Haze(box_mean(slope, radius), box_mean(offset, radius), light, gain)


def _thinned(haze: Haze, share: Maps) -> Haze:
    return Haze(share * haze.slope, 1 + share * (haze.offset - 1), haze.light, 1 + share * (haze.gain - 1))


def _remove(hazy: Images, haze: Haze, window: Window | None, floor: float, colour_floor: float) -> Dehazed:
    transmission = enlarge(haze.offset, hazy, window)
    for slope, guide in zip(jnp.split(haze.slope, haze.slope.shape[-1], -1), guides(hazy), strict=False):
        transmission += enlarge(slope, hazy, window) * guide
    transmission = jnp.clip(transmission, floor, 1)
    if colour_floor > floor:
        shade = _brightness(hazy) * (haze.light / (_brightness(haze.light) + 1e-6))
        colour = (hazy - shade) / jnp.maximum(transmission, colour_floor)
        image = _balanced(physics.remove_haze(shade, transmission, haze.light) + colour, haze.gain)
    else:
        image = physics.remove_haze(hazy, transmission, haze.light) * haze.gain
    return Dehazed(image, transmission, haze.light)


def _balanced(image: Images, gain: Colours) -> Images:
    """White balance that stops at neutral or at beige. Past those, a sandstorm's sky turns purple or pink."""
    green_gain = gain[..., 1:2]
    red, green = image[..., :1] * gain[..., :1], image[..., 1:2] * green_gain
    beige = green - jnp.maximum(red - green, 0) * jnp.array(_BEIGE, image.dtype).reshape(1, 1, 1, 3)
    return jnp.minimum(image * gain, jnp.maximum(image * green_gain, beige))


def _without_frame(small: Images) -> Images:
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


def _brightness(images: Images) -> Maps:
    # Slices fuse with their neighbours, where a reduction would be a pass of its own.
    return (images[..., :1] + images[..., 1:2] + images[..., 2:]) / 3
