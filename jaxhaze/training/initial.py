"""The weights that a run starts from."""

import jax
import jax.numpy as jnp

from jaxhaze import models
from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.training.config import Config
from jaxhaze.weights import imagenet
from jaxhaze.weights.file import Weights, flatten, unflatten


def fresh_variables(config: Config) -> Tree:
    model = models.build(config.model)
    # This generator compiles many times faster than the default one.
    key = jax.random.key(config.seed, impl="unsafe_rbg")
    variables = jax.jit(lambda key: model.init(key, jnp.zeros((1, 64, 64, 3))))(key)
    return imagenet.with_encoder(variables, config.encoder) if config.encoder else variables


def borrowed_variables(config: Config, weights: Weights, shapes: Tree) -> Tree:
    """Earlier weights, which must hold everything that the config's model needs."""
    theirs, ours = weights.config["name"], config.model["name"]
    if theirs != ours:
        raise JaxhazeError(f"--init is {theirs}, but the config trains {ours}")
    found, needed = flatten(weights.variables), flatten(shapes)
    if any(name not in found or found[name].shape != x.shape for name, x in needed.items()):
        changes = [f"model.{key}={value}" for key, value in weights.config.items() if config.model[key] != value]
        raise JaxhazeError(f"--init does not fit the config's model; its weights were made with {listing(changes)}")
    return unflatten({name: found[name] for name in needed})
