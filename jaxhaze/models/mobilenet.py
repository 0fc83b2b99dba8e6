"""MobileNetV2 (Sandler et al., 2018) with its normalisation folded in: the frozen encoder of the lite models."""

import itertools

import flax.linen as nn
import jax.numpy as jnp
from jax import lax

from jaxhaze.arrays import Features, Images
from jaxhaze.models.convolution import Conv
from jaxhaze.models.layers import imagenet_normalised

#: About the standard deviation of the pretrained features.
FEATURE_SIZE = 7.0

# The width, number of blocks and first stride of each stage, grouped by the level that they end.
_LEVELS = (
    ((16, 1, 1), (24, 2, 2)),
    ((32, 3, 2),),
    ((64, 4, 2), (96, 3, 1)),
    ((160, 3, 2), (320, 1, 1)),
)


class MobileNet(nn.Module):
    """Returns the first `levels` of the features at 1/4, 1/8, 1/16 and 1/32 of the size."""

    levels: int = len(_LEVELS)

    @nn.compact
    def __call__(self, images: Images) -> list[Features]:
        x = nn.relu6(Conv(32, stride=2, name="stem")(imagenet_normalised(images)))
        features, stage = [], itertools.count()
        for stages in _LEVELS[: self.levels]:
            for (width, blocks, stride), number in zip(stages, stage, strict=False):
                for block in range(blocks):
                    x = Bottleneck(width, 1 if block else stride, number > 0, name=f"block{number}_{block}")(x)
            features.append(x)
        return features


class Bottleneck(nn.Module):
    width: int
    stride: int
    expands: bool

    @nn.compact
    def __call__(self, x: Features) -> Features:
        y = nn.relu6(Conv(6 * x.shape[-1], 1, name="expand")(x)) if self.expands else x
        y = Conv(self.width, 1, name="project")(nn.relu6(Depthwise(self.stride, name="depthwise")(y)))
        return x + y if x.shape == y.shape else y


class Depthwise(nn.Module):
    """A 3×3 convolution of each channel, as nine shifted products: XLA's own is slow on CPU."""

    stride: int

    @nn.compact
    def __call__(self, x: Features) -> Features:
        batch, height, width, channels = x.shape
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (3, 3, 1, channels)).astype(x.dtype)
        y = self.param("bias", nn.initializers.zeros, (channels,)).astype(x.dtype)[None, None, None]
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        for i, j in itertools.product(range(3), repeat=2):
            tap = lax.slice(x, (0, i, j, 0), (batch, i + height, j + width, channels), (1, self.stride, self.stride, 1))
            y += tap * kernel[i, j][None, None]
        return y
