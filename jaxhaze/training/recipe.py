"""Fitting a recipe to the data and the devices at hand."""

import logging
from collections.abc import Sequence

import jax

from jaxhaze import models
from jaxhaze.data.records import Record
from jaxhaze.errors import JaxhazeError
from jaxhaze.training.config import Config, Stage
from jaxhaze.training.objective import HAZE_TERMS, MASK_TERMS, TERMS

logger = logging.getLogger(__name__)

_METRIC_LABELS = {"transmission_ssim": "transmission", "light_mse": "light", "mask_mae": "mask"}


def check_task(config: Config, records: Sequence[Record]) -> None:
    """The model, the data and the losses must all be for haze, or all for saliency."""
    name, saliency = config.model["name"], models.finds_saliency(config.model)
    if saliency and not (records[0].light_field and records[0].labels):
        raise JaxhazeError(f"{name} trains on images with masks, and focal stacks or depth")
    if records[0].light_field and not saliency:
        raise JaxhazeError(f"{name} trains on hazy and clear pictures, or clear ones with depth, not on light fields")
    foreign = HAZE_TERMS if saliency else MASK_TERMS
    if terms := [term for stage in config.recipe for term in config.stages[stage].losses if term in foreign]:
        raise JaxhazeError(f"{name} cannot be trained with the loss {terms[0]}")


def within_labels(config: Config, labels: frozenset[str]) -> Config:
    """Leaves out the terms that need labels which the data lacks, and the stages that then have none."""
    stages: dict[str, Stage] = {}
    for name in config.recipe:
        stage = config.stages[name]
        losses = {term: weight for term, weight in stage.losses.items() if labels.issuperset(TERMS[term].labels)}
        if dropped := [term for term in stage.losses if term not in losses]:
            what = f"{', '.join(dropped)} in stage {name}" if losses else f"stage {name}"
            logger.warning("The data has no true transmission and light, so this run leaves out %s.", what)
        if losses:
            usual = "mask_mae" if "mask" in labels else "psnr"
            metric = stage.metric if _METRIC_LABELS.get(stage.metric) in labels else usual
            adversary = stage.adversary if "adversarial" in losses else None
            changes = {"losses": losses, "adversary": adversary, "metric": metric}
            stages[name] = stage.model_copy(update=changes)
    if not stages:
        raise JaxhazeError("every stage of this recipe needs true transmission or light, which the data lacks")
    return config.model_copy(update={"stages": config.stages | stages, "recipe": tuple(stages)})


def check_batches(config: Config) -> None:
    for name in config.recipe:
        stage, devices = config.stages[name], jax.device_count()
        if stage.batch % (devices * stage.accumulate):
            raise JaxhazeError(
                f"stages.{name}.batch is {stage.batch}, but must be a multiple of {devices * stage.accumulate} "
                f"({devices} devices × {stage.accumulate} accumulated passes)"
            )
