"""The loop that trains everything."""

import contextlib
import dataclasses
import logging
import threading
import time
import zlib
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from etils import epath
from jaxtyping import Array

from jaxhaze.arrays import Tree
from jaxhaze.data import pipeline
from jaxhaze.errors import JaxhazeError
from jaxhaze.training.checkpoints import Checkpoints
from jaxhaze.training.job import Job
from jaxhaze.training.journal import Journal
from jaxhaze.training.step import State, Trainer, replicated
from jaxhaze.training.validation import Validator
from jaxhaze.training.workdir import publish
from jaxhaze.weights.file import Weights, encode
from jaxhaze.weights.sources import LATEST

logger = logging.getLogger(__name__)


class Best(NamedTuple):
    """The best weights of a stage so far."""

    merit: np.ndarray
    variables: Tree


@dataclasses.dataclass(frozen=True)
class Loop:
    job: Job
    folder: epath.Path
    checkpoints: Checkpoints
    journal: Journal
    interrupted: threading.Event

    def run(self, variables: Tree) -> Tree:
        """Runs what is left of the recipe. When resuming, only the shapes of `variables` are used."""
        start = 0
        for name, trainer in self.job.trainers.items():
            # A save at a stage's last step belongs to that stage, which then only hands its weights on.
            if (self.checkpoints.latest_step or 0) <= start + trainer.stage.steps:
                variables = self._run_stage(name, trainer, start, variables)
            start += trainer.stage.steps
        return variables

    def _run_stage(self, name: str, trainer: Trainer, start: int, variables: Tree) -> Tree:
        stage, end = trainer.stage, start + trainer.stage.steps
        validator = Validator(trainer.model, stage, self.job.held_out, self.job.config.data_for(stage))

        def validate(step: int, state: State, best: Best | None) -> Best | None:
            weights = jax.device_get(trainer.weights(state))
            scores, sheet = validator(weights)
            self.journal.validation(step, name, scores, sheet)
            merit = np.array(validator.merit(scores), np.float32)
            return Best(merit, weights) if stage.keep == "best" and (best is None or merit > best.merit) else best

        first = max(start, self.checkpoints.latest_step or 0)
        if first > start:
            like_best = Best(np.zeros((), np.float32), variables) if stage.keep == "best" else None
            state, best = self.checkpoints.restore(first, (jax.eval_shape(trainer.start, variables), like_best))
            logger.info("Resuming %s from step %d.", name, first)
        else:
            state = jax.device_get(jax.jit(trainer.start)(variables))
            best = validate(start, state, None)
            self._publish(variables)

        state, vgg = replicated((state, self.job.vgg))
        validations = {start + stage.steps * (i + 1) // stage.validations for i in range(stage.validations)}
        reports: list[tuple[int, dict[str, Array]]] = []
        with contextlib.closing(self._batches(name, trainer, first - start)) as batches:
            for step in range(first + 1, end + 1):
                waited = 0.0
                for _ in range(stage.accumulate):
                    asked = time.perf_counter()
                    batch = next(batches)
                    waited += time.perf_counter() - asked
                    flags = np.full(jax.local_device_count(), self.interrupted.is_set(), np.int32)
                    state, report = trainer.mapped_step(state, vgg, batch, flags)
                    reports.append((step, report))
                self.journal.advance(name, stage.batch, waited)

                # Reading the pass before the last keeps the devices busy, and all hosts read the same one.
                stopping = len(reports) > 1 and bool(reports[-2][1]["interrupted"])
                saving = stopping or step == end or step % self.job.config.save_every == 0
                if saving or step in validations or step % self.job.config.log_every == 0:
                    self.journal.training(step, name, self._mean_of_finite(reports))
                    stopping = stopping or bool(report["interrupted"])
                    reports = []
                if step in validations:
                    best = validate(step, state, best)
                if saving or stopping:
                    self.journal.flush()
                    self.checkpoints.save(step, (state, best))
                    self._publish(trainer.weights(state))
                if stopping:
                    raise KeyboardInterrupt(f"saved at step {step}; run the same command to go on")
        return best.variables if best else jax.device_get(trainer.weights(state))

    def _batches(self, name: str, trainer: Trainer, steps_done: int) -> Generator[dict[str, np.ndarray]]:
        stage, data = trainer.stage, self.job.config.data_for(trainer.stage)
        seed = zlib.crc32(f"{self.job.config.seed} {name}".encode())
        examples = pipeline.examples(self.job.training, data, stage.size, seed)
        first, count = steps_done * stage.accumulate, (stage.steps - steps_done) * stage.accumulate
        size, host, hosts = stage.batch // stage.accumulate, jax.process_index(), jax.process_count()
        for batch in pipeline.batches(examples, first, count, size, data.threads, host, hosts, data.workers):
            yield {key: x.reshape(jax.local_device_count(), -1, *x.shape[1:]) for key, x in batch.items()}

    def _mean_of_finite(self, reports: Sequence[tuple[int, Mapping[str, Array]]]) -> dict[str, float]:
        """Runs before every save, so no checkpoint comes after a bad step."""
        values = jax.device_get([report for _, report in reports])
        for (step, _), report in zip(reports, values, strict=True):
            if not np.isfinite(list(report.values())).all():
                raise JaxhazeError(
                    f"the loss or its gradient is not finite at step {step}; "
                    f"{self.folder} keeps the last good state, from step {self.checkpoints.latest_step or 0}"
                )
        return {key: float(np.mean([v[key] for v in values])) for key in values[0] if key != "interrupted"}

    def _publish(self, variables: Tree) -> None:
        if jax.process_index() == 0:
            publish(self.folder / LATEST, encode(Weights(self.job.config.model, variables)))
