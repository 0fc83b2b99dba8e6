"""Layers shared between models."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import lax

from jaxhaze.arrays import Features
from jaxhaze.models.convolution import Conv


class Memory(NamedTuple):
    hidden: Features
    cell: Features

    @classmethod
    def empty(cls, like: Features, width: int) -> "Memory":
        zeros = jnp.zeros((*like.shape[:-1], width), like.dtype)
        return cls(zeros, zeros)


class ConvLSTM(nn.Module):
    """c ← f·c + i·g and h ← o·tanh(c), with the four gates convolved from [x, h]."""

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


def scanned(step: type[nn.Module], length: int, remat: bool = False) -> type[nn.Module]:
    """Repeats `step(carry, constants) -> (carry, output)` with shared weights."""
    return nn.scan(
        nn.remat(step) if remat else step,
        variable_broadcast="params",
        split_rngs={"params": False},
        in_axes=nn.broadcast,
        length=length,
        # XLA's CPU backend runs convolution gradients 25 times slower inside a rolled loop.
        unroll=length,
    )


def join(*parts: Features) -> Features:
    """Concatenates channels, spreading any 1×1 part over the first part's pixels."""
    pixels = parts[0].shape[:-1]
    return jnp.concatenate([jnp.broadcast_to(p, (*pixels, p.shape[-1])) for p in parts], -1)


def global_mean(x: Features) -> Features:
    return x.mean((1, 2), keepdims=True)


def normalised(x: Features) -> Features:
    """Scaled so that each pixel's channels have a mean square of 1."""
    return x * lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-6)


def brightness(images: Features) -> Features:
    # Slices fuse with their neighbours, where a reduction would be a pass of its own.
    return (images[..., :1] + images[..., 1:2] + images[..., 2:]) / 3


def darkest_channel(x: Features) -> Features:
    # The gradient of `min` divides by a count of equal values, which is 0 if XLA recomputes them with other rounding.
    return functools.reduce(jnp.minimum, jnp.split(x, x.shape[-1], -1))


def blocks(x: Features, side: int) -> Features:
    """Moves each side × side block of pixels into the channels."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // side, side, width // side, side, channels)
    return x.swapaxes(2, 3).reshape(batch, height // side, width // side, side * side * channels)


def repeat_pixels(x: Features, times: int) -> Features:
    """Enlarges by the nearest neighbour."""
    batch, height, width, channels = x.shape
    x = jnp.broadcast_to(x[:, :, None, :, None], (batch, height, times, width, times, channels))
    return x.reshape(batch, height * times, width * times, channels)


def average_pool(x: Features, side: int) -> Features:
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // side, side, width // side, side, channels).mean((2, 4))


def max_pool(x: Features, side: int, padding: int) -> Features:
    """With stride 2, as maxima of shifted slices: the gradient of `nn.max_pool` is slow on CPU."""
    for axis in (1, 2):
        length = (x.shape[axis] + 2 * padding - side) // 2 + 1
        pairs = length + side // 2
        edges = [(padding, 2 * pairs - x.shape[axis] - padding, 0) if i == axis else (0, 0, 0) for i in range(4)]
        x = lax.pad(x, jnp.array(-jnp.inf, x.dtype), edges).reshape(*x.shape[:axis], pairs, 2, *x.shape[axis + 1 :])
        taps = [x[(slice(None),) * axis + (slice(i // 2, i // 2 + length), i % 2)] for i in range(side)]
        x = functools.reduce(jnp.maximum, taps)
    return x


def pad_to_multiple(x: Features, multiple: int) -> Features:
    """Repeats the last row and column."""
    return jnp.pad(x, ((0, 0), (0, -x.shape[1] % multiple), (0, -x.shape[2] % multiple), (0, 0)), "edge")


def leaky_relu(x: Features) -> Features:
    return nn.leaky_relu(x, 0.2)


def imagenet_normalised(images: Features) -> Features:
    mean, deviation = jnp.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], images.dtype).reshape(2, 1, 1, 1, 3)
    return (images - mean) / deviation
