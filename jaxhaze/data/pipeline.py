"""The endless stream of training examples. Example i depends only on the seed and on i."""

import functools
from collections.abc import Callable, Iterator, Sequence

import grain
import numpy as np
from pydantic import Field, PositiveInt

from jaxhaze.data.augment import Augmentation, recolour, view
from jaxhaze.data.depth_edges import sharpened
from jaxhaze.data.focus import Lens, evenly, render_stack
from jaxhaze.data.haze import Atmosphere, Example, add_weather
from jaxhaze.data.records import Record, read_cached
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.pixels import from_unit
from jaxhaze.settings import Settings


class DataSettings(Settings):
    #: The kinds of haze that are added to clear scenes.
    haze: dict[str, Atmosphere] = Field(default={"plain": Atmosphere()})
    augment: Augmentation = Augmentation()
    #: How focal stacks are rendered. Stacks from files are cut to its largest number of slices.
    lens: Lens = Lens()
    #: The share of the scenes held out for validation, and how many crops are scored.
    held_out: float = Field(default=0.05, gt=0, lt=1)
    validation_crops: PositiveInt = 256
    threads: PositiveInt = 4


def examples(records: Sequence[Record], settings: DataSettings, size: int, seed: int) -> grain.MapDataset:
    """Mixes pairs and scenes by their numbers, and the scenes' atmospheres by weight.

    Each goes through its records in shuffled epochs.
    """

    def stream(index: int, chosen: list[Record], make: Callable[..., Example], **fixed: object) -> grain.MapDataset:
        stream_seed = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        make = functools.partial(make, augment=settings.augment, size=size, **fixed)
        return grain.MapDataset.source(chosen).seed(stream_seed).shuffle().repeat().random_map(make)

    if records[0].light_field:
        return stream(0, list(records), _from_light_field, lens=settings.lens)
    labels = known_labels(records)
    pairs, scenes = [r for r in records if r.paired], [r for r in records if not r.paired]
    streams, weights = [], []
    for index, (_, atmosphere) in enumerate(sorted(settings.haze.items())):
        suited = [r for r in scenes if atmosphere.scenes in ("all", "indoor" if r.indoor else "outdoor")]
        if suited and atmosphere.weight:
            streams.append(stream(index, suited, _from_scene, atmosphere=atmosphere, labels=labels))
            weights.append(atmosphere.weight)
    if scenes and not streams:
        raise JaxhazeError("no atmosphere in data.haze applies to these scenes")
    if pairs:
        streams.append(stream(len(settings.haze), pairs, _from_pair, labels=labels))
        weights.append(sum(weights) * len(pairs) / len(scenes) if scenes else 1)
    return grain.MapDataset.mix(streams, weights)


def known_labels(records: Sequence[Record]) -> frozenset[str]:
    """What every record knows besides its pictures."""
    return frozenset.intersection(*{record.labels for record in records})


def batches(
    stream: grain.MapDataset, first: int, count: int, size: int, threads: int, host: int = 0, hosts: int = 1
) -> Iterator[Example]:
    """One host's share of `count` global batches of `size`, from batch number `first` on."""
    share = stream[first * size : (first + count) * size].batch(size // hosts)[host::hosts]
    return iter(share.to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)))


def _from_scene(
    record: Record,
    rng: np.random.Generator,
    atmosphere: Atmosphere,
    augment: Augmentation,
    size: int,
    labels: frozenset[str],
) -> Example:
    arrays = read_cached(record)
    depth = _sharpened_depth(record) if augment.sharpen_depth and not record.indoor else arrays["depth"]
    clear, depth = view([arrays["clear"], depth], size, augment, rng)
    example = add_weather(recolour(clear, augment.recolour, rng), depth, float(arrays["metres"]), atmosphere, rng)
    return {name: example[name] for name in ("hazy", "clear", *labels)}


@functools.lru_cache(4096)
def _sharpened_depth(record: Record) -> np.ndarray:
    arrays = read_cached(record)
    return sharpened(arrays["depth"], arrays["clear"])


def _from_pair(
    record: Record, rng: np.random.Generator, augment: Augmentation, size: int, labels: frozenset[str]
) -> Example:
    arrays = read_cached(record)
    names = ["hazy", "clear", *labels & {"transmission"}]
    example = dict(zip(names, view([arrays[name] for name in names], size, augment, rng), strict=True))
    return example | {name: arrays[name] for name in labels & {"light"}}


def _from_light_field(
    record: Record, rng: np.random.Generator, augment: Augmentation, size: int, lens: Lens
) -> Example:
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
