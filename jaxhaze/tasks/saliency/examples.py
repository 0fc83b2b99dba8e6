"""Random training examples from light fields."""

import functools
from collections.abc import Sequence

import grain
import numpy as np

from jaxhaze.data.augment import recolour, view
from jaxhaze.data.camouflage import camouflage
from jaxhaze.data.focus import evenly, render_stack
from jaxhaze.data.pipeline import DataSettings, Example, stream
from jaxhaze.data.records import Record
from jaxhaze.media.pixels import from_unit


def examples(records: Sequence[Record], settings: DataSettings, size: int, seed: int) -> grain.MapDataset:
    return stream(records, functools.partial(_example, settings=settings, size=size), seed)


def _example(record: Record, rng: np.random.Generator, settings: DataSettings, size: int) -> Example:
    arrays, augment, lens, most = record.read(), settings.augment, settings.lens, settings.lens.slices[1]
    if settings.camouflage and rng.random() < settings.camouflage:
        arrays, augment = camouflage(arrays, size, rng), augment.model_copy(update={"window": None})
    rest = arrays["stack"][evenly(len(arrays["stack"]), most)] if "stack" in arrays else [arrays["depth"]]
    image, mask, *rest = view([arrays["image"], arrays["mask"], *rest], size, augment, rng)
    if "stack" in arrays:
        colours = recolour(np.concatenate([image, *rest]), augment.recolour, rng).reshape(-1, *image.shape)
        image, stack = colours[0], from_unit(colours[1:], np.uint8)
    else:
        image = recolour(image, augment.recolour, rng)
        slices = int(rng.integers(lens.slices[0], most + 1))
        stack = render_stack(from_unit(image, np.uint8), rest[0], slices, rng.uniform(*lens.blur), lens, rng)
    padded = np.pad(stack, ((0, most - len(stack)), (0, 0), (0, 0), (0, 0)))
    return {"image": image, "stack": padded, "count": np.array(len(stack), np.int32), "mask": mask}
