"""The ONNX for the JAX primitives behind the ordinary layers.

A rule takes the graph, the result's shape and type, the operands and the primitive's parameters.
"""

import functools
import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxhaze.errors import JaxhazeError
from jaxhaze.export.onnx.graph import Graph, Value

Rule = Callable[..., str | list[str]]

_DIRECT = {
    **{name: name.title() for name in ["abs", "add", "and", "div", "exp", "log", "max", "min", "mul", "neg"]},
    **{name: name.title() for name in ["not", "or", "pow", "sign", "sqrt", "sub", "tanh", "xor"]},
    **{name: name.title() for name in ["ceil", "cos", "erf", "floor", "sin"]},
    **dict.fromkeys(("copy", "copy_p", "name", "sharding_constraint", "stop_gradient"), "Identity"),
    "add_any": "Add",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
}
_REDUCTIONS = {"reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_sum": "ReduceSum"}
_REDUCTIONS["reduce_prod"] = "ReduceProd"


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
    start = _clamped(g, start, [side - size for side, size in zip(x.shape, out.shape, strict=True)])
    return g.node("Slice", x, start, g.node("Add", start, g.integers(out.shape)))


def _clamped(g: Graph, start: str, last: Sequence[Any]) -> str:
    """Moves a slice that would pass an end back inside, as XLA does."""
    return g.node("Min", g.node("Max", start, g.integers([0])), g.integers(last))


def _gather(
    g: Graph,
    out: Any,
    x: Value,
    start: Value,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: jax.lax.GatherScatterMode,
    fill_value: Any,
    **_: Any,
) -> str:
    """Takes one slice, or indexes some axes by arrays and keeps the rest whole."""
    axes = list(dimension_numbers.start_index_map)
    kept = list(dimension_numbers.offset_dims)
    rest = [axis for axis in range(len(x.shape)) if axis not in axes]
    wanted = g.cast(start, np.int64)
    first = _clamped(g, wanted, [x.shape[axis] - slice_sizes[axis] for axis in axes])
    if len(start.shape) == 1:
        order = axes + rest
        first_of_all = g.node("Pad", first, g.integers([0, len(rest)]))
        last = g.node("Add", first_of_all, g.integers(slice_sizes[axis] for axis in order))
        result = g.node("Reshape", g.node("Slice", x, first_of_all, last, g.integers(order)), g.integers(out.shape))
    else:
        is_indexing = (
            sorted(axes) == list(dimension_numbers.collapsed_slice_dims) and not dimension_numbers.operand_batching_dims
        )
        _require(is_indexing and all(slice_sizes[i] == x.shape[i] for i in rest), "this kind of indexing by an array")
        picked = g.node("GatherND", g.node("Transpose", x, perm=axes + rest), first)
        indexed = [axis for axis in range(out.ndim) if axis not in kept]
        result = g.node("Transpose", picked, perm=np.argsort(indexed + kept).tolist())
    if mode != jax.lax.GatherScatterMode.FILL_OR_DROP:
        return result
    inside = _any(True, g, out, Value(g.node("Equal", first, wanted), start.shape, bool), [len(start.shape) - 1])
    if kept:
        inside = g.node("Unsqueeze", inside, g.integers(kept))
    return _select(g, out, inside, g.constant(np.array(fill_value, out.dtype)), result)


def _reverse(g: Graph, out: Any, x: Value, dimensions: Sequence[int]) -> str:
    back, before_first = [-1] * len(dimensions), [np.iinfo(np.int64).min] * len(dimensions)
    return g.node("Slice", x, *map(g.integers, (back, before_first, dimensions, back)))


