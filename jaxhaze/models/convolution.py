"""The convolutions that every model uses."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxhaze import cpu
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
        elif (self.side, self.stride, padding) == (3, 1, 1) and x.shape[1:3] == (1, 1) and x.shape[0] != 1:
            y = x @ kernel[1, 1]  # on single pixels, the other taps meet only padding
        elif (self.side, self.stride, padding) == (3, 1, 1) and cpu.in_use():
            y = cpu.convolve_3x3(_convolve, x, kernel)
        else:
            y = _convolve(x, kernel, self.stride, padding)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            y += bias.astype(x.dtype)[None, None, None]
        return y


class Depthwise(nn.Module):
    """A square convolution of each channel on its own."""

    side: int = 3
    stride: int = 1
    padding: int = 1
    kernel_init: Any = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Features) -> Features:
        channels = x.shape[-1]
        kernel = self.param("kernel", self.kernel_init, (self.side, self.side, 1, channels)).astype(x.dtype)
        bias = self.param("bias", nn.initializers.zeros, (channels,)).astype(x.dtype)[None, None, None]
        if not cpu.in_use():
            return _convolve(x, kernel, self.stride, self.padding, groups=channels) + bias
        x = jnp.pad(x, ((0, 0), (self.padding,) * 2, (self.padding,) * 2, (0, 0)))
        if self.side > 3 and self.stride == 1:
            return cpu.wide_depthwise(x, kernel) + bias
        return cpu.depthwise(x, kernel, self.stride) + bias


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
        # If the convolution pads by itself, its kernel's gradient is many times as slow on a CPU.
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        y = _convolve(x, phases.reshape(2, 2, channels, -1), padding=0).reshape(batch, height + 1, width + 1, 2, 2, -1)
        return y.swapaxes(2, 3).reshape(batch, 2 * height + 2, 2 * width + 2, -1)[:, 1:-1, 1:-1]


def _convolve(x: Features, kernel: Kernel, stride: int = 1, padding: int = 1, groups: int = 1) -> Features:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), [(padding, padding)] * 2, dimension_numbers=layout, feature_group_count=groups
    )
