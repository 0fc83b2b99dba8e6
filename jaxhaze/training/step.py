"""The train step, mapped over every device of every host."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxhaze import losses
from jaxhaze.arrays import Features, Images, Scalar, Tree
from jaxhaze.data.rendering import rendered
from jaxhaze.errors import JaxhazeError
from jaxhaze.models.dehazer import Dehazed, Dehazer
from jaxhaze.models.mode import Mode
from jaxhaze.training import objective, optimizers
from jaxhaze.training.config import Config, Stage
from jaxhaze.training.objective import Batch, Critics

AXIS = "batch"

# A stage may name these whether or not the model's settings include them.
_OPTIONAL_PARTS = ("encoder", "adapter", "attention", "edges", "local_light")


def replicated(tree: Tree) -> Tree:
    """On this host's devices as the mapped step leaves its state, which saves compiling it twice."""
    return jax.device_put(tree, NamedSharding(Mesh(jax.local_devices(), (AXIS,)), PartitionSpec()))


def perturbed(images: Images, gradient: Images, distance: float) -> Images:
    """The fast gradient sign method's adversarial example."""
    return jnp.clip(images + distance * jnp.sign(gradient), 0, 1)


class Player(NamedTuple):
    """A network that is learning."""

    variables: Tree
    optimizer: optax.OptState


