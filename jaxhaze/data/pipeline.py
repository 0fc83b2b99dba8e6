"""The endless stream of training examples. Example i depends only on the seed and on i."""

import functools
from collections.abc import Callable, Iterator, Sequence

import grain
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from jaxhaze.data.augment import Augmentation
from jaxhaze.data.examples import Example, from_light_field, from_pair, from_photo, from_scene
from jaxhaze.data.focus import Lens
from jaxhaze.data.haze import Atmosphere
from jaxhaze.data.records import Record
from jaxhaze.data.workers import in_processes
from jaxhaze.errors import JaxhazeError
from jaxhaze.settings import Settings


class DataSettings(Settings):
    #: The kinds of haze that are added to clear scenes.
    haze: dict[str, Atmosphere] = Field(default={"plain": Atmosphere()})
    #: The share of the examples that come from real photos with fitted labels, where there is other data too.
    real_share: float = Field(default=0.25, gt=0, lt=1)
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
    """Mixes pairs and scenes by their numbers, and the scenes' atmospheres by weight. Real photos get their share.

    Each goes through its records in shuffled epochs.
    """

    def stream(index: int, chosen: list[Record], make: Callable[..., Example], **fixed: object) -> grain.MapDataset:
        stream_seed = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
        make = functools.partial(make, augment=settings.augment, size=size, **fixed)
        return grain.MapDataset.source(chosen).seed(stream_seed).shuffle().repeat().random_map(make)

    if records[0].light_field:
        return stream(0, list(records), from_light_field, lens=settings.lens)
    labels = known_labels(records)
    scenes, photos = [r for r in records if not r.paired], [r for r in records if r.fitted]
    pairs = [r for r in records if r.paired and not r.fitted]
    streams, weights = [], []
    for index, (_, atmosphere) in enumerate(sorted(settings.haze.items())):
        suited = list(filter(atmosphere.suits, scenes))
        if suited and atmosphere.weight:
            streams.append(stream(index, suited, from_scene, atmosphere=atmosphere, others=suited))
            weights.append(atmosphere.weight)
    if scenes and not streams:
        raise JaxhazeError("no atmosphere in data.haze applies to these scenes")
    if pairs:
        streams.append(stream(len(settings.haze), pairs, from_pair, labels=labels))
        weights.append(sum(weights) * len(pairs) / len(scenes) if scenes else 1)
    if photos:
        streams.append(stream(len(settings.haze) + 1, photos, from_photo, labels=labels))
        weights.append(sum(weights) * settings.real_share / (1 - settings.real_share) if weights else 1)
    samples = {name: x for each in streams for name, x in each[0].items()}
    blank = {name: x if name == "weather" else np.zeros_like(x) for name, x in samples.items()}
    return grain.MapDataset.mix(streams, weights).map(functools.partial(_filled, blank))


def _filled(blank: Example, example: Example) -> Example:
    """Examples of every kind need the same entries and shapes to share a batch."""
    return {name: np.broadcast_to(example.get(name, x), x.shape) for name, x in blank.items()}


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
