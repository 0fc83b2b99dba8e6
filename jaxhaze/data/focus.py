"""Focal stacks rendered from a picture and its depth, and all-focus pictures composed from stacks."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image
from pydantic import Field, PositiveInt, model_validator

from jaxhaze.arrays import Pixels, Stack
from jaxhaze.data.records import Arrays
from jaxhaze.data.refocus import refocus
from jaxhaze.media.pixels import from_unit, to_stored, to_unit
from jaxhaze.settings import Range, Settings

#: How a stack is rendered for scoring, and by default.
SLICES, BLUR = 12, 0.015

#: Far above the 13 of the published sets.
MAX_SLICES = 1000


class Flaws(Settings):
    """How a real camera's stack departs from an ideal one."""

    #: From 0 to 1: how unevenly the slices are spaced, and how far their ends miss those of the scene.
    unevenness: float = Field(default=0.0, ge=0, le=1)
    #: The most by which the first slice is larger or smaller than the last, as a share of its size.
    breathing: float = Field(default=0.0, ge=0, le=0.2)
    #: The largest standard deviation of the noise, where white is 1.
    noise: float = Field(default=0.0, ge=0, le=1)


class Lens(Flaws):
    """How stacks are rendered in training. Each range is sampled uniformly."""

    slices: tuple[PositiveInt, PositiveInt] = (2, 12)
    #: The blur's σ across the scene's whole depth, as a share of the picture's mean side. Its disc has a radius of 2σ.
    blur: Range = (0.006, 0.024)

    @model_validator(mode="after")
    def _in_order(self) -> "Lens":
        if not (self.slices[0] <= self.slices[1] <= MAX_SLICES and 0 <= self.blur[0] <= self.blur[1] <= 1):
            raise ValueError(f"slices must rise to at most {MAX_SLICES}, and blur from 0 to at most 1")
        return self


def render_stack(
    image: Pixels,
    depth: Pixels,
    slices: int = SLICES,
    blur: float = BLUR,
    flaws: Flaws | None = None,
    rng: np.random.Generator | None = None,
) -> Stack:
    """8-bit slices, focused from the nearest object to the farthest. `rng` draws the `flaws`, if there are any."""
    flaws, rng, (height, width) = flaws or Flaws(), rng or np.random.default_rng(0), image.shape[:2]
    planes = _planes(slices, flaws.unevenness, rng)
    zooms = 1 + flaws.breathing * rng.uniform(-1, 1) * (planes - 0.5)
    pictures = refocus(to_stored(image, np.uint8), depth_levels(depth, height, width), planes, blur * (height + width))
    stack = np.stack([_zoomed(picture, zoom) for picture, zoom in zip(pictures, zooms, strict=True)])
    return _noisy(stack, rng.uniform(0, flaws.noise), rng) if flaws.noise else stack


def depth_levels(depth: Pixels, height: int, width: int) -> UInt8[np.ndarray, "height width"]:
    """Depth at the picture's size, from 0 at the nearest object to 255 at the farthest."""
    distance = np.asarray(Image.fromarray(to_unit(depth[..., 0])).resize((width, height), Image.Resampling.BILINEAR))
    near, far = np.quantile(distance[::2, ::2], (0.01, 0.99))
    return from_unit((distance - near) / max(far - near, 1e-6), np.uint8)


def _planes(count: int, unevenness: float, rng: np.random.Generator) -> Float[np.ndarray, " slices"]:
    """The depths in focus, where the scene reaches from 0 to 1."""
    # A short stack has no slices to spare outside the scene.
    before, beyond = unevenness * min(count / SLICES, 1) * rng.uniform(-0.1, 0.3, 2)
    places = np.cumsum([0, *1 + unevenness * rng.uniform(-0.8, 0.8, count - 1)])
    return places / (places[-1] or 1) * (before + 1 + beyond) - before


def _zoomed(picture: Pixels, zoom: float) -> Pixels:
    """Magnified about its centre."""
    if zoom == 1:
        return picture
    sides = np.array(picture.shape[1::-1])
    margin = int(max(sides) * abs(1 / zoom - 1) / 2) + 1
    padded = Image.fromarray(np.pad(picture, ((margin, margin), (margin, margin), (0, 0)), "edge"))
    (left, top), (right, bottom) = (margin + sides * (1 + side / zoom) / 2 for side in (-1, 1))
    return np.asarray(padded.resize(picture.shape[1::-1], Image.Resampling.BICUBIC, (left, top, right, bottom)))


def _noisy(stack: Stack, deviation: float, rng: np.random.Generator) -> Stack:
    """Shot noise, which is about as strong at every brightness once it is encoded as sRGB."""
    # Drawing is slow, so each slice takes the same field from another start.
    field = (255 * deviation * rng.standard_normal(stack[0].shape, np.float32)).round().astype(np.int16)
    for picture in stack:
        picture[...] = (picture + np.roll(field, rng.integers(field.size))).clip(0, 255)
    return stack


def stack_of(arrays: Arrays) -> Stack:
    """A light field's own stack, or else the one rendered from its depth."""
    return arrays["stack"] if "stack" in arrays else render_stack(arrays["image"], arrays["depth"])


def all_in_focus(stack: Stack | Sequence[Pixels]) -> Pixels:
    """Each pixel from the slice that has the most detail around it."""
    from scipy import ndimage

    # The neighbourhood follows the picture's size, as the blur does.
    side = 2 * round(sum(stack[0].shape[:2]) / 200) + 3
    image, best = stack[0].copy(), np.zeros(stack[0].shape[:2], np.float32)
    for picture in stack:
        edges = ndimage.laplace(ndimage.uniform_filter(picture.sum(-1, dtype=np.float32), 2))
        detail = ndimage.uniform_filter(np.square(edges), side)
        np.copyto(image, picture, where=(detail > best)[..., None])
        np.maximum(best, detail, out=best)
    return image


def evenly(count: int, most: int) -> list[int]:
    """Which of `count` slices are kept when there is room for `most`."""
    gaps = max(min(count, most) - 1, 1)
    return [(place * (count - 1) + gaps // 2) // gaps for place in range(min(count, most))]
