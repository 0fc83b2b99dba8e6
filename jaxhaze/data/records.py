"""A record: one item of a data set, whatever it is stored as."""

import dataclasses
import threading
from collections.abc import Callable
from typing import TypeAlias

import cachetools
import numpy as np

#: Some of: `clear`, `hazy`, `transmission`, `light`, `depth` (in [0, 1], far is high), and
#: `metres` (the distance that a depth of 1 stands for, or 0 if that is not known).
#: A map that was stored as `disparity` is there too (in [0, 1], near is high); a real photo has only that and `hazy`.
#: A light field has `image`, `mask` if it is known, and `stack` or `depth`.
Arrays: TypeAlias = dict[str, np.ndarray]

#: What an example may know of its haze.
LABELS = frozenset({"transmission", "light"})

#: What a light field may know.
MASK = frozenset({"mask"})

CACHE_BYTES = 2**30


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Record:
    """A hazy picture with its clear one, or a clear picture with the depth to add haze to it.

    A light field counts as paired if it has its stack, and not only the depth to render one.
    """

    name: str
    #: Records of one scene stay on one side of the validation split.
    scene: str
    paired: bool
    labels: frozenset[str]
    indoor: bool
    read: Callable[[], Arrays]
    #: Reads as little as it can to find out whether the record is usable, and raises if not.
    check: Callable[[], None] = lambda: None
    light_field: bool = False
    #: A real hazy photo has no clear picture, so its labels are fitted. It counts as paired.
    fitted: bool = False


_CACHE = cachetools.LRUCache[tuple, Arrays](CACHE_BYTES, lambda arrays: sum(x.nbytes for x in arrays.values()))
_LOCK = threading.Lock()


def cached(function: Callable[[Record], Arrays]) -> Callable[[Record], Arrays]:
    """All such functions share one budget of memory."""
    return cachetools.cached(_CACHE, lambda record: (function, record), _LOCK)(function)


@cached
def read_cached(record: Record) -> Arrays:
    return record.read()
