"""A whole run: check all that can be checked, claim the folder, then train."""

import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from jaxhaze.media.files import PathName, is_remote, refuse_inputs
from jaxhaze.training import hosts
from jaxhaze.training import workdir as workdirs
from jaxhaze.training.checkpoints import Checkpoints
from jaxhaze.training.interrupts import deferred_interrupts
from jaxhaze.training.job import Job
from jaxhaze.training.journal import FolderJournal, Journal
from jaxhaze.training.loop import Loop
from jaxhaze.training.record import RECORD
from jaxhaze.weights.file import Weights, encode
from jaxhaze.weights.sources import FINAL, LATEST, weights_file

logger = logging.getLogger(__name__)


def train(
    config: PathName | ConfigDict | Mapping[str, Any],
    data: PathName | Sequence[PathName],
    workdir: PathName,
    *,
    init: PathName | None = None,
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> epath.Path:
    """Trains a preset, a config file or a config, and returns the path of the final weights.

    Calling it again with the same arguments resumes. `data` is one data set or several, `init` names weights to
    start from, `steps` scales the whole recipe, and `overrides` sets dotted keys such as "stages.main.batch".
    """
    folder, leader = workdirs.locate(workdir), jax.process_index() == 0
    with contextlib.ExitStack() as stack:
        with hosts.together():
            job = Job.prepare(config, data, init, steps, overrides)
            resuming, inputs = workdirs.has_checkpoints(folder), job.fingerprints()
            if not resuming and not is_remote(workdir) and (start := init or job.config.init):
                refuse_inputs([Path(workdir, LATEST)], [weights_file(start)])
            variables = job.shapes if resuming else job.initial_variables()
            # Its own record continues a run even if the weights that it started from have changed since.
            if resuming and isinstance(config, str | os.PathLike) and workdirs.locate(config) == folder / RECORD:
                del inputs["init"]
            if leader:
                stack.enter_context(workdirs.claim(folder, job.config.model_dump(), inputs))
        if (folder / FINAL).exists():
            logger.info("This run has finished already.")
            return folder / FINAL

        devices = f"{jax.device_count()} {jax.default_backend()} device(s)"
        logger.info("Training on %d records, with %d held out, on %s.", len(job.training), len(job.held_out), devices)
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(folder / workdirs.CHECKPOINTS)))
        journal = FolderJournal(folder, checkpoints.latest_step or 0, job.steps) if leader else Journal()
        stack.callback(journal.close)
        variables = Loop(job, folder, checkpoints, journal, stack.enter_context(deferred_interrupts())).run(variables)
        if leader:
            workdirs.publish(folder / FINAL, encode(Weights(job.config.model, variables)))
    return folder / FINAL
