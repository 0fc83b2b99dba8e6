"""The terms of a saliency model's objective. One that needs a part which the model lacks is zero."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax.scipy.special import xlogy

from jaxhaze import losses
from jaxhaze.arrays import Scalar
from jaxhaze.models.dllf import Salient
from jaxhaze.models.dllf.cues import object_focus
from jaxhaze.tasks.task import Batch, Critics


def _cross_entropy(field: str, result: Salient, batch: Batch, _: Critics) -> Scalar:
    logits = getattr(result, field)
    return jnp.zeros(()) if logits is None else losses.cross_entropy(logits, batch["mask"])


def _iou(result: Salient, batch: Batch, _: Critics) -> Scalar:
    """One less the soft overlap, for which a small object counts as much as a large one."""
    both, total = (x.sum((1, 2, 3)) for x in (result.mask * batch["mask"], result.mask + batch["mask"]))
    return 1 - ((both + 1) / (total - both + 1)).mean()


def _attention(result: Salient, batch: Batch, _: Critics) -> Scalar:
    """The KL divergence of each step's attention from where the object is sharp."""
    if result.attention is None:
        return jnp.zeros(())
    target = object_focus(batch["stack"], batch["count"], batch["mask"], result.attention.shape[-1])[:, None]
    return (xlogy(target, target) - target * jnp.log(result.attention + 1e-8)).sum(-1).mean()


TERMS: dict[str, Callable[[Salient, Batch, Critics], Scalar]] = {
    "mask": functools.partial(_cross_entropy, "logits"),
    "all_focus_mask": functools.partial(_cross_entropy, "all_focus"),
    "focal_mask": functools.partial(_cross_entropy, "focal"),
    "mask_iou": _iou,
    "attention": _attention,
}
