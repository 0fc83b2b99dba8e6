"""The endless stream of training examples. Example i depends only on the seed and on i."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import grain
import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from jaxhaze.data.augment import Augmentation
from jaxhaze.data.focus import Lens
from jaxhaze.data.haze import Atmosphere
from jaxhaze.data.records import Arrays, Record
from jaxhaze.data.workers import in_processes
from jaxhaze.errors import DamagedFile
from jaxhaze.settings import Settings

logger = logging.getLogger(__name__)

Example: TypeAlias = dict[str, np.ndarray]


class DataSettings(Settings):
    """The `data` section of a config."""

    #: The kinds of haze that are added to clear scenes.
    haze: dict[str, Atmosphere] = Field(default={"plain": Atmosphere()})
    #: Whether each atmosphere's weight is multiplied by the number of scenes that it suits.
    by_count: bool = False
    #: The share of the examples that come from real photos with fitted labels, where there is other data too.
    real_share: float = Field(default=0.25, gt=0, lt=1)
    #: See `Augmentation`.
    augment: Augmentation = Augmentation()
    #: How focal stacks are rendered. Stacks from files are cut to its largest number of slices.
    lens: Lens = Lens()
    #: The share of the light fields that are remade so that only focus finds their object.
    camouflage: float = Field(default=0.0, ge=0, le=1)
    #: The share of the scenes held out for validation.
    held_out: float = Field(default=0.05, gt=0, lt=1)
    #: How many crops of them are scored.
    validation_crops: PositiveInt = 256
    #: The threads that prepare batches, in each worker or else in the trainer's process.
    threads: PositiveInt = 4
    #: The processes that prepare batches. None chooses from the machine.
    workers: NonNegativeInt | None = None


def stream(records: Sequence[Record], make: Callable[..., Example], seed: int, index: int = 0) -> grain.MapDataset:
    """`make(record, rng)` for the records in shuffled epochs. Streams with another `index` are independent."""
    stream_seed = int(np.random.SeedSequence([seed, index]).generate_state(1)[0])
    return grain.MapDataset.source(list(records)).seed(stream_seed).shuffle().repeat().random_map(make)


def batches(
    examples: grain.MapDataset,
    first: int,
    count: int,
    size: int,
    threads: int,
    host: int = 0,
    hosts: int = 1,
    workers: int = 0,
) -> Iterator[Example]:
    """One host's share of `count` global batches of `size`, from batch number `first` on."""
    share = examples[first * size : (first + count) * size].batch(size // hosts)[host::hosts]
    prefetched = share.to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads))
    return in_processes(prefetched, workers) if workers else iter(prefetched)


def with_stand_ins(records: Sequence[Record]) -> list[Record]:
    """A record whose file proves to be damaged is replaced by the next like it, so that a run can finish."""
    groups, replaced = collections.defaultdict[tuple, list[Record]](list), []
    for record in records:
        group = groups[record.kind, record.labels, record.indoor]
        replaced.append(dataclasses.replace(record, read=functools.partial(_read_from, group, len(group))))
        group.append(record)
    return replaced


def _read_from(group: Sequence[Record], index: int) -> Arrays:
    for offset in range(len(group) - 1):
        try:
            return group[(index + offset) % len(group)].read()
        except DamagedFile as error:
            _warn_once(f"{error}. The next picture stands in for it; leave it in place until the run has finished.")
    return group[index - 1].read()


_warn_once = functools.cache(logger.warning)
