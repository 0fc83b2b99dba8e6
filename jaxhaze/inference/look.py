"""How a result should look, and the steps between a stored tile and a model that bring that about."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped

from jaxhaze.arrays import ArrayT, Images
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.colour import SRGB, Encoding
from jaxhaze.media.pixels import colour_and_alpha, from_unit, to_unit
from jaxhaze.models.layers import brightness

Stored = Shaped[Array | np.ndarray, "batch _ _ _"]

MAX_STRENGTH = 2.0


@dataclasses.dataclass(frozen=True)
class Look:
    strength: float = 1.0
    #: Whether a tone curve gives the result the photo's own mean brightness back.
    keep_brightness: bool = False
    #: Whether each pixel keeps its hue and saturation, so that only its brightness is dehazed.
    keep_colours: bool = False
    #: The atmospheric light, as sRGB in [0, 1], in place of the model's estimate.
    light: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.strength <= MAX_STRENGTH:
            raise JaxhazeError(f"strength must be from 0 to {MAX_STRENGTH:g}, not {self.strength}")
        if self.light is not None and not (np.shape(self.light) == (3,) and all(0 <= x <= 1 for x in self.light)):
            raise JaxhazeError(f"the light must be red, green and blue from 0 to 1, not {self.light}")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Conversion:
    """From stored pixels to the sRGB that a model takes, and from its result back."""

    strength: float | Array = 1.0
    #: The slope at black of a tone curve for the result.
    lift: float | None = None
    #: Set for a picture that need not lie in [0, 1]: the level that the model is shown as 1.
    white: float | None = None
    keep_colours: bool = dataclasses.field(default=False, metadata=dict(static=True))
    encoding: Encoding = dataclasses.field(default=SRGB, metadata=dict(static=True))

    def to_rgb(self, stored: Stored) -> Images:
        return jnp.broadcast_to(self._scene(stored)[0], (*stored.shape[:3], 3))

    def to_stored(self, dehazed: Images, original: Stored) -> Array:
        """Moves `original` toward `dehazed`, keeping its type, greyness, alpha and encoding."""
        (hazy, beyond), (colour, alpha) = self._scene(original), colour_and_alpha(jnp.asarray(original))
        if colour.shape[-1] == 1:
            dehazed = dehazed.mean(-1, keepdims=True)
        result = (hazy + self.strength * (dehazed - hazy)).clip(0, 1)
        if self.keep_colours and colour.shape[-1] == 3:
            result = _with_colours_of(hazy, result)
        if self.lift is not None:
            result = lifted(result, self.lift, self.keep_colours)
        if self.white is not None:
            result = self.encoding.from_srgb((result + beyond) * self.white)
        unclipped = self.white is not None and colour.dtype.kind == "f"
        colour = result if unclipped else from_unit(result, colour.dtype)
        return colour if alpha is None else jnp.concatenate([colour, alpha], -1)

    def _scene(self, stored: Stored) -> tuple[Images, Images | float]:
        """What the model sees, and the highlights and vivid colours beyond that, which pass through."""
        colour = to_unit(colour_and_alpha(jnp.asarray(stored))[0])
        if self.white is None:
            return colour, 0.0
        scene = self.encoding.to_srgb(colour) / self.white
        return scene.clip(0, 1), scene - scene.clip(0, 1)


def lifted(image: ArrayT, slope: float, keep_colours: bool) -> ArrayT:
    """A tone curve that leaves black and white where they are."""
    level = image.max(-1, keepdims=True) if keep_colours else image
    return image * slope / (1 + (slope - 1) * level)


def _with_colours_of(hazy: Images, result: Images) -> Images:
    return hazy * jnp.minimum(brightness(result) / (brightness(hazy) + 1e-9), 1 / (hazy.max(-1, keepdims=True) + 1e-9))
