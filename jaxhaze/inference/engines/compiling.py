"""How inference is compiled."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import cachetools
import jax

from jaxhaze import cpu
from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.resources import free_memory

#: The shapes of input for which one function stays compiled. Each takes memory and hundreds of mappings.
KEPT_SHAPES = 8

_first_process = functools.cache(os.getpid)


class compiled:
    """`jax.jit`, for the outermost call only, and in full float32: a TPU's default would move a picture by 7 levels.

    Unlike `jax.jit`, it keeps only the compilations that were used last.
    """

    def __init__(self, function: Callable[..., Tree], **jit_options: Any) -> None:
        self._function = function
        self._options = dict(compiler_options=cpu.compiler_options(), **jit_options)
        self._by_shapes: cachetools.LRUCache[object, Any] = cachetools.LRUCache(KEPT_SHAPES)
        self._lock = threading.Lock()

    def __call__(self, *arguments: Tree) -> Tree:
        refuse_forked_process()
        # Calls start one at a time, so that threads share one compilation.
        with self._lock, jax.default_matmul_precision("highest"):
            return self._jitted(arguments)(*arguments)

    def bytes_needed(self, *arguments: Tree) -> int:
        with self._lock, jax.default_matmul_precision("highest"):
            sizes: Any = self._jitted(arguments).lower(*arguments).compile().memory_analysis()
        return sizes.temp_size_in_bytes + sizes.argument_size_in_bytes + sizes.output_size_in_bytes

    def _jitted(self, arguments: Tree) -> Any:
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(arguments))
        if shapes not in self._by_shapes:
            # JAX keeps a function's compilations as long as the function lives, so each shape gets a copy of it.
            self._by_shapes[shapes] = jax.jit(functools.partial(self._function), **self._options)
        return self._by_shapes[shapes]


def refuse_forked_process() -> None:
    """A fork loses JAX's threads, and would wait for them for ever."""
    if os.getpid() != _first_process():
        raise JaxhazeError(
            'JAX cannot run in a forked process; start the workers with multiprocessing.get_context("spawn")'
        )


def free_bytes() -> int:
    """The memory that a computation can still have."""
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats else free_memory()
