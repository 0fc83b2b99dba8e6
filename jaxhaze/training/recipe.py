"""Fitting a recipe to the data and the devices at hand."""

import logging

import jax

from jaxhaze.errors import JaxhazeError
from jaxhaze.training.config import Config, Stage
from jaxhaze.training.objective import TERMS

logger = logging.getLogger(__name__)

_METRIC_LABELS = {"transmission_ssim": "transmission", "light_mse": "light"}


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
            known = stage.metric not in _METRIC_LABELS or _METRIC_LABELS[stage.metric] in labels
            adversary = stage.adversary if "adversarial" in losses else None
            changes = {"losses": losses, "adversary": adversary, "metric": stage.metric if known else "psnr"}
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
