"""How inference is compiled."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax

from jaxhaze.arrays import Tree

# This leaves convolutions on CPU to Eigen, which spreads them over the cores better than the default.
_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT,LIBRARY_FUSION_TYPE_REDUCE"
}


def compiled(function: Callable[..., Tree], **jit_options: Any) -> Callable[..., Tree]:
    """`jax.jit`, for the outermost call only. Calls start one at a time, so that threads share one compilation."""
    jitted = jax.jit(function, compiler_options=_OPTIONS if _options_are_known() else None, **jit_options)
    lock = threading.Lock()

    def call(*arguments: Tree) -> Tree:
        with lock:
            return jitted(*arguments)

    return call


@functools.cache
def _options_are_known() -> bool:
    """XLA drops experimental options without notice."""
    try:
        jax.jit(lambda: None).lower().compile(_OPTIONS)
    except jax.errors.JaxRuntimeError:
        return False
    return True
