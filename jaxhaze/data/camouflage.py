"""Scenes in which only focus tells the object from its ground."""

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from jaxhaze.data.records import Arrays
from jaxhaze.media.pixels import to_stored, to_unit

_Box = tuple[float, float, float, float]

# The quarters of the scene that cut-outs are centred in, as shares of its side.
_PLACES = np.array([(0.27, 0.27), (0.27, 0.73), (0.73, 0.27), (0.73, 0.73)])


def camouflage(arrays: Arrays, size: int, rng: np.random.Generator) -> Arrays:
    """A square `image`, `mask` and `depth`, made from one picture and its mask.

    Two to four cut-outs in the object's shape lie on a part of the picture. They all show the object, or all show
    other parts of that ground. One of them floats in front, and the rest lie at the ground's depth.
    """
    picture = Image.fromarray(to_stored(arrays["image"], np.uint8))
    shape = Image.fromarray(to_stored(arrays["mask"][..., 0], np.uint8)).resize(picture.size)
    relief = Image.fromarray(to_unit(arrays["depth"][..., 0])) if "depth" in arrays else Image.new("F", (1, 1))
    window, bounds = _window(picture, rng.uniform(0.5, 1, 2) * picture.size, rng), shape.getbbox()
    image, ground = (_part(x.resize(picture.size), window, (size, size)) for x in (picture, relief))
    shape, shows_object = shape.crop(bounds), rng.random() < 0.5

    mask = Image.new("L", image.size)
    places = rng.permutation(_PLACES)[: rng.integers(2, 5)]
    # Any of them may be the near one, so that not even their overlaps give it away.
    near = rng.integers(len(places))
    for index, place in enumerate(places):
        scale = size * min(rng.uniform(0.3, 0.5) / np.sqrt(shape.width * shape.height), 0.62 / max(shape.size))
        sides = max(round(shape.width * scale), 1), max(round(shape.height * scale), 1)
        texture = _part(picture, bounds if shows_object else _window(picture, shape.size, rng), sides)
        outline = _part(shape, None, sides)
        if rng.random() < 0.5:
            texture, outline = (x.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for x in (texture, outline))
        left, top = ((place + rng.uniform(-0.08, 0.08, 2)) * size - np.divide(sides, 2)).astype(int).tolist()
        image.paste(texture, (left, top), outline)
        mask.paste(255 * int(index == near), (left, top), outline)

    inside = np.asarray(mask) > 127
    slope = np.add.outer(*np.outer(rng.uniform(-0.15, 0.15, 2), np.linspace(-1, 1, size)))
    depth = np.where(inside, 0.3 + slope, 1 - rng.uniform(0, 0.4) * (1 - np.asarray(ground)))
    return {
        "image": np.asarray(image),
        "mask": inside[..., None] * np.uint8(255),
        "depth": depth.clip(0, 1).astype(np.float32)[..., None],
    }


def _window(picture: Image.Image, extent: ArrayLike, rng: np.random.Generator) -> _Box:
    corner = rng.random(2) * np.subtract(picture.size, extent)
    (left, top), (right, bottom) = corner, np.minimum(corner + extent, picture.size)
    return left, top, right, bottom


def _part(picture: Image.Image, window: _Box | None, sides: tuple[int, int]) -> Image.Image:
    return picture.resize(sides, Image.Resampling.HAMMING, window)
