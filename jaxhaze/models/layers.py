"""Layers shared between models."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax

from jaxhaze import cpu
from jaxhaze.arrays import Features, Tree
from jaxhaze.models.convolution import Conv


class Memory(NamedTuple):
    hidden: Features
    cell: Features

    @classmethod
    def empty(cls, like: Features, width: int) -> "Memory":
        zeros = jnp.zeros((*like.shape[:-1], width), like.dtype)
        return cls(zeros, zeros)


class ConvLSTM(nn.Module):
    """Shi et al., 2015, without peepholes: c ← f·c + i·g and h ← o·tanh(c), with the gates convolved from [x, h]."""

    kernel_init: Any = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Features, memory: Memory) -> Memory:
        gates = Conv(4 * memory.hidden.shape[-1], kernel_init=self.kernel_init, name="gates")(join(x, memory.hidden))
        i, f, g, o = jnp.split(gates, 4, axis=-1)
        cell = nn.sigmoid(f) * memory.cell + nn.sigmoid(i) * jnp.tanh(g)
        return Memory(nn.sigmoid(o) * jnp.tanh(cell), cell)


class Residual(nn.Module):
    """Two 3×3 convolutions, which start by adding nothing."""

    @nn.compact
    def __call__(self, x: Features) -> Features:
        width = x.shape[-1]
        return x + Conv(width, name="second", kernel_init=nn.initializers.zeros)(nn.silu(Conv(width, name="first")(x)))


def scan(step: nn.Module, length: int, carry: Tree, constants: Tree, remat: bool = False) -> tuple[Tree, Tree]:
    """Repeats `step(carry, constants) -> (carry, output)` with shared weights. The outputs are stacked."""

    def call(step: Any, carry: Tree, constants: Tree) -> tuple[Tree, Tree]:
        return step(carry, constants)

    changing = "batch_stats" if step.is_mutable_collection("batch_stats") else False
    if step.is_initializing():  # a scan cannot make the variables that it carries
        call(step, carry, constants)
    return nn.scan(
        nn.remat(call) if remat else call,
        variable_broadcast=nn.DenyList(changing),
        variable_carry=changing,
        split_rngs={"params": False, "dropout": True},
        in_axes=nn.broadcast,
        length=length,
        unroll=cpu.unroll(length),
    )(step, carry, constants)


def join(*parts: Features) -> Features:
    """Concatenates channels, spreading any 1×1 part over the first part's pixels."""
    pixels = parts[0].shape[:-1]
    return jnp.concatenate([jnp.broadcast_to(p, (*pixels, p.shape[-1])) for p in parts], -1)


def global_mean(x: Features) -> Features:
    return x.mean((1, 2), keepdims=True)


def rms_norm(x: Features) -> Features:
    """Scaled so that each pixel's channels have a mean square of 1."""
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def brightness(images: Features) -> Features:
    # Slices fuse with their neighbours, where a reduction would be a pass of its own.
    return (images[..., :1] + images[..., 1:2] + images[..., 2:]) / 3


def darkest_channel(x: Features) -> Features:
    # The gradient of `min` divides by a count of equal values, which is 0 if XLA recomputes them with other rounding.
    return functools.reduce(jnp.minimum, jnp.split(x, x.shape[-1], -1))


def space_to_depth(x: Features, side: int) -> Features:
    """Moves each side × side block of pixels into the channels."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // side, side, width // side, side, channels)
    return x.swapaxes(2, 3).reshape(batch, height // side, width // side, side * side * channels)


def depth_to_space(x: Features, side: int) -> Features:
    """The reverse, also called pixel shuffle."""
    batch, height, width, _ = x.shape
    return (
        x.reshape(batch, height, width, side, side, -1).swapaxes(2, 3).reshape(batch, height * side, width * side, -1)
    )


def repeat_pixels(x: Features, times: int) -> Features:
    """Enlarges by the nearest neighbour."""
    batch, height, width, channels = x.shape
    x = jnp.broadcast_to(x[:, :, None, :, None], (batch, height, times, width, times, channels))
    return x.reshape(batch, height * times, width * times, channels)


def average_pool(x: Features, side: int) -> Features:
    """Rows and columns that do not fill a block are dropped."""
    batch, height, width, channels = x.shape
    x = x[:, : height // side * side, : width // side * side]
    if cpu.in_use() and channels == 1:
        return cpu.average_pool(x, side)
    return x.reshape(batch, height // side, side, width // side, side, channels).mean((2, 4))


def max_pool(x: Features, side: int, padding: int) -> Features:
    """With stride 2."""
    if cpu.in_use():
        return cpu.max_pool(x, side, padding)
    return nn.max_pool(x, (side, side), (2, 2), [(padding, padding)] * 2)


def pad_to_multiple(x: Features, multiple: int) -> Features:
    """Repeats the last row and column."""
    shape = (x.shape[0], *((side + multiple - 1) // multiple * multiple for side in x.shape[1:3]), x.shape[3])
    if shape == x.shape:
        return x
    # Padding by the most and then cutting works for symbolic sizes too.
    return lax.slice(jnp.pad(x, ((0, 0), (0, multiple - 1), (0, multiple - 1), (0, 0)), "edge"), (0, 0, 0, 0), shape)


def leaky_relu(x: Features) -> Features:
    return nn.leaky_relu(x, 0.2)


def imagenet_normalise(images: Features) -> Features:
    mean, deviation = jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], images.dtype).reshape(2, 1, 1, 1, 3)
    return (images - mean) / deviation
