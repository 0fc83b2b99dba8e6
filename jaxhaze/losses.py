"""Distances between predictions and their targets, averaged over the batch."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax.numpy as jnp
import optax
from jax import lax

from jaxhaze import metrics
from jaxhaze.arrays import Features, Scalar
from jaxhaze.errors import JaxhazeError

__all__ = [
    "cross_entropy",
    "edge_l1",
    "gan_loss",
    "gradient_l2",
    "l1",
    "l2",
    "log_l2",
    "log_ratio",
    "perceptual",
    "register",
    "shadow_l1",
    "ssim_loss",
]

Distance: TypeAlias = Callable[[Features, Features], Scalar]

#: A frozen network's feature maps for a batch of images.
Extractor: TypeAlias = Callable[[Features], Sequence[Features]]


def l1(a: Features, b: Features) -> Scalar:
    """mean |a − b|."""
    return jnp.abs(a - b).mean()


def log_l2(a: Features, b: Features) -> Scalar:
    """mean log(1 + MSE / 0.0003), with each picture's own MSE.

    It falls as the mean of each picture's PSNR rises, up to about 35 dB. Hard pictures do not drown out the rest.
    """
    return jnp.log1p(jnp.square(a - b).mean((1, 2, 3)) / 3e-4).mean()


def log_ratio(a: Features, b: Features) -> Scalar:
    """mean |log(a / b)|, with 0.02 added to both. Between transmissions, it is the error in optical depth."""
    return l1(jnp.log(jnp.abs(a) + 0.02), jnp.log(b + 0.02))


def l2(a: Features, b: Features) -> Scalar:
    """mean (a − b)²."""
    return jnp.square(a - b).mean()


def ssim_loss(a: Features, b: Features) -> Scalar:
    """1 − SSIM."""
    return 1 - metrics.ssim(*jnp.broadcast_arrays(a, b)).mean()


def gradient_l2(a: Features, b: Features) -> Scalar:
    """The L2 between horizontal gradients, plus that between vertical ones."""
    return l2(jnp.diff(a, axis=1), jnp.diff(b, axis=1)) + l2(jnp.diff(a, axis=2), jnp.diff(b, axis=2))


def edge_l1(a: Features, b: Features) -> Scalar:
    """The L1 between the sizes of horizontal gradients, plus that between vertical ones."""
    down, across = (l1(jnp.abs(jnp.diff(a, axis=i)), jnp.abs(jnp.diff(b, axis=i))) for i in (1, 2))
    return down + across


def shadow_l1(a: Features, b: Features) -> Scalar:
    """mean max(min(b, 0.1) − a, 0): how far shadows fall below their target, toward black."""
    return jnp.maximum(jnp.minimum(b, 0.1) - a, 0).mean()


def perceptual(a: Features, b: Features, extract: Extractor, distance: Distance) -> Scalar:
    """The sum over layers of the distance between features. One channel counts as grey."""
    a, b = (jnp.broadcast_to(x, (*x.shape[:3], 3)) for x in (a, lax.stop_gradient(b)))
    return jnp.stack([distance(x, y) for x, y in zip(extract(a), extract(b), strict=True)]).sum()


def cross_entropy(logits: Features, truth: Features) -> Scalar:
    """Between two classes, where `logits` is the second's score less the first's."""
    return optax.sigmoid_binary_cross_entropy(logits, truth).mean()


def gan_loss(logits: Features) -> Scalar:
    """−log D, where D = sigmoid(logits). `gan_loss(-logits)` is −log(1 − D)."""
    return cross_entropy(logits, jnp.ones_like(logits))


DISTANCES: dict[str, Distance] = {
    "l1": l1,
    "l2": l2,
    "log_l2": log_l2,
    "log_ratio": log_ratio,
    "ssim": ssim_loss,
    "edge_l1": edge_l1,
    "shadow_l1": shadow_l1,
    "gradient_l2": gradient_l2,
}
BUILT_IN = {*DISTANCES, "perceptual_l1", "perceptual_l2", "adversarial"}


def register(name: str, distance: Distance) -> None:
    """Lets a stage's `losses` name a loss of your own, in this process.

    Args:
        name: Alone, or as `image_NAME`, it compares the result with the clear picture. Other targets work too.
        distance: A function of a batch of predictions and one of targets. The mean of what it returns is the loss.

    >>> register("charbonnier", lambda a, b: jnp.sqrt((a - b) ** 2 + 1e-6))
    """
    if name in BUILT_IN:
        raise JaxhazeError(f"{name} is one of jaxhaze's own losses; choose another name")
    DISTANCES[name] = distance
