"""Distances between predictions and their targets, averaged over the batch."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import jax.numpy as jnp
from jax import lax

from jaxhaze import metrics
from jaxhaze.arrays import Features, Scalar

Distance: TypeAlias = Callable[[Features, Features], Scalar]

#: A frozen network's feature maps for a batch of images.
Extractor: TypeAlias = Callable[[Features], Sequence[Features]]


def l1(a: Features, b: Features) -> Scalar:
    return jnp.abs(a - b).mean()


def log_l2(a: Features, b: Features) -> Scalar:
    """Falls as the mean of each picture's PSNR rises, up to about 35 dB. Hard pictures do not drown out the rest."""
    return jnp.log1p(jnp.square(a - b).mean((1, 2, 3)) / 3e-4).mean()


def l2(a: Features, b: Features) -> Scalar:
    return jnp.square(a - b).mean()


def dissimilarity(a: Features, b: Features) -> Scalar:
    """1 − SSIM."""
    return 1 - metrics.ssim(a, b).mean()


def gradient_l2(a: Features, b: Features) -> Scalar:
    """The L2 between horizontal gradients, plus that between vertical ones."""
    return l2(jnp.diff(a, axis=1), jnp.diff(b, axis=1)) + l2(jnp.diff(a, axis=2), jnp.diff(b, axis=2))


def edge_l1(a: Features, b: Features) -> Scalar:
    """The L1 between the sizes of horizontal gradients, plus that between vertical ones."""
    down, across = (l1(jnp.abs(jnp.diff(a, axis=i)), jnp.abs(jnp.diff(b, axis=i))) for i in (1, 2))
    return down + across


def perceptual(a: Features, b: Features, extract: Extractor, distance: Distance) -> Scalar:
    """The sum over layers of the distance between features. One channel counts as grey."""
    a, b = (jnp.broadcast_to(x, (*x.shape[:3], 3)) for x in (a, lax.stop_gradient(b)))
    return jnp.stack([distance(x, y) for x, y in zip(extract(a), extract(b), strict=True)]).sum()


def cross_entropy(logits: Features, truth: Features) -> Scalar:
    """Between two classes, where `logits` is the second's score less the first's."""
    return (jnp.logaddexp(0, logits) - truth * logits).mean()


def judged_real(logits: Features) -> Scalar:
    """−log D, where D = sigmoid(logits). `judged_real(-logits)` is −log(1 − D)."""
    return jnp.logaddexp(0, -logits).mean()
