"""The convolution that every model uses."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxhaze.arrays import Features

Kernel = Float[Array, "side side _ _"]

#: PyTorch's default for kernels, which IPUDN starts from, and the N(0, 0.02) of DCPDN.
UNIFORM_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
GAN_INIT = nn.initializers.normal(0.02)


class Conv(nn.Module):
    """A square convolution with explicit zero padding, computed in its input's type.

    By default the padding keeps the size.
    """

    features: int
    side: int = 3
    stride: int = 1
    padding: int | None = None
    use_bias: bool = True
    kernel_init: Any = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Features) -> Features:
        shape = (self.side, self.side, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(x.dtype)
        padding = self.side // 2 if self.padding is None else self.padding
        # TFLite's converter fails on the product for a single pixel.
        if (self.side, self.stride, padding) == (1, 1, 0) and x.shape[:3] != (1, 1, 1):
            y = x @ kernel[0, 0]
        elif (self.side, self.stride, padding) == (3, 1, 1):
            y = conv3x3(x, kernel)
        else:
            y = _convolve(x, kernel, self.stride, padding)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            y += bias.astype(x.dtype)[None, None, None]
        return y


class UpConv(nn.Module):
    """A transposed 4/2/1 convolution without bias, which doubles the size.

    The kernel is that of the ordinary convolution on the zero-interleaved input.
    """

    features: int
    kernel_init: Any

    @nn.compact
    def __call__(self, x: Features) -> Features:
        batch, height, width, channels = x.shape
        kernel = self.param("kernel", self.kernel_init, (4, 4, channels, self.features)).astype(x.dtype)
        # Each of the four output phases meets only 2×2 of the taps, so the zeros need not be made.
        phases = kernel.reshape(2, 2, 2, 2, channels, -1)[:, ::-1, :, ::-1].transpose(0, 2, 4, 1, 3, 5)
        y = _convolve(x, phases.reshape(2, 2, channels, -1)).reshape(batch, height + 1, width + 1, 2, 2, -1)
        return y.swapaxes(2, 3).reshape(batch, 2 * height + 2, 2 * width + 2, -1)[:, 1:-1, 1:-1]


def _convolve(x: Features, kernel: Kernel, stride: int = 1, padding: int = 1) -> Features:
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@jax.custom_vjp
def conv3x3(x: Features, kernel: Kernel) -> Features:
    """A size-keeping 3×3 convolution whose gradients avoid the slow paths of XLA's CPU backend."""
    return _convolve(x, kernel)


def _backward(inputs: tuple[Features, Kernel], cotangent: Features) -> tuple[Features, Kernel]:
    def standard(x: Features, kernel: Kernel, cotangent: Features) -> tuple[Features, Kernel]:
        return jax.vjp(_convolve, x, kernel)[1](cotangent)

    return lax.platform_dependent(*inputs, cotangent, cpu=_backward_on_cpu, default=standard)


def _backward_on_cpu(x: Features, kernel: Kernel, cotangent: Features) -> tuple[Features, Kernel]:
    # Three vertical shifts of the input against three horizontal shifts of the cotangent give
    # all nine taps in one matrix product.
    batch, height, width, channels = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1), (0, 0), (0, 0)))
    rows = jnp.concatenate([padded[:, i : i + height] for i in range(3)], -1)
    padded = jnp.pad(cotangent, ((0, 0), (0, 0), (1, 1), (0, 0)))
    columns = jnp.concatenate([padded[:, :, 2 - j : 2 - j + width] for j in range(3)], -1)
    # In chunks of pixels that fit the cache, which also spreads the work over the cores.
    wanted = batch * height * width // max(512, 8 * max(kernel.shape))
    chunks = math.gcd(batch * height, 1 << max(0, wanted.bit_length() - 1))
    rows, columns = (part.reshape(chunks, -1, part.shape[-1]) for part in (rows, columns))
    taps = jnp.einsum("npc,npd->ncd", rows, columns).sum(0).reshape(3, channels, 3, -1)
    return _convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), taps.swapaxes(1, 2)


conv3x3.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _backward)
