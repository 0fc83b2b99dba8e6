"""The ONNX for each JAX primitive that the models use.

A rule takes the graph, the result's shape and type, the operands and the primitive's parameters.
"""

import functools
import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxhaze.errors import JaxhazeError
from jaxhaze.export.onnx_graph import Graph, Value

Rule = Callable[..., str | list[str]]

_DIRECT = {
    **{name: name.title() for name in ["abs", "add", "and", "div", "exp", "log", "max", "min", "mul", "neg"]},
    **{name: name.title() for name in ["not", "or", "pow", "sign", "sqrt", "sub", "tanh"]},
    **dict.fromkeys(("copy", "stop_gradient"), "Identity"),
    "add_any": "Add",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_sum": "ReduceSum"}
_CHANNELS_FIRST, _CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def _direct(operation: str, g: Graph, out: Any, *operands: Value, **_: Any) -> str:
    return g.node(operation, *operands)


def _reduce(operation: str, g: Graph, out: Any, x: Value, axes: Sequence[int], **_: Any) -> str:
    return g.node(operation, x, g.integers(axes), keepdims=0, noop_with_empty_axes=1)


def _broadcast(g: Graph, out: Any, x: Value, broadcast_dimensions: Sequence[int], **_: Any) -> str:
    new = [axis for axis in range(out.ndim) if axis not in broadcast_dimensions]
    return g.node("Expand", g.node("Unsqueeze", x, g.integers(new)) if new else x, g.integers(out.shape))


def _iota(g: Graph, out: Any, dimension: int, **_: Any) -> str:
    counting = g.cast(g.node("Range", g.scalar(0), g.scalar(out.shape[dimension]), g.scalar(1)), out.dtype)
    return _broadcast(g, out, Value(counting, (), out.dtype), [dimension])


def _slice(g: Graph, out: Any, x: Value, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> str:
    bounds = start_indices, limit_indices, range(out.ndim), strides or [1] * out.ndim
    return g.node("Slice", x, *map(g.integers, bounds))


def _dynamic_slice(g: Graph, out: Any, x: Value, *starts: Value, **_: Any) -> str:
    start = g.node("Concat", *(g.node("Unsqueeze", g.cast(i, np.int64), g.integers([0])) for i in starts), axis=0)
    return g.node("Slice", x, start, g.node("Add", start, g.integers(out.shape)))


def _gather(g: Graph, out: Any, x: Value, start: Value, dimension_numbers: Any, slice_sizes: Any, **_: Any) -> str:
    """Only as JAX writes a plain slice of an array whose size is symbolic."""
    _require(len(start.shape) == 1, "indexing by an array")
    axes, first = dimension_numbers.start_index_map, g.cast(start, np.int64)
    piece = g.node("Slice", x, first, g.node("Add", first, g.integers(slice_sizes[i] for i in axes)), g.integers(axes))
    return g.node("Reshape", piece, g.integers(out.shape))


def _reverse(g: Graph, out: Any, x: Value, dimensions: Sequence[int]) -> str:
    back, before_first = [-1] * len(dimensions), [np.iinfo(np.int64).min] * len(dimensions)
    return g.node("Slice", x, *map(g.integers, (back, before_first, dimensions, back)))


def _pad(g: Graph, out: Any, x: Value, fill: Value, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    _require(not any(between), "padding between elements")
    return g.node("Pad", x, g.integers([*before, *after]), fill)


def _select(g: Graph, out: Any, condition: Value, otherwise: Value, then: Value) -> str:
    if out.dtype != bool:
        return g.node("Where", condition, then, otherwise)
    return g.node("Or", g.node("And", condition, then), g.node("And", g.node("Not", condition), otherwise))


def _dot(g: Graph, out: Any, a: Value, b: Value, dimension_numbers: Any, **_: Any) -> str:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    if (a_summed, b_summed, len(b.shape)) == ((len(a.shape) - 1,), (0,), 2) and not a_batch:
        return g.node("MatMul", a, b)
    left, right = string.ascii_lowercase[: len(a.shape)], list(string.ascii_lowercase[-len(b.shape) :])
    for i, j in zip((*a_summed, *a_batch), (*b_summed, *b_batch), strict=True):
        right[j] = left[i]
    result = [left[i] for i in a_batch] + [x for x in left if x not in right] + [x for x in right if x not in left]
    return g.node("Einsum", a, b, equation=f"{left},{''.join(right)}->{''.join(result)}")


def _convolve(g: Graph, out: Any, x: Value, kernel: Value, dimension_numbers: Any, **how: Any) -> str:
    _require(set(how["lhs_dilation"]) == {1}, "a transposed convolution")
    image_axes, kernel_axes, result_axes = dimension_numbers
    y = g.node(
        "Conv",
        g.node("Transpose", x, perm=image_axes),
        g.node("Transpose", kernel, perm=kernel_axes),
        strides=how["window_strides"],
        dilations=how["rhs_dilation"],
        group=how["feature_group_count"],
        pads=_before_then_after(how["padding"]),
    )
    return g.node("Transpose", y, perm=np.argsort(result_axes).tolist())


def _max_pool(g: Graph, out: Any, x: Value, window_dimensions: Any, window_strides: Any, padding: Any, **_: Any) -> str:
    y = g.node(
        "MaxPool",
        g.node("Transpose", x, perm=_CHANNELS_FIRST),
        kernel_shape=window_dimensions[1:3],
        strides=window_strides[1:3],
        pads=_before_then_after(padding[1:3]),
    )
    return g.node("Transpose", y, perm=_CHANNELS_LAST)


def _top_k(g: Graph, out: Any, x: Value, k: int, axis: int = -1, **_: Any) -> list[str]:
    values, indices = g.nodes(2, "TopK", x, g.integers([k]), axis=axis)
    return [values, g.cast(indices, np.int32)]


def _argmax(g: Graph, out: Any, x: Value, axes: Sequence[int], **_: Any) -> str:
    return g.cast(g.node("ArgMax", g.cast(x, np.float32), axis=axes[0], keepdims=0), out.dtype)


def _power(g: Graph, out: Any, x: Value, y: int) -> str:
    return g.node("Pow", x, g.constant(np.array(y, out.dtype)))


def _split(g: Graph, out: Any, x: Value, sizes: Sequence[Any], axis: int) -> list[str]:
    return g.nodes(len(sizes), "Split", x, g.integers(sizes), axis=axis)


def _stack(g: Graph, out: Any, *parts: Value, axis: int) -> str:
    return g.node("Concat", *(g.node("Unsqueeze", x, g.integers([axis])) for x in parts), axis=axis)


def _unstack(g: Graph, out: Any, x: Value, axis: int) -> list[str]:
    return [g.node("Gather", x, g.scalar(index), axis=axis) for index in range(x.shape[axis])]


def _before_then_after(padding: Sequence[tuple[int, int]]) -> list[int]:
    return list(itertools.chain(*zip(*padding, strict=True)))


def _require(supported: bool, what: str) -> None:
    if not supported:
        raise JaxhazeError(f"this model uses {what}, which the ONNX export lacks")


RULES: dict[str, Rule] = {
    **{primitive: functools.partial(_direct, operation) for primitive, operation in _DIRECT.items()},
    **{primitive: functools.partial(_reduce, operation) for primitive, operation in _REDUCTIONS.items()},
    "argmax": _argmax,
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda g, out, *parts, dimension: g.node("Concat", *parts, axis=dimension),
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda g, out, x, **_: g.cast(x, out.dtype),
    "dim_as_value": lambda g, out, dim: g.cast(g.scalar(dim), out.dtype),
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "integer_pow": _power,
    "iota": _iota,
    "ne": lambda g, out, a, b: g.node("Not", g.node("Equal", a, b)),
    "pad": _pad,
    "reduce_window_max": _max_pool,
    "reshape": lambda g, out, x, **_: g.node("Reshape", x, g.integers(out.shape)),
    "rev": _reverse,
    "rsqrt": lambda g, out, x, **_: g.node("Reciprocal", g.node("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda g, out, x: g.node("Mul", x, x),
    "squeeze": lambda g, out, x, dimensions: g.node("Squeeze", x, g.integers(dimensions)),
    "stack": _stack,
    "top_k": _top_k,
    "transpose": lambda g, out, x, permutation: g.node("Transpose", x, perm=permutation),
    "unstack": _unstack,
}
