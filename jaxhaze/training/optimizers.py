"""A stage's optimiser, as one Optax transformation."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jaxhaze.arrays import Tree
from jaxhaze.settings import Settings


class OptimizerSettings(Settings):
    """A stage's `optimizer`."""

    #: `adam`, `sgd` or `muon`. Muon takes the convolutions' kernels and leaves the rest to Adam, at the same rate.
    name: Literal["adam", "muon", "sgd"] = "adam"
    #: Adam's decay rates.
    betas: tuple[float, float] = (0.9, 0.999)
    #: `constant`, `halving`, or `linear` or `cosine`, which end at zero.
    schedule: Literal["constant", "halving", "linear", "cosine"] = "constant"
    #: The share of the stage that passes at the peak rate before the schedule begins.
    hold: float = Field(default=0.0, ge=0, lt=1)
    #: The equal parts into which `halving` splits the rest.
    periods: PositiveInt = 5
    #: The share of the stage over which the rate rises from zero.
    warmup: float = Field(default=0.0, ge=0, lt=1)
    #: Shrinks kernels directly, as in AdamW.
    weight_decay: NonNegativeFloat = 0.0
    #: Is added to every gradient, times the weight, as in PyTorch's Adam.
    l2: NonNegativeFloat = 0.0
    #: The largest norm of the gradient.
    clip: PositiveFloat | None = None
    #: The decay of a moving average of the weights, which is then what is validated and kept.
    average: float = Field(default=0.0, ge=0, lt=1)


def optimizer(settings: OptimizerSettings, rate: Callable[[str], float], steps: int) -> optax.GradientTransformation:
    """`rate` gives the peak learning rate for each top-level part of the parameters."""
    share = schedule(settings, steps)
    chain = []
    if settings.clip:
        chain.append(optax.clip_by_global_norm(settings.clip))
    if settings.l2:
        chain.append(optax.add_decayed_weights(settings.l2))
    chain.append(_direction(settings))
    if settings.weight_decay:
        chain.append(optax.add_decayed_weights(settings.weight_decay, lambda p: jax.tree.map(lambda x: x.ndim > 1, p)))
    chain += [optax.scale_by_learning_rate(share), _scale_parts(rate)]
    if settings.average:
        chain.append(_ema(settings.average))
    return optax.chain(*chain)


def schedule(settings: OptimizerSettings, steps: int) -> optax.Schedule:
    """The share of the peak rate at each step."""
    held = int(settings.hold * steps)
    rest = steps - held
    decay = {
        "constant": optax.constant_schedule(1.0),
        "halving": optax.piecewise_constant_schedule(
            1.0, {math.ceil(period * rest / settings.periods): 0.5 for period in range(1, settings.periods)}
        ),
        "linear": optax.linear_schedule(1.0, 0.0, rest),
        "cosine": optax.cosine_decay_schedule(1.0, rest),
    }[settings.schedule]
    rising = max(1, settings.warmup * steps)
    return lambda step: decay(jnp.maximum(step - held, 0)) * jnp.minimum(1, (step + 1) / rising)


class EmaState(NamedTuple):
    updates: Array
    average: Tree


def averaged(state: optax.OptState, params: Tree) -> Tree:
    """The moving average of `params` if the optimiser keeps one, or else `params`."""
    return optax.tree.get(state, "average", default=params)


def _direction(settings: OptimizerSettings) -> optax.GradientTransformation:
    if settings.name == "sgd":
        return optax.identity()
    adam = optax.scale_by_adam(*settings.betas)
    if settings.name == "adam":
        return adam

    def label(x: Array) -> str:
        return "muon" if x.ndim == 4 and x.shape[-1] >= 8 else "adam"

    def as_matrices(params: Tree) -> Tree:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers((0, 1, 2), 3), params)

    # An orthogonal update has entries of 1/√(longer side); 0.2 is the size of Adam's.
    # Optax offers this only within its whole `muon`, which has one rate for all parts.
    def match_adam(update: Array, _: Array | None) -> Array:
        return 0.2 * max(update.size // update.shape[-1], update.shape[-1]) ** 0.5 * update

    muon = optax.chain(
        optax.contrib.scale_by_muon(weight_dimension_numbers=as_matrices), optax.stateless_with_tree_map(match_adam)
    )
    return optax.partition({"muon": muon, "adam": adam}, lambda params: jax.tree.map(label, params))


def _scale_parts(rate: Callable[[str], float]) -> optax.GradientTransformation:
    return optax.stateless(lambda updates, _: {part: optax.tree.scale(rate(part), u) for part, u in updates.items()})


def _ema(decay: float) -> optax.GradientTransformation:
    def update(updates: Tree, state: EmaState, params: Tree = None) -> tuple[Tree, EmaState]:
        # A short memory at first, so that a short run is not mostly its starting point.
        share = jnp.maximum(1 - decay, 9 / (9 + state.updates))
        average = optax.incremental_update(optax.apply_updates(params, updates), state.average, share)
        return updates, EmaState(state.updates + 1, average)

    return optax.GradientTransformation(lambda params: EmaState(jnp.zeros((), jnp.int32), params), update)
