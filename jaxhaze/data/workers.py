"""Preparing batches in other processes, because one cannot keep an accelerator busy."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator

import grain
import numpy as np

from jaxhaze import cpu, resources
from jaxhaze.data.cache import free_shared_memory
from jaxhaze.data.records import Arrays

logger = logging.getLogger(__name__)

_MOST = 16


def spare_cores() -> int:
    return max(0, min(_MOST, resources.cores() - 2))


def suitable_count() -> int:
    """As many as this process has cores to spare, if it has an accelerator to feed."""
    if cpu.in_use():
        return 0
    if (count := spare_cores()) < 2:
        logger.info("There are too few cores for data.workers. In Slurm, ask for more with --cpus-per-task.")
        return 0
    main = sys.modules["__main__"]
    # A worker starts by running the main script again, and a user's may not be written for that.
    if hasattr(main, "__file__") and not hasattr(main, "launch"):
        logger.warning("Set data.workers to feed the accelerator faster, and guard the script with __name__.")
    elif free_shared_memory() < 2**30:
        logger.warning("There is too little shared memory for data.workers; give the container --ipc=host.")
    else:
        return count
    return 0


def in_processes(batches: grain.IterDataset, workers: int) -> Iterator[Arrays]:
    """The same batches in the same order. Closing the generator stops the workers."""
    options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=2)
    # Grain's thread for freeing shared memory races the garbage collector: both close the file, and the memory leaks.
    grain.multiprocessing.SharedMemoryArray.enable_async_del = lambda *_, **__: None
    try:
        yield from batches.map(_contiguous).mp_prefetch(options, _follow_the_trainer).map(_private)
    finally:
        gc.collect()  # Grain's last batches are in reference cycles, and hold shared memory


def _private(batch: Arrays) -> Arrays:
    """A copy that outlives the shared memory."""
    return {name: np.array(x) for name, x in batch.items()}


def _contiguous(batch: Arrays) -> Arrays:
    """Other arrays would go through a pipe, and not through shared memory."""
    return {name: np.ascontiguousarray(x) for name, x in batch.items()}


def _follow_the_trainer(*_: int) -> None:
    """Terminals and schedulers signal every process, but the trainer needs more batches before it can save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def exit_with_it() -> None:
        if trainer := multiprocessing.parent_process():
            trainer.join()
            os._exit(1)

    threading.Thread(target=exit_with_it, daemon=True).start()
