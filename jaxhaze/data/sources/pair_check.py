"""Looking at pairs' pictures, because names that match do not prove that the files belong together."""

import filecmp
import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from jaxhaze.data.likeness import signatures, thumbnail
from jaxhaze.data.records import Record
from jaxhaze.data.split import natural_order
from jaxhaze.errors import DamagedFile, JaxhazeError, listing
from jaxhaze.media.pixels import to_unit

logger = logging.getLogger(__name__)

# Of a larger set, this many runs of neighbours are decoded. A truth that has slipped is then among them.
_RUNS = 32
_RUN_LENGTH = 32

# Thumbnails that differ by fewer levels than this are of one picture, perhaps compressed again.
_SAME = 3

# Correlations of signatures. Real pairs from RESIDE, HazeRD and O-, I- and NH-HAZE have at least 0.46, and their
# different scenes at most 0.18.
_UNRECOGNISED = 0.2
# By how much another truth must fit better than a picture's own.
_BETTER = 0.4
# Among this many pairs, a median this low is no better than chance.
_MANY = 16
_CHANCE = 0.05


class _Thumbnails(NamedTuple):
    pair: Record
    hazy: np.ndarray
    clear: np.ndarray
    #: Whether the pair's transmission map says that it has next to no haze.
    haze_free: bool


def check_pairs(records: Sequence[Record]) -> None:
    """Refuses pairs of files that are one picture twice, or that show different scenes."""
    pairs = [record for record in records if record.kind == "pair" and len(record.files) > 1]
    with ThreadPoolExecutor(8) as pool:
        seen = [x for x in pool.map(_thumbnails, _sample(pairs)) if x]
    problems = []
    if identical := [x for x in seen if np.abs(x.hazy - x.clear).max() < _SAME and not x.haze_free]:
        problems.append(f"{len(identical)} hazy picture(s) are identical to their truth: {_names(identical)}")
    # A blank picture cannot be told from any other scene.
    detailed = [x for x in seen if min(np.ptp(x.hazy), np.ptp(x.clear)) >= 1]
    if detailed and (different := _different_scenes(detailed)):
        problems.append(f"{len(different)} hazy picture(s) show another scene than their truth: {_names(different)}")
    if problems:
        raise JaxhazeError("; ".join(problems) + "; mend or remove those pairs")


def _sample(pairs: Sequence[Record]) -> Sequence[Record]:
    """Chooses the pairs to decode. Plain copies are cheap to find, so those are looked for in the whole set."""
    pairs = sorted(pairs, key=lambda pair: natural_order(pair.name))
    most = _RUNS * _RUN_LENGTH
    if len(pairs) <= most:
        return pairs
    starts = np.linspace(0, len(pairs) - _RUN_LENGTH, _RUNS, dtype=int)
    runs = [pair for start in starts for pair in pairs[start : start + _RUN_LENGTH]]
    copies = [pair for pair in pairs if filecmp.cmp(pair.files[0], pair.files[1], shallow=False)]
    return list(dict.fromkeys(runs + copies[:most]))


def _thumbnails(pair: Record) -> _Thumbnails | None:
    try:
        arrays = pair.read()
    except DamagedFile:  # it is reported when it is needed
        return None
    haze_free = "transmission" in arrays and to_unit(arrays["transmission"]).mean() > 0.9
    return _Thumbnails(pair, thumbnail(arrays["hazy"]), thumbnail(arrays["clear"]), haze_free)


def _different_scenes(seen: Sequence[_Thumbnails]) -> list[_Thumbnails]:
    """Returns the pairs that do not match, if there is proof. Dense haze or a cloud can hide a scene too."""
    likeness = signatures(np.stack([x.hazy for x in seen])) @ signatures(np.stack([x.clear for x in seen])).T
    own = likeness.diagonal()
    fits_another = likeness.max(axis=1) > own + _BETTER
    suspects = [seen[index] for index in np.flatnonzero(fits_another | (own < _UNRECOGNISED))]
    if fits_another.any() or (len(seen) >= _MANY and np.median(own) < _CHANCE):
        return suspects
    if suspects:
        message = "%d hazy picture(s) do not look like their truth. Unless haze hides the scene, they are mispaired: %s"
        logger.warning(message, len(suspects), _names(suspects))
    return []


def _names(seen: Iterable[_Thumbnails]) -> str:
    return listing(x.pair.files[0] for x in seen)
