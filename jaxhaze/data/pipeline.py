"""The endless stream of training examples. Example i depends only on the seed and on i."""

import functools
from collections.abc import Callable, Iterator, Sequence

import grain
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from jaxhaze.data.augment import Augmentation
from jaxhaze.data.examples import from_light_field, from_pair, from_scene
from jaxhaze.data.focus import Lens
from jaxhaze.data.haze import Atmosphere, Example
from jaxhaze.data.records import Record
from jaxhaze.data.workers import in_processes
from jaxhaze.errors import JaxhazeError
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
    #: Training batches are prepared by this many threads, in each of `workers` other processes or else in this one.
    threads: PositiveInt = 4
    workers: NonNegativeInt = 0


def examples(records: Sequence[Record], settings: DataSettings, size: int, seed: int) -> grain.MapDataset:
    """Mixes pairs and scenes by their numbers, and the scenes' atmospheres by weight.

    Each goes through its records in shuffled epochs.
    """

    def stream(index: int, chosen: list[Record], make: Callable[..., Example], **fixed: object) -> grain.MapDataset:
        stream_seed = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        make = functools.partial(make, augment=settings.augment, size=size, **fixed)
        return grain.MapDataset.source(chosen).seed(stream_seed).shuffle().repeat().random_map(make)

    if records[0].light_field:
        return stream(0, list(records), from_light_field, lens=settings.lens)
    labels = known_labels(records)
    pairs, scenes = [r for r in records if r.paired], [r for r in records if not r.paired]
    streams, weights = [], []
    for index, (_, atmosphere) in enumerate(sorted(settings.haze.items())):
        suited = list(filter(atmosphere.suits, scenes))
        if suited and atmosphere.weight:
            streams.append(stream(index, suited, from_scene, atmosphere=atmosphere, labels=labels, others=suited))
            weights.append(atmosphere.weight)
    if scenes and not streams:
        raise JaxhazeError("no atmosphere in data.haze applies to these scenes")
    if pairs:
        streams.append(stream(len(settings.haze), pairs, from_pair, labels=labels))
        weights.append(sum(weights) * len(pairs) / len(scenes) if scenes else 1)
    return grain.MapDataset.mix(streams, weights)


def known_labels(records: Sequence[Record]) -> frozenset[str]:
    """What every record knows besides its pictures."""
    return frozenset.intersection(*{record.labels for record in records})


def batches(
    stream: grain.MapDataset,
    first: int,
    count: int,
    size: int,
    threads: int,
    host: int = 0,
    hosts: int = 1,
    workers: int = 0,
) -> Iterator[Example]:
    """One host's share of `count` global batches of `size`, from batch number `first` on."""
    share = stream[first * size : (first + count) * size].batch(size // hosts)[host::hosts]
    prefetched = share.to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads))
    return in_processes(prefetched, workers) if workers else iter(prefetched)
