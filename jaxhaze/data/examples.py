"""One random training example from one record, for each kind of record. `rendering` finishes it on the device."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from jaxhaze import physics
from jaxhaze.data import haze, rendering
from jaxhaze.data.augment import Augmentation, draw_grade, recolour, view
from jaxhaze.data.collage import collage
from jaxhaze.data.fitted_haze import fit_labels
from jaxhaze.data.focus import Lens, evenly, render_stack
from jaxhaze.data.haze import Atmosphere
from jaxhaze.data.records import Arrays, Record, cached, read_cached
from jaxhaze.media.pixels import from_unit

Example: TypeAlias = dict[str, np.ndarray]


def from_scene(
    record: Record,
    rng: np.random.Generator,
    atmosphere: Atmosphere,
    augment: Augmentation,
    size: int,
    others: Sequence[Record],
) -> Example:
    """A crop, its depth, and the numbers of its weather. A collage takes its front from `others`."""
    arrays = read_cached(record)
    framing = augment.model_copy(update={"window": atmosphere.window}) if atmosphere.window else augment
    disparity = bool(atmosphere.offset) and "disparity" in arrays
    pictures = [arrays["clear"], arrays["disparity" if disparity else "depth"]]
    crops = [view(pictures, size, framing, rng) for _ in range(atmosphere.palest_of)]
    scene, depth = max(crops, key=lambda crop: crop[0].min())
    if augment.collage and rng.random() < augment.collage:
        other = read_cached(others[int(rng.integers(len(others)))])
        front, front_depth = view([other["clear"], other["depth"]], size, augment, rng)
        # One less the disparity orders things as depth does, which is all that a collage needs.
        scene, depth = collage((front, front_depth), (scene, 1 - depth if disparity else depth), rng)
        depth = 1 - depth if disparity else depth
    grade = draw_grade(augment.recolour * atmosphere.recolour, rng)
    weather = haze.draw(atmosphere, rng, rendering.PLANES, float(arrays["metres"]), disparity)
    example = {
        "scene": from_unit(scene, np.uint8),
        "depth": from_unit(depth, np.uint16),
        "weather": rendering.packed(grade, weather),
        "is_scene": np.array(True),
    }
    # The device skips these two costly steps if no example asks for them.
    if any(atmosphere.noise):
        example["seed"] = np.array(rng.integers(2**31), np.int32)
    if augment.sharpen_depth:
        example["sharpen"] = np.array(not record.indoor)
    return example


def from_pair(
    record: Record, rng: np.random.Generator, augment: Augmentation, size: int, labels: frozenset[str]
) -> Example:
    arrays = read_cached(record)
    names = ["hazy", "clear", *labels & {"transmission"}]
    example = dict(zip(names, view([arrays[name] for name in names], size, augment, rng), strict=True))
    return _in_16_bits(example | {name: arrays[name] for name in labels & {"light"}})


def from_photo(
    record: Record, rng: np.random.Generator, augment: Augmentation, size: int, labels: frozenset[str]
) -> Example:
    """A real hazy photo, and the clear picture that its fitted labels imply."""
    fitted = _fitted(record)
    hazy, transmission, light = view(
        [read_cached(record)["hazy"], fitted["transmission"], fitted["light"]], size, augment, rng
    )
    hazy, light = np.split(recolour(np.concatenate([hazy, light]), augment.recolour, rng), 2)
    clear = physics.remove_haze(hazy, transmission, light)
    example = {"hazy": hazy, "clear": clear, "transmission": transmission, "light": light}
    return _in_16_bits({name: example[name] for name in ("hazy", "clear", *labels)})


@cached
def _fitted(record: Record) -> Arrays:
    arrays = read_cached(record)
    return fit_labels(arrays["hazy"], arrays["disparity"])


def _in_16_bits(example: Example) -> Example:
    return {name: from_unit(x, np.uint16) for name, x in example.items()}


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
