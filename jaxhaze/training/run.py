"""A whole run: check all that can be checked, claim the folder, then train."""

import contextlib
import functools
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

import jaxhaze
from jaxhaze.data.records import of_kind
from jaxhaze.errors import listing
from jaxhaze.media.files import PathName, check_outputs, is_remote
from jaxhaze.training import hosts, presets
from jaxhaze.training import workdir as workdirs
from jaxhaze.training.feeding import feeding
from jaxhaze.training.interrupts import deferred_interrupts
from jaxhaze.training.job import Job
from jaxhaze.training.loop import Loop, shapes_at
from jaxhaze.training.metric_writer import FolderWriter, MetricWriter
from jaxhaze.training.profiling import Profiler
from jaxhaze.training.saver import Saver
from jaxhaze.weights.run_record import changed_settings, changed_sources, decisive
from jaxhaze.weights.sources import FINAL, RECORD

logger = logging.getLogger(__name__)


def train(
    config: PathName | ConfigDict | Mapping[str, Any],
    data: Any,
    workdir: PathName,
    *,
    validate: Any = None,
    init: PathName | None = None,
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    profile: bool = False,
) -> epath.Path:
    """Trains a model. Calling it again with the same arguments resumes.

    Args:
        config: A preset's name, a config file, a run's `run.json`, or a config.
        data: A data set's path, a list of paths, or any sequence of examples. An example is a `(hazy, clear)` pair of
            arrays, or a dictionary with `hazy` and `clear`, with `clear` and `depth`, or with `image`, `mask` and
            either `stack` or `depth`. It must be the same each time that it is read: jaxhaze crops and flips it.
        workdir: Where checkpoints, logs and weights go.
        validate: A path or a sequence, to be scored as whole pictures in place of held-out crops.
        init: Weights to start from, as `load` takes them.
        steps: Scales the whole recipe to this many steps.
        overrides: Sets dotted keys of the config, such as "stages.main.batch".
        profile: Whether to write a trace of ten steps into `workdir`.

    Returns:
        The path of the final weights.
    """
    folder = workdirs.locate(workdir)
    with contextlib.ExitStack() as stack:
        with hosts.together():
            saved = workdirs.saved_run(folder)
            resolved = presets.resolve(
                presets.get_config(config) if isinstance(config, str | os.PathLike) else config, overrides
            )
            # Its own record continues a run even if its code, or the weights that it started from, have changed since.
            as_recorded = (
                bool(saved) and isinstance(config, str | os.PathLike) and workdirs.locate(config) == folder / RECORD
            )
            job = Job.prepare(resolved, data, validate, init, steps, saved, as_recorded)
            record = _record(job)
            if not saved and not is_remote(workdir) and isinstance(config, str | os.PathLike):
                check_outputs([Path(workdir, RECORD)], [config], overwrite=True)
            variables = None if saved else job.start.variables()
            if saved and as_recorded:
                if edited := changed_sources(saved, record):
                    message = "Your own code has changed since this run began (%s). It goes on with the new code."
                    logger.warning(message, listing(edited, 4))
                record["inputs"] = {key: x for key, x in record["inputs"].items() if key not in ("init", "sources")}
            if hosts.is_leader():
                records = (*job.data.training, *job.data.held_out, *job.data.whole)
                pictures = (path for example in records for path in example.files)
                stack.enter_context(workdirs.claim(folder, record, variables, like=pictures))
        hosts.require_shared(folder)
        hosts.require_same({"config": decisive(record["config"]), "data, weights or code": record["inputs"]})
        if hosts.from_leader(np.array((folder / FINAL).exists())):
            logger.info("This run has finished already.")
        else:
            changed = saved and changed_settings(saved, bool(of_kind(job.data.training, "fitted")))
            if changed and hosts.is_leader():
                logger.warning("This run was started before %s changed; the changelog says how.", ", ".join(changed))
            _run(job, folder, variables, profile, stack)
    return folder / FINAL


def _record(job: Job) -> dict[str, Any]:
    return {
        "jaxhaze": jaxhaze.__version__,
        "config": job.config.model_dump(mode="json"),
        "inputs": job.inputs(),
        "sizes": {span.name: [span.trainer.stage.batch, span.trainer.stage.steps] for span in job.spans},
        "untrained": sorted(job.spans[0].untrained_before),
    }


def _run(job: Job, folder: epath.Path, variables: Any, profile: bool, stack: contextlib.ExitStack) -> None:
    data, steps, devices = job.data, job.spans[-1].end, f"{jax.device_count()} {jax.default_backend()} device(s)"
    logger.info("Training on %d records, with %d held out, on %s.", len(data.training), len(data.held_out), devices)
    saver = stack.enter_context(contextlib.closing(Saver(folder, job.config.model)))
    restored = saver.restore(functools.partial(shapes_at, job))
    with hosts.together():
        metrics = {span.name: span.trainer.stage.metric for span in job.spans}
        writer = FolderWriter(folder, saver.step, steps, metrics) if hosts.is_leader() else MetricWriter()
        stack.callback(writer.close)
        feed = stack.enter_context(feeding(data.training, job.config.data.workers))
    profiler = stack.enter_context(contextlib.closing(Profiler(folder / "profile", profile * (steps - saver.step))))
    loop = Loop(job, feed, saver, writer, profiler, stack.enter_context(deferred_interrupts()))
    loop.run(None if restored else hosts.from_leader(jax.device_get(variables)), restored)
