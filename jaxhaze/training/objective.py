"""Objectives: weighted sums of named terms.

A term is named TARGET_DISTANCE, as in `image_l1` or `transmission_ssim`, or is `adversarial`.
Those for saliency are `mask`, `all_focus_mask` and `focal_mask`.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array

from jaxhaze import losses
from jaxhaze.arrays import Features, Scalar
from jaxhaze.models.dehazer import Dehazed

Batch: TypeAlias = Mapping[str, Array]
Comparisons: TypeAlias = list[tuple[Features, Features]]


class Critics(NamedTuple):
    """The networks that some terms consult."""

    features: losses.Extractor
    discriminator: Callable[[Features], Features]


class Term(NamedTuple):
    loss: Callable[[Any, Batch, Critics], Scalar]
    #: The entries of the batch that it reads besides `hazy` and `clear`.
    labels: tuple[str, ...] = ()


def total(weights: Mapping[str, float], result: Any, batch: Batch, critics: Critics) -> dict[str, Scalar]:
    """Each term's value, and their weighted sum under "loss"."""
    values = {name: TERMS[name].loss(result, batch, critics) for name in weights}
    return {"loss": jnp.stack([weights[name] * value for name, value in values.items()]).sum(), **values}


def judged(transmission: Features, image: Features) -> Features:
    """What the joint discriminator sees: three channels of transmission, then the image."""
    return jnp.concatenate([jnp.broadcast_to(transmission, image.shape), image], -1)


def _every_light(result: Dehazed, batch: Batch) -> Comparisons:
    # The light can be seen, and matters, only as far as there is haze.
    haziness = 2 * (1 - batch["transmission"].mean((1, 2), keepdims=True))
    return [(step.light * haziness, batch["light"] * haziness) for step in result.steps]


# `transmission` and `light` are the first estimates. `steps_` targets average over every step.
_TARGETS: dict[str, tuple[Callable[[Dehazed, Batch], Comparisons], tuple[str, ...]]] = {
    "image": (lambda r, b: [(r.image, b["clear"])], ()),
    "transmission": (lambda r, b: [(r.steps[0].transmission, b["transmission"])], ("transmission",)),
    "light": (lambda r, b: [(r.steps[0].light, b["light"])], ("light",)),
    "steps_image": (lambda r, b: [(s.image, b["clear"]) for s in r.steps], ()),
    "steps_transmission": (lambda r, b: [(s.transmission, b["transmission"]) for s in r.steps], ("transmission",)),
    "steps_light": (_every_light, ("transmission", "light")),
}

_DISTANCES: dict[str, Callable[[Features, Features, Critics], Scalar]] = {
    "l1": lambda a, b, _: losses.l1(a, b),
    "l2": lambda a, b, _: losses.l2(a, b),
    "log_l2": lambda a, b, _: losses.log_l2(a, b),
    "ssim": lambda a, b, _: losses.dissimilarity(*jnp.broadcast_arrays(a, b)),
    "edge_l1": lambda a, b, _: losses.edge_l1(a, b),
    "gradient_l2": lambda a, b, _: losses.gradient_l2(a, b),
    "perceptual_l1": lambda a, b, critics: losses.perceptual(a, b, critics.features, losses.l1),
    "perceptual_l2": lambda a, b, critics: losses.perceptual(a, b, critics.features, losses.l2),
}


def _term(target: str, distance: str) -> Term:
    compare, labels = _TARGETS[target]

    def loss(result: Dehazed, batch: Batch, critics: Critics) -> Scalar:
        return jnp.stack([_DISTANCES[distance](a, b, critics) for a, b in compare(result, batch)]).mean()

    return Term(loss, labels)


def _adversarial(result: Dehazed, batch: Batch, critics: Critics) -> Scalar:
    return losses.judged_real(critics.discriminator(judged(result.transmission, result.image)))


def _mask_term(field: str) -> Term:
    def loss(result: Any, batch: Batch, _: Critics) -> Scalar:
        logits = getattr(result, field)
        return jnp.zeros(()) if logits is None else losses.cross_entropy(logits, batch["mask"])

    return Term(loss, ("mask",))


HAZE_TERMS = {f"{target}_{distance}": _term(target, distance) for target in _TARGETS for distance in _DISTANCES}
HAZE_TERMS["adversarial"] = Term(_adversarial, ("transmission",))
MASK_TERMS = {
    "mask": _mask_term("logits"),
    "all_focus_mask": _mask_term("all_focus"),
    "focal_mask": _mask_term("focal"),
}

#: A config file may add terms of its own to this table.
TERMS = HAZE_TERMS | MASK_TERMS
