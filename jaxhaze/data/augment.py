"""Random views of a scene. Every picture of one example gets the same view."""

import numpy as np
from PIL import Image
from pydantic import Field

from jaxhaze.arrays import Pixels
from jaxhaze.data.haze import camera
from jaxhaze.data.haze.arrays import Colour, Number, channels_first, channels_last
from jaxhaze.media.pixels import to_unit
from jaxhaze.settings import Range, Settings


class Augmentation(Settings):
    #: The share of each side that a crop covers before it is resized. None crops at native scale.
    window: Range | None = None
    #: The chance of any of the eight flips and turns. The rest are only mirrored, half the time.
    turn: float = Field(default=1.0, ge=0, le=1)
    #: How far the tone curve, saturation and white balance of scenes and real photos are varied.
    recolour: float = Field(default=0.0, ge=0)
    #: Whether the depth of outdoor scenes is sharpened along the picture's edges, as a model's estimate needs.
    sharpen_depth: bool = False
    #: The chance that the nearest part of another clear scene is put in front.
    collage: float = Field(default=0.0, ge=0, le=1)


def view(pictures: list[Pixels], size: int, settings: Augmentation, rng: np.random.Generator) -> list[np.ndarray]:
    """Crops and turns pictures of one scene to size × size floats. Their resolutions may differ."""
    sides = np.array(pictures[0].shape[:2])
    if settings.window:
        extent = rng.uniform(*settings.window, 2).clip(0, 1)
        corner = rng.random(2) * (1 - extent)
    else:
        side = min(size, *sides)
        extent, corner = side / sides, rng.integers(0, sides - side + 1) / sides
    turned = rng.random() < settings.turn
    quarters, mirrored = int(rng.integers(4)) * turned, rng.random() < 0.5

    def apply(picture: Pixels) -> np.ndarray:
        planes = np.rot90(_crop(picture, corner, extent, size), quarters, (1, 2))
        return to_unit(np.ascontiguousarray(planes[..., ::-1] if mirrored else planes)).transpose(1, 2, 0)

    return [apply(picture) for picture in pictures]


def draw_grade(amount: float, rng: np.random.Generator) -> tuple[Number, Number, Colour]:
    """A tone, a saturation and a white balance for `camera.graded`."""
    logarithms = amount * rng.uniform(-1, 1, 5) * [0.3, 0.4, 0.08, 0.08, 0.08] if amount else np.zeros(5)
    factors = np.exp(logarithms).astype(np.float32)
    return factors[0], factors[1], factors[2:].reshape(3, 1, 1)


def recolour(picture: Pixels, amount: float, rng: np.random.Generator) -> Pixels:
    """Varies a picture's colours, so that a model cannot learn them by heart."""
    return channels_last(camera.graded(channels_first(picture), *draw_grade(amount, rng))) if amount else picture


def _crop(picture: Pixels, corner: np.ndarray, extent: np.ndarray, size: int) -> Pixels:
    """Returns channels first."""
    sides = np.array(picture.shape[:2])
    start, stop = (corner * sides).round(6), np.minimum(((corner + extent) * sides).round(6), sides)
    # Cut roughly first, so that the cost follows the crop and not the picture.
    low, high = np.maximum(start.astype(int) - 2, 0), stop.astype(int) + 3
    patch = picture[low[0] : high[0], low[1] : high[1]]
    (top, left), (bottom, right) = start - low, stop - low

    def resized(pixels: Pixels) -> Pixels:
        image = Image.fromarray(np.ascontiguousarray(pixels))
        return np.asarray(image.resize((size, size), Image.Resampling.HAMMING, (left, top, right, bottom)))

    # Pillow takes three channels at once, which is faster, but only at 8 bits.
    if patch.dtype == np.uint8 and patch.shape[-1] == 3:
        return resized(patch).transpose(2, 0, 1)
    return np.stack([resized(plane) for plane in np.moveaxis(patch, -1, 0)])
