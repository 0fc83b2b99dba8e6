"""Random views of a scene. Every picture of one example gets the same view."""

from typing import NamedTuple

import numpy as np
from PIL import Image
from pydantic import Field

from jaxhaze.arrays import Pixels
from jaxhaze.data.haze import camera
from jaxhaze.data.haze.arrays import Colour, Number, channels_first, channels_last
from jaxhaze.media.pixels import to_unit
from jaxhaze.settings import Range, Settings


class Augmentation(Settings):
    """The `data.augment` section of a config."""

    #: The share of each side that a crop covers before it is resized. None crops at native scale.
    window: Range | None = None
    #: The chance of any of the eight flips and turns. The rest are only mirrored, half the time.
    turn: float = Field(default=1.0, ge=0, le=1)
    #: How far the tone curve, saturation and white balance of scenes and real photos are varied.
    recolour: float = Field(default=0.0, ge=0)
    #: A factor on the brightness of real photos. Scenes get theirs from their atmosphere.
    exposure: Range = (1.0, 1.0)
    #: Whether the depth of outdoor scenes is sharpened along the picture's edges, as a model's estimate needs.
    sharpen_depth: bool = False
    #: The chance that the nearest part of another clear scene is put in front.
    collage: float = Field(default=0.0, ge=0, le=1)
    #: The chance that this part keeps only its dark pixels, so that the scene shows through it as through branches.
    lace: float = Field(default=0.0, ge=0, le=1)
    #: The chance that a dehazer's example loses its colour, haze and all.
    grey: float = Field(default=0.0, ge=0, le=1)


class View(NamedTuple):
    """A window on a scene, in shares of its height and width, and how it is turned."""

    corner: list[float]
    extent: list[float]
    #: Quarter turns to the left, after which it may be mirrored.
    quarters: int
    mirrored: bool

    @classmethod
    def draw(cls, picture: Pixels, size: int, settings: Augmentation, rng: np.random.Generator) -> "View":
        sides = np.array(picture.shape[:2])
        if settings.window:
            extent = rng.uniform(*settings.window, 2).clip(0, 1)
            corner = rng.random(2) * (1 - extent)
        else:
            side = min(size, *picture.shape[:2])
            extent, corner = side / sides, rng.integers(0, sides - side + 1) / sides
        turned = rng.random() < settings.turn
        return cls(corner.tolist(), extent.tolist(), int(rng.integers(4)) * turned, rng.random() < 0.5)

    def of(self, picture: Pixels, size: int) -> Pixels:
        """The size × size crop of a picture at any resolution, in its stored type."""
        # Cut roughly first, so that the cost follows the crop and not the picture.
        cuts, starts, stops = [], list[float](), list[float]()
        for side, first, share in zip(picture.shape[:2], self.corner, self.extent, strict=True):
            start, stop = round(first * side, 6), min(round((first + share) * side, 6), side)
            margin = 0 if start % 1 == 0 and stop - start == size else 2
            low = max(int(start) - margin, 0)
            cuts.append(slice(low, int(stop) + margin + bool(margin)))
            starts.insert(0, start - low)
            stops.insert(0, stop - low)
        patch, box = picture[*cuts], (starts[0], starts[1], stops[0], stops[1])
        crop = np.rot90(patch if box == (0, 0, size, size) else _resized(patch, size, box), self.quarters)
        crop = crop[:, ::-1] if self.mirrored else crop
        # NumPy copies planes several times as fast as it copies pixels.
        return np.stack(list(crop.transpose(2, 0, 1)), -1, out=np.empty(crop.shape, crop.dtype))


def view(pictures: list[Pixels], size: int, settings: Augmentation, rng: np.random.Generator) -> list[np.ndarray]:
    """Crops and turns pictures of one scene to size × size floats. Their resolutions may differ."""
    return [to_unit(crop) for crop in crops(pictures, size, settings, rng)]


def crops(pictures: list[Pixels], size: int, settings: Augmentation, rng: np.random.Generator) -> list[Pixels]:
    """The same in their stored types."""
    drawn = View.draw(pictures[0], size, settings, rng)
    return [drawn.of(picture, size) for picture in pictures]


def draw_grade(amount: float, rng: np.random.Generator) -> tuple[Number, Number, Colour]:
    """A tone, a saturation and a white balance for `camera.graded`."""
    logarithms = amount * rng.uniform(-1, 1, 5) * [0.3, 0.4, 0.08, 0.08, 0.08] if amount else np.zeros(5)
    factors = np.exp(logarithms).astype(np.float32)
    return factors[0], factors[1], factors[2:].reshape(3, 1, 1)


def recolour(picture: Pixels, amount: float, rng: np.random.Generator) -> Pixels:
    """Varies a picture's colours, so that a model cannot learn them by heart."""
    return channels_last(camera.graded(channels_first(picture), *draw_grade(amount, rng))) if amount else picture


def _resized(patch: Pixels, size: int, box: tuple[float, float, float, float]) -> Pixels:
    # Pillow takes three channels at once, which is faster, but only at 8 bits.
    parts = [patch] if patch.dtype == np.uint8 and patch.shape[-1] == 3 else patch.transpose(2, 0, 1)
    images = (Image.fromarray(np.ascontiguousarray(part)) for part in parts)
    return np.dstack([np.asarray(image.resize((size, size), Image.Resampling.HAMMING, box)) for image in images])
