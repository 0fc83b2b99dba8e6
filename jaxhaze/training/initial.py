"""The weights that a run starts from."""

import functools
import logging
from collections.abc import Set
from typing import Any, NamedTuple

import jax

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import PathName
from jaxhaze.training.config import Config
from jaxhaze.training.starts import STARTS
from jaxhaze.weights import imagenet
from jaxhaze.weights.file import Weights, checksum, flatten, initialise, unflatten, untrained_parts
from jaxhaze.weights.sources import find_weights, weights_file

logger = logging.getLogger(__name__)

_MISSHAPEN = "of another shape in"


class Start(NamedTuple):
    """The parts that are borrowed from `earlier`, which may be nested ones. The rest is fresh from the seed."""

    config: Config
    earlier: Weights | None
    borrowed: Set[str]
    #: The top-level parts of which nothing is borrowed, each with the reason.
    fresh: dict[str, str]

    @classmethod
    def choose(cls, config: Config, init: PathName | None, shapes: Tree) -> "Start":
        ours = _parts(shapes)
        if unknown := [part for part in config.init_parts or () if not _shapes_in(shapes, part)]:
            raise JaxhazeError(f"the model has no part {listing(unknown)} to take; it has {listing(ours, 20)}")
        if unknown := [part for part in config.starts if part not in ours]:
            raise JaxhazeError(f"the model has no part {listing(unknown)} to start; it has {listing(ours, 20)}")
        if not init:
            if config.init_parts:
                raise JaxhazeError("--init-parts needs --init")
            return cls(config, None, set(), dict.fromkeys(ours, ""))
        earlier, path = find_weights(init), weights_file(init)
        theirs, untrained = _parts(earlier.variables), untrained_parts(path) if path else []
        changes = [f"model.{key}={value}" for key, value in earlier.config.items() if config.model.get(key) != value]
        fresh = {part: "untrained in" for part in ours if part in untrained}
        misfits = [part for part in ours if ours[part] != theirs.get(part)]
        fresh |= {part: _MISSHAPEN if part in theirs else "absent from" for part in misfits}
        if config.init_parts:
            for part in config.init_parts:
                if _shapes_in(shapes, part) != _shapes_in(earlier.variables, part):
                    raise JaxhazeError(f"{part} of --init does not fit; it was made with {listing(changes, 4)}")
            touched = {part.split("/")[0] for part in config.init_parts}
            fresh = {part: "not chosen from" for part in ours if part not in touched}
            return cls(config, earlier, set(config.init_parts), fresh)
        if len(misfits) == len(ours):
            raise JaxhazeError(f"no part of --init fits the config's model; it was made with {listing(changes, 4)}")
        return cls(config, earlier, ours.keys() - fresh.keys(), fresh)

    @property
    def untrained(self) -> frozenset[str]:
        """The fresh parts, but for those that ImageNet weights fill."""
        return frozenset(part for part in self.fresh if not (self.config.encoder and part.endswith("encoder")))

    def require_training(self, never_trained: Set[str]) -> None:
        """A part that does not fit must not silently stay random."""
        if misfits := sorted(part for part in never_trained if self.fresh.get(part) == _MISSHAPEN):
            raise JaxhazeError(f"{listing(misfits)} of --init does not fit the config's model, and no stage trains it")

    def variables(self) -> Tree:
        if not self.earlier:
            return _fresh_variables(self.config)
        for reason in dict.fromkeys(self.fresh.values()):
            parts = listing(part for part, why in self.fresh.items() if why == reason)
            logger.warning("This run starts afresh what is %s --init: %s.", reason, parts)
        tensors = flatten(self.earlier.variables)
        borrowed = {name: x for name, x in tensors.items() if any(_is_in(name, part) for part in self.borrowed)}
        if self.fresh or any("/" in part for part in self.borrowed):
            return unflatten(flatten(_fresh_variables(self.config)) | borrowed)
        return unflatten(borrowed)

    def fingerprint(self) -> int | None:
        return checksum(flatten(self.earlier.variables)) if self.earlier else None


def _parts(variables: Tree) -> dict[str, dict[str, Any]]:
    """The shapes of each top-level part's tensors."""
    parts = dict.fromkeys(name.split("/")[1] for name in flatten(variables))
    return {part: _shapes_in(variables, part) for part in parts}


def _shapes_in(variables: Tree, part: str) -> dict[str, Any]:
    return {name: tensor.shape for name, tensor in flatten(variables).items() if _is_in(name, part)}


def _is_in(name: str, part: str) -> bool:
    """Whether a tensor, such as "params/light/out/bias", belongs to a part, such as "light" or "light/out"."""
    path = name.partition("/")[2]
    return f"{path}/".startswith(f"{part}/")


def _fresh_variables(config: Config) -> Tree:
    # This generator compiles many times faster than the default one.
    variables = jax.jit(functools.partial(initialise, config.model))(jax.random.key(config.seed, impl="unsafe_rbg"))
    for part, name in config.starts.items():
        variables["params"][part] = STARTS[name](jax.device_get(variables["params"][part]))
    return imagenet.with_encoder(variables, config.encoder) if config.encoder else variables
