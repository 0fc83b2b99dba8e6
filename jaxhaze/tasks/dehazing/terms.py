"""The terms of a dehazer's objective. Each is a target joined to a distance, as in `image_l1`, or is `adversarial`."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import jax.numpy as jnp

from jaxhaze import losses, physics
from jaxhaze.arrays import Features, Scalar
from jaxhaze.errors import JaxhazeError
from jaxhaze.models.dcpdn.discriminator import JointDiscriminator, joint_input
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.tasks.task import Batch, Critics, Game, Term

Comparisons: TypeAlias = list[tuple[Features, Features]]


def term(name: str) -> Term | None:
    """A distance alone is taken to be of the image."""
    if name == "adversarial":
        return Term(_adversarial, ("transmission",))
    for prefix, (compare, labels) in _TARGETS.items():
        distance = name.removeprefix(prefix)
        if name.startswith(prefix) and (distance in losses.DISTANCES or distance in _PERCEPTUAL):
            return Term(functools.partial(_loss, compare, distance), labels)
    return None


def game(width: int) -> Game:
    """DCPDN's, in which the transmission and the image are judged together."""
    return Game(JointDiscriminator(width), 6, lambda batch: joint_input(batch["transmission"], batch["clear"]), _fake)


def estimated(step: Dehazed, name: str) -> Features:
    if getattr(step, name) is None:
        raise JaxhazeError(f"the model estimates no {name}, so its losses and its metric must be of the image")
    return getattr(step, name)


def _loss(
    compare: Callable[..., Comparisons], distance: str, result: Dehazed, batch: Batch, critics: Critics
) -> Scalar:
    def measure(a: Features, b: Features) -> Scalar:
        if distance in _PERCEPTUAL:
            return losses.perceptual(a, b, critics.features, _PERCEPTUAL[distance])
        return jnp.mean(losses.DISTANCES[distance](a, b))

    return jnp.stack([measure(a, b) for a, b in compare(result, batch)]).mean()


def _adversarial(result: Dehazed, batch: Batch, critics: Critics) -> Scalar:
    return losses.gan_loss(critics.discriminator(_fake(result)))


def _fake(result: Dehazed) -> Features:
    return joint_input(estimated(result, "transmission"), result.image)


def _of_steps(name: str, steps: slice) -> Callable[..., Comparisons]:
    truth = "clear" if name == "image" else name
    return lambda result, batch: [(estimated(step, name), batch[truth]) for step in result.history[steps]]


def _every_light(result: Dehazed, batch: Batch) -> Comparisons:
    # The light can be seen, and matters, only as far as there is haze.
    haziness = 2 * (1 - batch["transmission"].mean((1, 2), keepdims=True))
    return [(estimated(step, "light") * haziness, batch["light"] * haziness) for step in result.history]


def _final_image(result: Dehazed, batch: Batch) -> Comparisons:
    return [(result.image, batch["clear"])]


def _inverted(result: Dehazed, batch: Batch) -> Comparisons:
    """The picture that the first transmission gives with the true light, so that errors count as far as they show."""
    transmission = jnp.maximum(estimated(result.history[0], "transmission"), 0.05)
    return [(physics.remove_haze(batch["hazy"], transmission, batch["light"]), batch["clear"])]


_PERCEPTUAL = {"perceptual_l1": losses.l1, "perceptual_l2": losses.l2}

# `transmission` and `light` are the first estimates. `steps_` targets average over every step.
_TARGETS: dict[str, tuple[Callable[..., Comparisons], tuple[str, ...]]] = {
    "": (_final_image, ()),
    "image_": (_final_image, ()),
    "transmission_": (_of_steps("transmission", slice(1)), ("transmission",)),
    "light_": (_of_steps("light", slice(1)), ("light",)),
    "inverted_": (_inverted, ("light",)),
    "steps_image_": (_of_steps("image", slice(None)), ()),
    "steps_transmission_": (_of_steps("transmission", slice(None)), ("transmission",)),
    "steps_light_": (_every_light, ("transmission", "light")),
}
