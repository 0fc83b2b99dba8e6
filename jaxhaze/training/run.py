"""A whole run: check all that can be checked, claim the folder, then train."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from etils import epath
from ml_collections import ConfigDict

from jaxhaze import models
from jaxhaze.arrays import Tree
from jaxhaze.data import pipeline
from jaxhaze.data.records import Record
from jaxhaze.data.sources import open_data
from jaxhaze.data.split import split
from jaxhaze.errors import JaxhazeError
from jaxhaze.training import hosts, initial, presets, recipe
from jaxhaze.training import workdir as workdirs
from jaxhaze.training.checkpoints import Checkpoints
from jaxhaze.training.interrupts import deferred_interrupts
from jaxhaze.training.journal import FolderJournal, Journal
from jaxhaze.training.loop import Loop
from jaxhaze.training.step import Trainer
from jaxhaze.weights import imagenet
from jaxhaze.weights.file import Weights, encode, shapes_of
from jaxhaze.weights.sources import FINAL, find_weights

logger = logging.getLogger(__name__)

PathName = str | os.PathLike[str]


def train(
    config: PathName | ConfigDict | Mapping[str, Any],
    data: PathName,
    workdir: PathName,
    *,
    init: PathName | None = None,
    steps: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> epath.Path:
    """Trains a preset, a config file or a config, and returns the path of the final weights.

    Calling it again with the same arguments resumes. `init` names weights to start from, `steps`
    scales the whole recipe, and `overrides` sets dotted keys such as "stages.main.batch".
    """
    folder, leader = workdirs.locate(workdir), jax.process_index() == 0
    with contextlib.ExitStack() as stack:
        with hosts.together():
            given = presets.get_config(config) if isinstance(config, str | os.PathLike) else config
            settings = presets.resolve(given, overrides)
            init = init or settings.init
            earlier = find_weights(init if isinstance(init, str) else Path(init)) if init else None
            records = open_data(data)
            training, held_out = split(records, settings.data.held_out)
            settings = presets.scaled(recipe.within_labels(settings, pipeline.known_labels(records)), steps)
            recipe.check_batches(settings)

            model, shapes = models.build(settings.model), shapes_of(settings.model)
            if "params" not in shapes:
                raise JaxhazeError(f"{settings.model['name']} has nothing to learn")
            vgg, vgg_variables = None, None
            if settings.perceptual and settings.needs_perceptual:
                vgg, vgg_variables = imagenet.load_vgg(settings.perceptual.weights, settings.perceptual.layers)
            parts = tuple(sorted(shapes["params"]))
            trainers = {name: Trainer(model, settings, settings.stages[name], parts, vgg) for name in settings.recipe}
            variables: Tree = shapes
            if earlier:
                variables = initial.borrowed_variables(settings, earlier, shapes)
            elif not workdirs.has_checkpoints(folder):
                variables = initial.fresh_variables(settings)
            if leader:
                inputs = {"data": _fingerprint(records), "init": earlier and _digest(encode(earlier))}
                stack.enter_context(workdirs.claim(folder, settings.model_dump(), inputs))

        if (folder / FINAL).exists():
            logger.info("This run has finished already.")
            return folder / FINAL
        logger.info(
            "Training on %d records, with %d held out, on %d %s device(s).",
            *(len(training), len(held_out), jax.device_count(), jax.default_backend()),
        )
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(folder / workdirs.CHECKPOINTS)))
        total = sum(trainer.stage.steps for trainer in trainers.values())
        journal = FolderJournal(folder, checkpoints.latest_step or 0, total) if leader else Journal()
        stack.callback(journal.close)
        interrupted = stack.enter_context(deferred_interrupts())
        loop = Loop(settings, training, held_out, vgg_variables, folder, checkpoints, journal, interrupted)
        variables = loop.run(trainers, variables)
        if leader:
            workdirs.publish(folder / FINAL, encode(Weights(settings.model, variables)))
    return folder / FINAL


def _fingerprint(records: Sequence[Record]) -> str:
    """From every name and one picture's brightness, so that a data set may move but not be swapped for another."""
    names = "\n".join(record.name for record in records).encode(errors="surrogateescape")
    return _digest(names + f"{records[0].read()['clear'].mean():.0f}".encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
