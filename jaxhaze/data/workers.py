"""Preparing batches in other processes, because one cannot keep an accelerator busy."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator

import grain
import numpy as np

from jaxhaze.data.examples import Example


def in_processes(batches: grain.IterDataset, workers: int) -> Iterator[Example]:
    """The same batches in the same order. Closing the generator stops the workers."""
    options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=2)
    try:
        yield from batches.map(_contiguous).mp_prefetch(options, _follow_the_trainer)
    finally:
        gc.collect()  # Grain's last batches are in reference cycles, and hold shared memory


def _contiguous(batch: Example) -> Example:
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