def _pad(g: Graph, out: Any, x: Value, fill: Value, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    spread = _spread(g, x, [gap + 1 for gap in between], fill)
    return g.node("Pad", spread, g.integers([*before, *after]), fill)


def _spread(g: Graph, x: Value, strides: Sequence[int], *fill: Value) -> Value:
    """Puts one less than a stride of `fill`, or of zeros, between the elements along each axis."""
    for axis, stride in enumerate(strides):
        if stride > 1:
            rank, length = len(x.shape) + 1, x.shape[axis] * stride
            pads = [0] * rank + [(stride - 1) * (i == axis + 1) for i in range(rank)]
            padded = g.node("Pad", g.node("Unsqueeze", x, g.integers([axis + 1])), g.integers(pads), *fill)
            joined = g.node("Reshape", padded, g.integers([*x.shape[:axis], length, *x.shape[axis + 1 :]]))
            cut = g.node("Slice", joined, *map(g.integers, ([0], [length - stride + 1], [axis])))
            x = Value(cut, (*x.shape[:axis], length - stride + 1, *x.shape[axis + 1 :]), x.dtype)
    return x


def _select(g: Graph, out: Any, condition: Value | str, otherwise: Value | str, then: Value | str) -> str:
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
    image_axes, kernel_axes, result_axes = dimension_numbers
    _require(how["batch_group_count"] == 1, "a convolution over groups of the batch")
    x = Value(g.node("Transpose", x, perm=image_axes), tuple(x.shape[axis] for axis in image_axes), x.dtype)
    # A transposed convolution is an ordinary one with zeros between the input's pixels.
    padded, pads = _padded(g, _spread(g, x, (1, 1, *how["lhs_dilation"])), how["padding"])
    y = g.node(
        "Conv",
        padded,
        g.node("Transpose", kernel, perm=kernel_axes),
        strides=how["window_strides"],
        dilations=how["rhs_dilation"],
        group=how["feature_group_count"],
        pads=pads,
    )
    return g.node("Transpose", y, perm=np.argsort(result_axes).tolist())


def _pool(
    kind: str, g: Graph, out: Any, x: Value, window_dimensions: Any, window_strides: Any, padding: Any, **how: Any
) -> str:
    _require({*how["base_dilation"], *how["window_dilation"]} == {1}, "a dilated pool")
    windows = list(zip(window_dimensions, window_strides, padding, strict=True))
    pooled = [axis for axis, window in enumerate(windows) if window != (1, 1, (0, 0))]
    if not pooled:
        return g.node("Identity", x)
    # ONNX pools the axes after the batch and the channels, so all the others become the batch.
    order = [axis for axis in range(out.ndim) if axis not in pooled] + pooled
    flat = g.node(
        "Reshape", g.node("Transpose", x, perm=order), g.integers([-1, 1, *(x.shape[axis] for axis in pooled)])
    )
    sides, strides, edges = zip(*(windows[axis] for axis in pooled), strict=True)
    signed = g.node("Neg", flat) if kind == "min" else flat
    fill = g.constant(np.array(0 if kind == "sum" else -np.inf, x.dtype))
    padded = g.node("Pad", signed, g.integers(_before_then_after([(0, 0), (0, 0), *edges])), fill)
    if kind == "sum":
        y = g.node("Conv", padded, g.constant(np.ones((1, 1, *sides), x.dtype)), strides=strides)
    else:
        y = g.node("MaxPool", padded, kernel_shape=sides, strides=strides)
    y = g.node("Reshape", g.node("Neg", y) if kind == "min" else y, g.integers(out.shape[axis] for axis in order))
    return g.node("Transpose", y, perm=np.argsort(order).tolist())


def _padded(g: Graph, x: Value, padding: Sequence[tuple[Any, Any]]) -> tuple[Value | str, list[int]]:
    """A convolution's input and its `pads`, which can be neither negative nor symbolic."""
    pads = _before_then_after(padding)
    if all(isinstance(pad, int | np.integer) and pad >= 0 for pad in pads):
        return x, list(map(int, pads))
    return g.node("Pad", x, g.integers(_before_then_after([(0, 0), (0, 0), *padding]))), [0] * len(pads)


def _any(every: bool, g: Graph, out: Any, x: Value, axes: Sequence[int], **_: Any) -> str:
    numbers = Value(g.cast(x, np.int32), x.shape, np.int32)
    return g.cast(_reduce("ReduceMin" if every else "ReduceMax", g, out, numbers, axes), bool)


def _one(g: Graph, out: Any) -> str:
    return g.constant(np.ones((), out.dtype))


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
    **{f"reduce_window_{kind}": functools.partial(_pool, kind) for kind in ("max", "min", "sum")},
    "argmax": _argmax,
    "clamp": lambda g, out, low, x, high: g.node("Min", g.node("Max", x, low), high),
    "cumsum": lambda g, out, x, axis, reverse: g.node("CumSum", x, g.scalar(axis), reverse=int(reverse)),
    "erfc": lambda g, out, x, **_: g.node("Sub", _one(g, out), g.node("Erf", x)),
    "expm1": lambda g, out, x, **_: g.node("Sub", g.node("Exp", x), _one(g, out)),
    "is_finite": lambda g, out, x: g.node("Not", g.node("Or", g.node("IsInf", x), g.node("IsNaN", x))),
    "log1p": lambda g, out, x, **_: g.node("Log", g.node("Add", x, _one(g, out))),
    "optimization_barrier": lambda g, out, *values: [value.name for value in values],
    "reduce_and": functools.partial(_any, True),
    "reduce_or": functools.partial(_any, False),
    "rem": lambda g, out, a, b: g.node("Mod", a, b, fmod=1),
    "sinpi": lambda g, out, x, **_: g.node("Sin", g.node("Mul", x, g.constant(np.array(np.pi, out.dtype)))),
    "tile": lambda g, out, x, reps: g.node("Tile", x, g.integers(reps)),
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
