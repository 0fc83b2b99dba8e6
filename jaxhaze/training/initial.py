"""The weights that a run starts from."""

import logging

import jax

from jaxhaze import models
from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.training.config import Config
from jaxhaze.weights import imagenet
from jaxhaze.weights.file import Weights, flatten, unflatten

logger = logging.getLogger(__name__)


def fresh_variables(config: Config) -> Tree:
    model = models.build(config.model)
    # This generator compiles many times faster than the default one.
    key = jax.random.key(config.seed, impl="unsafe_rbg")
    variables = jax.jit(lambda key: model.init(key, *model.blank_inputs()))(key)
    return imagenet.with_encoder(variables, config.encoder) if config.encoder else variables


def borrowed_variables(config: Config, weights: Weights, shapes: Tree) -> Tree:
    """Earlier weights, which must hold each part of the config's model whole or not at all."""
    theirs, ours = weights.config["name"], config.model["name"]
    if theirs != ours:
        raise JaxhazeError(f"--init is {theirs}, but the config trains {ours}")
    found, needed = flatten(weights.variables), flatten(shapes)
    new_parts = shapes["params"].keys() - weights.variables["params"].keys()
    borrowed = [name for name in needed if name.split("/")[1] not in new_parts]
    if any(name not in found or found[name].shape != needed[name].shape for name in borrowed):
        changes = [f"model.{key}={value}" for key, value in weights.config.items() if config.model[key] != value]
        raise JaxhazeError(f"--init does not fit the config's model; its weights were made with {listing(changes)}")
    fresh = {}
    if new_parts:
        logger.warning("--init has no %s, so this run starts them afresh.", ", ".join(sorted(new_parts)))
        fresh = flatten(fresh_variables(config))
    return unflatten(fresh | {name: found[name] for name in borrowed})
