"""The train step, mapped over every device of every host."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array

from jaxhaze import cpu
from jaxhaze.arrays import Features, Images, Scalar, Tree
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.models.dehazer import Dehazer
from jaxhaze.models.mode import Mode
from jaxhaze.models.network import Network
from jaxhaze.tasks.task import Batch, Critics, Task
from jaxhaze.training import objective, optimizers, patches
from jaxhaze.training.adversary import Discriminator
from jaxhaze.training.config import Config, Stage
from jaxhaze.training.state import AXIS, State, TrainState, with_params

Report: TypeAlias = dict[str, Array]

# Folded into a step's key for the patches' places. No device has this index.
_PATCHES = 2**31 - 1


class NoVgg(JaxhazeError):
    """A term has asked a trainer without a VGG for its features."""


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """One stage's pure functions. `parts` are the top-level names in the network's parameters."""

    network: Network
    task: Task
    config: Config
    stage: Stage
    parts: tuple[str, ...]
    vgg: nn.Module | None = None

    def __post_init__(self) -> None:
        if unknown := sorted(self.stage.learns.keys() - {"all", *self.parts, *self.network.optional_parts}):
            raise JaxhazeError(f"the model has no part {', '.join(unknown)} to learn; it has {listing(self.parts, 20)}")
        if not self.rates:
            raise JaxhazeError("a stage needs a part that learns at a rate above zero")
        if self.stage.patches and not isinstance(self.network, Dehazer):
            raise JaxhazeError("only a dehazer can be trained on `patches`")

    @functools.cached_property
    def rates(self) -> dict[str, float]:
        """The peak learning rate of each part that is not frozen."""
        learns = self.stage.learns
        return {part: rate for part in self.parts if (rate := learns.get(part, learns.get("all")))}

    def start(self, variables: Tree) -> State:
        model = TrainState(variables, self._optimizer.init(self._learning(variables)))
        adversary = self._discriminator.start(self.config.seed + 1, self.stage.size) if self._discriminator else None
        return State(model, adversary, jnp.zeros((), jnp.int32))

    def weights(self, state: State) -> Tree:
        """The variables to validate and keep."""
        variables, optimizer = state.model
        return with_params(variables, optimizers.averaged(optimizer, self._learning(variables)))

    @functools.cached_property
    def mapped_step(self) -> Callable[..., tuple[State, Report]]:
        """`step`, taking a batch and flags whose first axis runs over this host's devices."""
        mapped = jax.pmap(self.step, AXIS, in_axes=(None, None, 0, 0), out_axes=None, donate_argnums=0)
        return cpu.tuned(mapped, donate_argnums=0)

    def step(self, state: State, vgg: Tree, batch: Batch, interrupted: Array) -> tuple[State, Report]:
        """One pass. The report has each term, and whether any device's host was interrupted."""
        batch, variables = self.task.finish(batch), state.model.variables
        params, picture = self._learning(variables), batch[self.network.inputs[0]]
        loss = functools.partial(self._loss, state, vgg, batch)

        wanted = (0, 1) if self.stage.perturbation else (0,)
        (gradients, *uphill), (report, statistics, adversary) = jax.grad(loss, wanted, has_aux=True)(params, picture)
        if uphill:
            more, (second, *_) = jax.grad(loss, has_aux=True)(params, fgsm(picture, uphill[0], self.stage.perturbation))
            gradients = jax.tree.map(lambda a, b: (a + b) / 2, gradients, more)
            report["perturbed_loss"] = second["loss"]

        gradients, report = cpu.pmean((gradients, report), AXIS)
        statistics = {kind: jax.tree.map(_in_common, variables[kind], new) for kind, new in statistics.items()}
        model = TrainState({**variables, **statistics}, state.model.optimizer).updated(self._optimizer, gradients)
        share = optimizers.schedule(self.stage.optimizer, self.stage.steps)(state.passes // self.stage.accumulate)
        report |= {f"learning_rate/{part}": rate * share for part, rate in self.stage.learns.items() if rate}
        report |= {"gradient_norm": optax.tree.norm(gradients), "interrupted": lax.pmax(interrupted, AXIS)}
        return State(model, adversary, state.passes + 1), report

    def _loss(
        self, state: State, vgg: Tree, batch: Batch, params: Tree, picture: Images
    ) -> tuple[Scalar, tuple[Report, Tree, TrainState | None]]:
        inputs: tuple[Any, ...]
        if settings := self.stage.patches:
            corners = patches.draw_corners(jax.random.fold_in(self._key(state), _PATCHES), picture, settings)
            inputs = (picture, batch, corners, settings)
            result, statistics = self._forward(state, params, inputs, method=patches.dehaze_patches)
            batch = {name: patches.cut(maps, corners, settings.size) for name, maps in batch.items()}
        else:
            inputs = (picture, *(batch[name] for name in self.network.inputs[1:]))
            result, statistics = self._forward(state, params, inputs)
        adversary, report = state.adversary, {}
        # The adversary moves first, on the same pass of the model.
        if adversary and self._discriminator:
            adversary, report["adversary"] = self._discriminator.step(adversary, lax.stop_gradient(result), batch)

        def features(images: Features) -> list[Features]:
            if not self.vgg:
                raise NoVgg("a loss asks for VGG features, so the config needs a `perceptual` section")
            return [jnp.asarray(x, jnp.float32) for x in self.vgg.apply(vgg, images.astype(self.config.dtype))]

        def logits(pair: Features) -> Features:
            assert adversary and self._discriminator
            return self._discriminator.logits(adversary.variables, pair)

        report |= objective.total(self.stage.losses, self.task, result, batch, Critics(features, logits))
        return report["loss"], (report, statistics, adversary)

    def _key(self, state: State) -> Array:
        return jax.random.fold_in(jax.random.key(self.config.seed), state.passes)

    def _forward(self, state: State, params: Tree, inputs: tuple, method: Callable | None = None) -> tuple[Any, Tree]:
        """The network's result, and its collections other than the parameters."""
        network = self.network.for_training() if self.stage.batch_statistics else self.network
        mode = Mode(
            tuple(self.rates) if self.stage.batch_statistics else (), AXIS, self.config.dtype, self.config.remat
        )
        key = self._key(state)
        key = key if network.draws_for_all_devices else jax.random.fold_in(key, lax.axis_index(AXIS))
        variables = with_params(state.model.variables, params)
        variables["params"] = network.computing_in(mode.dtype, variables["params"])
        others = sorted(variables.keys() - {"params"})
        rngs = {"params": key, "dropout": key}
        result, updated = network.apply(variables, *inputs, mode, rngs=rngs, method=method, mutable=others)
        frozen = set(self.parts) - self.rates.keys()
        return result, {
            kind: {part: (variables if part in frozen else updated)[kind][part] for part in variables[kind]}
            for kind in others
        }

    def _learning(self, variables: Tree) -> Tree:
        return {part: variables["params"][part] for part in self.rates}

    @functools.cached_property
    def _optimizer(self) -> optax.GradientTransformation:
        return self._accumulated(optimizers.optimizer(self.stage.optimizer, self.rates.__getitem__, self.stage.steps))

    @functools.cached_property
    def _discriminator(self) -> Discriminator | None:
        if not (adversary := self.stage.adversary):
            return None
        optimizer = optimizers.optimizer(adversary.optimizer, lambda _: adversary.rate, self.stage.steps)
        return Discriminator(self.task.game(adversary.width), self._accumulated(optimizer), self.config.dtype)

    def _accumulated(self, optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
        passes = self.stage.accumulate
        return optax.MultiSteps(optimizer, passes).gradient_transformation() if passes > 1 else optimizer


def fgsm(images: Images, gradient: Images, distance: float) -> Images:
    """The fast gradient sign method's adversarial example (Goodfellow et al., 2015)."""
    return jnp.clip(images + distance * jnp.sign(gradient), 0, 1)


def _in_common(old: Array, new: Array) -> Array:
    """A layer that knows nothing of the other devices has updated its statistics from its own share alone."""
    return (old + lax.pmean(new - old, AXIS)).astype(old.dtype) if jnp.issubdtype(old.dtype, jnp.floating) else new
