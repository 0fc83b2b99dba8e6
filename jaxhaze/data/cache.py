"""Keeping decoded records in memory, once for each host."""

import contextlib
import dataclasses
import functools
import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import cachetools
import cloudpickle
import numpy as np
from tqdm.auto import tqdm

from jaxhaze import resources
from jaxhaze.data.records import Arrays, Record
from jaxhaze.errors import DamagedFile

#: The share of the free memory that decoded records may take.
SHARE = 0.25

#: The most bytes of a user's own sequence that each worker may get a copy of.
MOST_COPIED = 2**26

#: Each array's offset, shape and type.
_Layout = dict[str, tuple[int, tuple[int, ...], str]]


def in_this_process(records: Sequence[Record]) -> list[Record]:
    """Each is decoded when it is first read. If they do not all fit, the most recently used are kept."""
    cache = cachetools.LRUCache[Record, Arrays](SHARE * resources.free_memory() / resources.tasks_on_this_node(), _size)
    read = cachetools.cached(cache, lambda record: record, threading.Lock())(lambda record: record.read())
    return [dataclasses.replace(record, read=functools.partial(read, record)) for record in records]


@contextlib.contextmanager
def for_workers(records: Sequence[Record]) -> Iterator[list[Record]]:
    """Decodes as many as fit, into memory that other processes can read. The rest are decoded each time."""
    room = min(SHARE * resources.free_memory(), free_shared_memory() / 2) / resources.tasks_on_this_node()
    # Only the pages that are written take memory.
    memory = SharedMemory(create=True, size=max(1, int(room)))
    try:
        stored = list(_stored(records, memory))
        yield [*stored, *records[len(stored) :]]
    finally:
        memory.unlink()


def too_large_to_copy(records: Sequence[Record]) -> bool:
    """Whether a record still reads from a large sequence in memory, of which every worker would get its own copy."""
    left = next((r for r in records if not r.files and getattr(r.read, "func", None) is not _read), None)
    if left is None:
        return False
    try:
        cloudpickle.dump(left.read, _LimitedSink())
    except OverflowError:
        return True
    return False


class _LimitedSink:
    """A file that keeps nothing, and overflows after `MOST_COPIED` bytes."""

    size = 0

    def write(self, data: bytes) -> None:
        self.size += memoryview(data).nbytes
        if self.size > MOST_COPIED:
            raise OverflowError


def free_shared_memory() -> float:
    return shutil.disk_usage("/dev/shm").free if Path("/dev/shm").is_dir() else resources.free_memory()


def _stored(records: Sequence[Record], memory: SharedMemory) -> Iterator[Record]:
    """Yields the records as they are read from `memory`, until it is full."""
    end = 0
    bar = tqdm(desc="Decoding", total=len(records), leave=False, disable=None)
    with ThreadPoolExecutor(resources.cores()) as pool, bar:
        for start in range(0, len(records), 64):
            chunk = records[start : start + 64]
            for record, arrays in zip(chunk, pool.map(_decoded, chunk), strict=True):
                if end + _size(arrays) > memory.size:
                    return
                layout: _Layout = {}
                for name, x in arrays.items():
                    np.ndarray(x.shape, x.dtype, memory.buf, end)[...] = x
                    layout[name] = (end, x.shape, x.dtype.str)
                    end += _size({name: x})
                yield dataclasses.replace(record, read=functools.partial(_read, memory, layout)) if arrays else record
            bar.update(len(chunk))


def _read(memory: SharedMemory, layout: _Layout) -> Arrays:
    return {name: np.ndarray(shape, dtype, memory.buf, offset) for name, (offset, shape, dtype) in layout.items()}


def _decoded(record: Record) -> Arrays:
    """Nothing for a damaged file, which is reported when it is needed."""
    try:
        return record.read()
    except DamagedFile:
        return {}


def _size(arrays: Arrays) -> int:
    """With each array rounded up to a whole cache line."""
    return sum(x.nbytes + -x.nbytes % 64 for x in arrays.values())