class State(NamedTuple):
    model: Player
    adversary: Player | None
    #: Passes made in this stage, from which dropout takes its randomness.
    passes: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """One stage's pure functions."""

    model: Any
    config: Config
    stage: Stage
    parts: tuple[str, ...]
    vgg: nn.Module | None = None

    def __post_init__(self) -> None:
        if unknown := sorted(self.stage.learns.keys() - {"all", *self.parts, *_OPTIONAL_PARTS}):
            raise JaxhazeError(f"the model has no part {', '.join(unknown)} to learn; it has {', '.join(self.parts)}")
        if not self._rates:
            raise JaxhazeError("a stage needs a part that learns at a rate above zero")

    def start(self, variables: Tree) -> State:
        model = Player(variables, self._optimizer.init(self._learning(variables)))
        adversary = None
        if self.stage.adversary:
            pair = jnp.zeros((1, self.stage.size, self.stage.size, 6))
            variables = self._discriminator.init(jax.random.key(self.config.seed + 1), pair, None)
            adversary = Player(variables, self._adversary_optimizer.init(variables["params"]))
        return State(model, adversary, jnp.zeros((), jnp.int32))

    def weights(self, state: State) -> Tree:
        """The variables to validate and keep."""
        variables, optimizer = state.model
        return _with_params(variables, optimizers.averaged(optimizer, self._learning(variables)))

    @functools.cached_property
    def mapped_step(self) -> Callable[..., tuple[State, dict[str, Array]]]:
        """`step`, taking a batch and flags whose first axis runs over this host's devices."""
        return jax.pmap(self.step, AXIS, in_axes=(None, None, 0, 0), out_axes=None, donate_argnums=0)

    def step(self, state: State, vgg: Tree, batch: Batch, interrupted: Array) -> tuple[State, dict[str, Array]]:
        """One pass. The report has each term, and whether any device's host was interrupted."""
        variables, batch = state.model.variables, rendered(batch)
        training = tuple(self._rates) if self.stage.batch_statistics else ()
        mode = Mode(training, AXIS, self.config.dtype, self.config.remat)
        rngs = {"dropout": jax.random.fold_in(jax.random.key(self.config.seed), state.passes)}

        name, *others = self.model.inputs

        def loss(params: Tree, picture: Images) -> tuple[Scalar, tuple[dict[str, Array], Tree, Player | None]]:
            inputs = picture, *(batch[other] for other in others)
            result, statistics = self._module.apply(
                _with_params(variables, params), *inputs, mode, rngs=rngs, mutable=["batch_stats"]
            )
            # The adversary moves first, on the same pass of the model.
            adversary, report = state.adversary, {}
            if adversary:
                adversary, report["adversary"] = self._train_adversary(adversary, lax.stop_gradient(result), batch)
            critics = Critics(functools.partial(self._features, vgg), functools.partial(self._judge, adversary))
            report |= objective.total(self.stage.losses, result, batch, critics)
            return report["loss"], (report, statistics, adversary)

        learning = self._learning(variables)
        wanted = (0, 1) if self.stage.perturbation else (0,)
        (gradients, *uphill), (report, statistics, adversary) = jax.grad(loss, wanted, True)(learning, batch[name])
        if uphill:
            harder = perturbed(batch[name], uphill[0], self.stage.perturbation)
            more, (second, *_) = jax.grad(loss, has_aux=True)(learning, harder)
            gradients = jax.tree.map(lambda a, b: (a + b) / 2, gradients, more)
            report["perturbed_loss"] = second["loss"]
        gradients, report = _mean_over_devices((gradients, report))
        model = _updated(state.model, self._optimizer, learning, gradients, statistics)
        report |= {"gradient_norm": optax.tree.norm(gradients), "interrupted": lax.pmax(interrupted, AXIS)}
        return State(model, adversary, state.passes + 1), report

    def _train_adversary(self, player: Player, result: Dehazed, batch: Batch) -> tuple[Player, Scalar]:
        real = objective.judged(batch["transmission"], batch["clear"])
        fake = objective.judged(result.transmission, result.image)

        def loss(params: Tree) -> Scalar:
            judge = functools.partial(self._judge, player._replace(variables={"params": params}))
            return losses.judged_real(judge(real)) + losses.judged_real(-judge(fake))

        params = player.variables["params"]
        value, gradients = jax.value_and_grad(loss)(params)
        return _updated(player, self._adversary_optimizer, params, _mean_over_devices(gradients), {}), value

    def _judge(self, adversary: Player | None, pair: Features) -> Features:
        assert adversary
        logits = self._discriminator.apply(adversary.variables, pair.astype(self.config.dtype), AXIS)
        return jnp.asarray(logits, jnp.float32)

    def _features(self, variables: Tree, images: Features) -> list[Features]:
        assert self.vgg
        return [jnp.asarray(x, jnp.float32) for x in self.vgg.apply(variables, images.astype(self.config.dtype))]

    def _learning(self, variables: Tree) -> Tree:
        return {part: variables["params"][part] for part in self._rates}

    @functools.cached_property
    def _module(self) -> Any:
        return (
            self.model.for_training() if self.stage.batch_statistics and isinstance(self.model, Dehazer) else self.model
        )

    @functools.cached_property
    def _rates(self) -> dict[str, float]:
        learns = self.stage.learns
        return {part: rate for part in self.parts if (rate := learns.get(part, learns.get("all")))}

    @functools.cached_property
    def _optimizer(self) -> optax.GradientTransformation:
        return self._accumulated(optimizers.optimizer(self.stage.optimizer, self._rates.__getitem__, self.stage.steps))

    @functools.cached_property
    def _adversary_optimizer(self) -> optax.GradientTransformation:
        adversary = self.stage.adversary
        assert adversary
        return self._accumulated(optimizers.optimizer(adversary.optimizer, lambda _: adversary.rate, self.stage.steps))

    @functools.cached_property
    def _discriminator(self) -> nn.Module:
        from jaxhaze.models.discriminator import JointDiscriminator

        assert self.stage.adversary
        return JointDiscriminator(self.stage.adversary.width)

    def _accumulated(self, optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
        passes = self.stage.accumulate
        return optax.MultiSteps(optimizer, passes).gradient_transformation() if passes > 1 else optimizer


def _mean_over_devices(tree: Tree) -> Tree:
    # CPU hosts make a round trip for each tensor, which takes longer than a small model's step.
    if jax.default_backend() == "cpu" and jax.process_count() > 1:
        flat, unravel = ravel_pytree(tree)
        return unravel(lax.pmean(flat, AXIS))
    return lax.pmean(tree, AXIS)


def _with_params(variables: Tree, params: Tree) -> Tree:
    return {**variables, "params": {**variables["params"], **params}}


def _updated(
    player: Player, optimizer: optax.GradientTransformation, params: Tree, gradients: Tree, statistics: Tree
) -> Player:
    updates, optimizer_state = optimizer.update(gradients, player.optimizer, params)
    variables = _with_params({**player.variables, **statistics}, optax.apply_updates(params, updates))
    return Player(variables, optimizer_state)
