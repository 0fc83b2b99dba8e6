"""Telling whether a user's code still computes what it did."""

import hashlib
import re
from collections.abc import Callable

import jax
import numpy as np

from jaxhaze.arrays import Tree
from jaxhaze.models.network import Network


def code_digest(function: Callable[..., Tree], *arguments: Tree) -> str:
    """Of the operations that it traces to, so comments do not count and helpers do. It varies with JAX's version."""
    with jax.default_matmul_precision("highest"):
        traced = jax.make_jaxpr(function)(*arguments)
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", str(traced)).encode())
    for constant in traced.consts:
        if not jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key):
            digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()


def inference_digest(network: Network, variables: Tree) -> str:
    """The variables' shapes are enough."""
    return code_digest(network.apply, variables, *network.blank_inputs())
