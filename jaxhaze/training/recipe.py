"""Fitting a recipe to the data and the devices at hand."""

import logging
import math
from collections.abc import Mapping
from typing import Any

import jax

from jaxhaze import losses, metrics, models
from jaxhaze.data.records import LABELS
from jaxhaze.errors import IMPORT_ADVICE, JaxhazeError
from jaxhaze.tasks.task import Task
from jaxhaze.training import objective
from jaxhaze.training.config import Config, Stage

logger = logging.getLogger(__name__)


def within_labels(config: Config, task: Task, labels: frozenset[str]) -> Config:
    """Leaves out the terms that need labels which the data lacks, and the stages that then have none."""
    stages, criteria = dict[str, Stage](), task.criteria()
    for name in config.recipe:
        stage = config.stages[name]
        if stage.patches and stage.patches.true_haze and not labels >= LABELS:
            logger.warning("The data has no true transmission and light, so this run leaves out stage %s.", name)
            continue
        kept = {
            term: weight
            for term, weight in stage.losses.items()
            if labels.issuperset(objective.term(term, task).labels)
        }
        if dropped := [term for term in stage.losses if term not in kept]:
            what = f"{', '.join(dropped)} in stage {name}" if kept else f"stage {name}"
            logger.warning("The data has no true transmission and light, so this run leaves out %s.", what)
        # "psnr" is the default for every task.
        if stage.metric not in (*criteria, "psnr"):
            raise JaxhazeError(f"unknown metric {stage.metric}; there are {', '.join(criteria)}. {IMPORT_ADVICE}")
        if kept:
            usable = stage.metric in criteria and criteria[stage.metric].label in (None, *labels)
            metric = stage.metric if usable else next(iter(criteria))
            adversary = stage.adversary if "adversarial" in kept else None
            stages[name] = stage.model_copy(update={"losses": kept, "adversary": adversary, "metric": metric})
    if not stages:
        raise JaxhazeError("every stage of this recipe needs true transmission or light, which the data lacks")
    return config.model_copy(update={"stages": config.stages | stages, "recipe": tuple(stages)})


def own_code(config: Config) -> dict[str, Any]:
    """Returns the classes and functions of the user's own that a run uses, under names such as "loss NAME"."""
    found: dict[str, Any] = {}
    if not models.is_built_in(module := models.build(config.model)):
        # One of jaxhaze's models may have the user's inside it.
        is_inside = type(module).__module__.startswith("jaxhaze.")
        found["model"] = type(models.build(config.model["network"]) if is_inside else module)
    own_losses: dict[str, Any] = {name: term.loss for name, term in objective.TERMS.items()}
    own_losses |= {name: loss for name, loss in losses.DISTANCES.items() if name not in losses.BUILT_IN}
    for stage in (config.stages[name] for name in config.recipe):
        for name, loss in own_losses.items():
            if any(term == name or term.endswith(f"_{name}") for term in stage.losses):
                found[f"loss {name}"] = loss
        if stage.metric in metrics.REGISTERED:
            found[f"metric {stage.metric}"] = metrics.REGISTERED[stage.metric].function
    return found


def for_devices(config: Config, keep_steps: bool, saved: Mapping[str, Any] | None = None) -> dict[str, Stage]:
    """The recipe's stages, with batches that the devices can share. A run that is `saved` keeps those that it had."""
    stages, devices = {}, jax.device_count()
    for name in config.recipe:
        stage = config.stages[name]
        multiple = devices * stage.accumulate
        batch = multiple * (config.device_batch or math.ceil(stage.batch / multiple))
        steps = stage.steps if keep_steps else max(1, round(stage.steps * stage.batch / batch))
        if saved:
            batch, steps = saved.get("sizes", {}).get(name, (stage.batch, stage.steps))
        if batch % multiple:
            raise JaxhazeError(
                f"this run takes batches of {batch} in stage {name}, which {devices} devices cannot share "
                f"in {stage.accumulate} pass(es); go on with a number of devices that can"
            )
        if batch != stage.batch and not saved:
            message = "Stage %s takes %d steps of %d, in place of %d of %d, at %.3g times the learning rate."
            logger.info(message, name, steps, batch, stage.steps, stage.batch, math.sqrt(batch / stage.batch))
        stages[name] = stage if batch == stage.batch else _rescaled(stage, batch, steps)
    return stages


def _rescaled(stage: Stage, batch: int, steps: int) -> Stage:
    """A batch k times as large takes rates √k times as high, and averages as many examples."""
    factor = math.sqrt(batch / stage.batch)
    changes: dict[str, Any] = {"batch": batch, "steps": steps, "validations": min(stage.validations, steps)}
    changes["learns"] = {part: rate * factor for part, rate in stage.learns.items()}
    changes["optimizer"] = stage.optimizer.model_copy(update={"average": stage.optimizer.average ** (factor**2)})
    if stage.adversary:
        changes["adversary"] = stage.adversary.model_copy(update={"rate": stage.adversary.rate * factor})
    return stage.model_copy(update=changes)
