"""One random training example from one record, for each kind of record."""

import functools
from collections.abc import Sequence

import numpy as np

from jaxhaze.data.augment import Augmentation, recolour, view
from jaxhaze.data.collage import collage
from jaxhaze.data.depth_edges import sharpened
from jaxhaze.data.focus import Lens, evenly, render_stack
from jaxhaze.data.haze import Atmosphere, Example, Picture, Plane, add_weather
from jaxhaze.data.records import Record, read_cached
from jaxhaze.media.pixels import from_unit


def from_scene(
    record: Record,
    rng: np.random.Generator,
    atmosphere: Atmosphere,
    augment: Augmentation,
    size: int,
    labels: frozenset[str],
    others: Sequence[Record],
) -> Example:
    """A collage takes its front from `others`."""
    framing = augment.model_copy(update={"window": atmosphere.window}) if atmosphere.window else augment
    crops = [_scene(record, size, framing, rng) for _ in range(atmosphere.palest_of)]
    clear, depth = max(crops, key=lambda crop: crop[0].min())
    if augment.collage and rng.random() < augment.collage:
        other = others[int(rng.integers(len(others)))]
        clear, depth = collage(_scene(other, size, augment, rng), (clear, depth), rng)
    clear = recolour(clear, augment.recolour * atmosphere.recolour, rng)
    example = add_weather(clear, depth, float(read_cached(record)["metres"]), atmosphere, rng)
    return {name: example[name] for name in ("hazy", "clear", *labels)}


def _scene(record: Record, size: int, augment: Augmentation, rng: np.random.Generator) -> tuple[Picture, Plane]:
    arrays = read_cached(record)
    depth = _sharpened_depth(record) if augment.sharpen_depth and not record.indoor else arrays["depth"]
    clear, depth = view([arrays["clear"], depth], size, augment, rng)
    return clear, depth


@functools.lru_cache(4096)
def _sharpened_depth(record: Record) -> np.ndarray:
    arrays = read_cached(record)
    return sharpened(arrays["depth"], arrays["clear"])


def from_pair(
    record: Record, rng: np.random.Generator, augment: Augmentation, size: int, labels: frozenset[str]
) -> Example:
    arrays = read_cached(record)
    names = ["hazy", "clear", *labels & {"transmission"}]
    example = dict(zip(names, view([arrays[name] for name in names], size, augment, rng), strict=True))
    return example | {name: arrays[name] for name in labels & {"light"}}


def from_light_field(record: Record, rng: np.random.Generator, augment: Augmentation, size: int, lens: Lens) -> Example:
    arrays, most = read_cached(record), lens.slices[1]
    rest = arrays["stack"][evenly(len(arrays["stack"]), most)] if record.paired else [arrays["depth"]]
    image, mask, *rest = view([arrays["image"], arrays["mask"], *rest], size, augment, rng)
    if record.paired:
        colours = recolour(np.concatenate([image, *rest]), augment.recolour, rng).reshape(-1, *image.shape)
        image, stack = colours[0], from_unit(colours[1:], np.uint8)
    else:
        image = recolour(image, augment.recolour, rng)
        slices = int(rng.integers(lens.slices[0], most + 1))
        stack = render_stack(from_unit(image, np.uint8), rest[0], slices, rng.uniform(*lens.blur))
    padded = np.pad(stack, ((0, most - len(stack)), (0, 0), (0, 0), (0, 0)))
    return {"image": image, "stack": padded, "count": np.array(len(stack), np.int32), "mask": mask}
