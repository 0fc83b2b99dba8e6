"""Every workaround for XLA's CPU backend. Accelerators get the standard operations."""

import contextlib
import contextvars
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxhaze.arrays import Features, Tree

Kernel3x3 = Float[Array, "3 3 inputs outputs"]
DepthwiseKernel = Float[Array, "side side 1 channels"]

# The first leaves convolutions to Eigen, which is up to three times as fast at them and at their gradients.
_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_DOT,LIBRARY_FUSION_TYPE_REDUCE",
    "xla_cpu_prefer_vector_width": 512,
}

# A band of this many pixels stays in the cache. With only a few bands, a loop over them is not worth compiling.
_BAND, _FEWEST_BANDS = 1024, 8

_standard = contextvars.ContextVar("standard", default=False)


def in_use() -> bool:
    return jax.default_backend() == "cpu" and not _standard.get()


@contextlib.contextmanager
def standard_operations() -> Iterator[None]:
    """What is first traced within this is traced as for an accelerator."""
    token = _standard.set(True)
    try:
        yield
    finally:
        _standard.reset(token)


def compiler_options() -> dict[str, Any] | None:
    return _OPTIONS if in_use() and _options_are_known() else None


def tuned(mapped: Callable[..., Tree], **jit_options: Any) -> Callable[..., Tree]:
    """A pmapped function with the `compiler_options`, which `pmap` does not take. Several hosts cannot nest it."""
    options = compiler_options()
    return jax.jit(mapped, compiler_options=options, **jit_options) if options and jax.process_count() == 1 else mapped


def unroll(length: int) -> int:
    """The gradients of convolutions are 25 times slower inside a rolled loop."""
    return length if in_use() else 1


def pmean(tree: Tree, axis: str) -> Tree:
    """CPU hosts make a round trip for each tensor, which takes longer than a small model's step."""
    if not in_use() or jax.process_count() == 1:
        return lax.pmean(tree, axis)
    flat, unravel = ravel_pytree(tree)
    return unravel(lax.pmean(flat, axis))


def average_pool(x: Features, side: int) -> Features:
    """As means of shifted slices. With one channel, that is several times as fast as a reduction."""
    for axis in (1, 2):
        x = functools.reduce(jnp.add, (lax.slice_in_dim(x, i, None, side, axis) for i in range(side))) / side
    return x


def max_pool(x: Features, side: int, padding: int) -> Features:
    """With stride 2, as maxima of shifted slices, because the gradient of a window's maximum is slow."""
    for axis in (1, 2):
        length = (x.shape[axis] + 2 * padding - side) // 2 + 1
        pairs = length + side // 2
        edges = [(padding, 2 * pairs - x.shape[axis] - padding, 0) if i == axis else (0, 0, 0) for i in range(4)]
        x = lax.pad(x, jnp.array(-jnp.inf, x.dtype), edges).reshape(*x.shape[:axis], pairs, 2, *x.shape[axis + 1 :])
        taps = [x[(slice(None),) * axis + (slice(i // 2, i // 2 + length), i % 2)] for i in range(side)]
        x = functools.reduce(jnp.maximum, taps)
    return x


def convolve_3x3(convolve: Callable[[Features, Kernel3x3], Features], x: Features, kernel: Kernel3x3) -> Features:
    """`convolve`, which must keep the size, with a gradient for the kernel that takes about half of XLA's time.

    The gradient is the transpose of `_in_bands`, which JAX derives. So forward mode works too.
    """
    # In a shorter type, the sum over the bands would lose its digits.
    if x.dtype != jnp.float32 or jax.export.is_symbolic_dim(x.size) or x.size < _FEWEST_BANDS * _BAND * x.shape[-1]:
        return convolve(x, kernel)
    faster = jax.custom_jvp(lambda x, kernel: convolve(x, kernel))  # it would trace any default arguments
    faster.defjvps(lambda dx, _, x, kernel: convolve(dx, kernel), lambda dk, _, x, kernel: _in_bands(x, dk))
    return faster(x, kernel)


def _in_bands(x: Features, kernel: Kernel3x3) -> Features:
    """The convolution as one product for each band of rows: three vertical shifts go in, three horizontal come out."""
    batch, height, width, channels = x.shape
    lines, matrix = x.reshape(-1, width, channels), kernel.swapaxes(1, 2).reshape(3 * channels, -1)
    length = max(n for n in range(1, max(1, _BAND // width) + 1) if len(lines) % n == 0)

    @jax.checkpoint  # or every band's shifts would be stored
    def band(rows: Array) -> Array:
        def shifted(by: int) -> Array:
            inside = (rows + by) // height == rows // height
            return jnp.where(inside[:, None, None], lines.at[rows + by].get(mode="clip"), 0)

        product = jnp.concatenate([shifted(by) for by in (-1, 0, 1)], -1).reshape(-1, 3 * channels) @ matrix
        left, middle, right = jnp.split(product.reshape(length, width, -1), 3, -1)
        zero, same = jnp.zeros((), x.dtype), (0, 0, 0)
        return lax.pad(left, zero, (same, (1, -1, 0), same)) + middle + lax.pad(right, zero, (same, (-1, 1, 0), same))

    return lax.map(band, jnp.arange(len(lines)).reshape(-1, length)).reshape(batch, height, width, -1)


def depthwise(x: Features, kernel: DepthwiseKernel, stride: int = 1) -> Features:
    """A convolution of each channel without padding, as shifted products. XLA's own is 25 times slower."""
    batch, height, width, channels = x.shape
    spare = len(kernel) - 1
    products = (
        lax.slice(x, (0, i, j, 0), (batch, height - spare + i, width - spare + j, channels), (1, stride, stride, 1))
        * kernel[i, j][None, None]
        for i, j in itertools.product(range(len(kernel)), repeat=2)
    )
    return functools.reduce(jnp.add, products)


@jax.custom_vjp
def wide_depthwise(x: Features, kernel: DepthwiseKernel) -> Features:
    """`depthwise` with stride 1. Its gradient is much faster for a large kernel, but rules out forward mode."""
    return depthwise(x, kernel)


def _depthwise_backward(inputs: tuple[Features, DepthwiseKernel], cotangent: Features) -> tuple[Features, Array]:
    x, kernel = inputs
    side, (batch, height, width, channels) = len(kernel), cotangent.shape

    # Sums stay apart until the end, because reducing over pixels is the slow part.
    def add_row(row: Array, sums: list[Array]) -> list[Array]:
        band, line = lax.dynamic_slice_in_dim(x, row, side, 1), lax.dynamic_slice_in_dim(cotangent, row, 1, 1)
        return [total + band[:, :, j : j + width] * line for j, total in enumerate(sums)]

    sums = lax.fori_loop(0, height, add_row, [jnp.zeros((batch, side, width, channels))] * side)
    taps = jnp.stack([total.sum((0, 2)) for total in sums], 1)[:, :, None].astype(kernel.dtype)
    padded = jnp.pad(cotangent, ((0, 0), (side - 1,) * 2, (side - 1,) * 2, (0, 0)))
    return depthwise(padded, kernel[::-1, ::-1]), taps


wide_depthwise.defvjp(lambda x, kernel: (depthwise(x, kernel), (x, kernel)), _depthwise_backward)


@functools.cache
def _options_are_known() -> bool:
    """XLA drops experimental options without notice."""
    try:
        jax.jit(lambda: None).lower().compile(_OPTIONS)
    except jax.errors.JaxRuntimeError:
        return False
    return True
