"""From a job's records to batches that are on the devices before they are needed."""

import collections
import contextlib
import logging
import zlib
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple

import jax

from jaxhaze.data import cache, pipeline, workers
from jaxhaze.data.records import Record
from jaxhaze.tasks.task import Batch
from jaxhaze.training.state import sharded
from jaxhaze.training.step import Trainer

logger = logging.getLogger(__name__)

# How many batches are on their way to the devices while one is used.
_AHEAD = 2


class Feed(NamedTuple):
    records: Sequence[Record]
    workers: int

    def batches(self, name: str, trainer: Trainer, steps_done: int) -> Generator[Batch]:
        """This host's share of what is left of the stage called `name`."""
        stage, data = trainer.stage, trainer.config.data_for(trainer.stage)
        examples = trainer.task.examples(
            self.records, data, stage.size, zlib.crc32(f"{trainer.config.seed} {name}".encode())
        )
        first, count = steps_done * stage.accumulate, (stage.steps - steps_done) * stage.accumulate
        size, share = stage.batch // stage.accumulate, (jax.process_index(), jax.process_count())
        queue: collections.deque[Batch] = collections.deque()
        for batch in pipeline.batches(examples, first, count, size, data.threads, *share, self.workers):
            queue.append(sharded(batch))
            if len(queue) > _AHEAD:
                yield queue.popleft()
        yield from queue


@contextlib.contextmanager
def feeding(records: Sequence[Record], wanted_workers: int | None) -> Iterator[Feed]:
    count = workers.suitable_count() if wanted_workers is None else wanted_workers
    if count:
        with cache.for_workers(records) as shared:
            if not cache.too_large_to_copy(shared):
                yield Feed(pipeline.with_stand_ins(shared), count)
                return
        del shared  # which holds the shared memory
        logger.warning("The data is too large to share with data.workers, so threads prepare the batches.")
    yield Feed(pipeline.with_stand_ins(cache.in_this_process(records)), 0)
