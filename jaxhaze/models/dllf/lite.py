"""DLLF at a size that two cores can train.

The all-focus stream is a frozen MobileNet with a small decoder. The focal stream runs no backbone on each slice: it
sees where that slice is sharper than the others, beside the decoder's features. A small U-Net can follow its fusion.
"""

from typing import Annotated

import flax.linen as nn
import jax.numpy as jnp
from pydantic import Field, PositiveInt

from jaxhaze.arrays import Features, Images, Stacks
from jaxhaze.models.backbones.mobilenet import FEATURE_SIZE, MobileNet
from jaxhaze.models.convolution import Conv
from jaxhaze.models.dllf import (
    Present,
    SliceFeatures,
    Streams,
    TwoStreams,
    merge_slices,
    slice_mean,
    split_slices,
    weighted_sum,
)
from jaxhaze.models.dllf.cues import focus_cues
from jaxhaze.models.layers import Residual, average_pool, global_mean, join, space_to_depth
from jaxhaze.models.mode import Mode
from jaxhaze.resample import enlarge

#: At 1/4, 1/8, 1/16 and 1/32 of the size.
Widths = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]


class DllfLite(TwoStreams):
    size: Annotated[int, Field(ge=32, multiple_of=32)] = 192
    width: PositiveInt = 16
    steps: PositiveInt = 3
    #: The all-focus decoder's widths.
    widths: Widths = (12, 24, 48, 64)
    #: The focal U-Net's. Without one, that stream has only sharpness for a cue, and predicts straight from its fusion.
    focal_widths: Widths | None = None
    #: The share of the encoder's channels that training drops.
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def streams(self, image: Images, stack: Stacks, present: Present, mode: Mode) -> Streams:
        drop = nn.Dropout(self.dropout, (1, 2), deterministic="decoder" not in mode.training)
        features = [drop(x) / FEATURE_SIZE for x in MobileNet(name="encoder")(image)]
        scene = Decoder(self.widths, name="decoder")(features)
        if self.fusion == "all_focus":
            return Streams(scene[0])
        if not self.focal_widths:
            sliced = Focus(self.width, name="focus")(stack, present, scene[1])
            return Streams(scene[0], *self._fuse(sliced, present, mode))
        cues = focus_cues(stack, present)
        fused, attention = self._fuse(Slices(self.width, name="focus")(cues, scene[1]), present, mode)
        # The fusion works at 1/8 of the size, so outlines come from the cues themselves, weighed as it weighed them.
        outlines = slice_mean(cues, present) if attention is None else weighted_sum(cues, attention[:, -1])
        focal = FocalUNet(self.focal_widths, name="focal_decoder")(outlines, fused, scene)
        return Streams(scene[0], focal, attention)


class Decoder(nn.Module):
    """Takes and returns levels, the finest first."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, features: list[Features]) -> list[Features]:
        levels: list[Features] = []
        for level, width in reversed(list(enumerate(self.widths))):
            x = Conv(width, 1, name=f"side{level}")(join(features[level], _position(features[level])))
            if levels:
                x += enlarge(Conv(width, 1, name=f"up{level}")(levels[0]), x).astype(x.dtype)
            x += Conv(width, 1, name=f"context{level}")(global_mean(nn.silu(x)))
            levels.insert(0, Residual(name=f"decode{level}")(x))
        return levels


class Slices(nn.Module):
    """Features for each slice, at the size of `scene`, which is half that of the cues."""

    width: int

    @nn.compact
    def __call__(self, cues: SliceFeatures, scene: Features) -> SliceFeatures:
        x = Conv(self.width, 1, name="cues")(space_to_depth(merge_slices(cues), 2))
        x = split_slices(x, cues.shape[1]) + Conv(self.width, 1, name="scene")(scene)[:, None]
        return split_slices(Conv(self.width, 1, name="mix")(merge_slices(nn.silu(x))), cues.shape[1])


class FocalUNet(nn.Module):
    """Sets each region's focus against the whole scene's, since what is near in one scene is far in another."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, outlines: Features, fused: Features, scene: list[Features]) -> Features:
        x, levels = outlines, []
        for level, width in enumerate(self.widths):
            x = nn.silu(Conv(width, stride=2 if level else 1, name=f"down{level}")(x))
            x = join(x, fused) if level == 1 else x
            x = join(x, scene[level])
            levels.append(x)
        return Decoder(self.widths, name="up")(levels)[0]


class Focus(nn.Module):
    """Features for each slice from its sharpness alone, at the size of `scene`."""

    width: int

    @nn.compact
    def __call__(self, stack: Stacks, present: Present, scene: Features) -> SliceFeatures:
        slices, grey = stack.shape[1], merge_slices(stack[..., :1] + stack[..., 1:2] + stack[..., 2:])
        sharpness = split_slices(_sharpness(grey, stack.shape[2] // scene.shape[1]), slices)
        # Against the other slices, so that it tells of focus and not of texture.
        sharpness -= slice_mean(sharpness, present)[:, None]
        distance = jnp.arange(slices)[None] / jnp.maximum(present.sum(1, keepdims=True) - 1, 1)
        distance = (2 * distance - 1).astype(scene.dtype)[:, :, None, None, None]
        cues = merge_slices(jnp.concatenate([sharpness, sharpness * distance], -1))
        x = (
            split_slices(Conv(self.width, name="cues")(cues), slices)
            + Conv(self.width, 1, name="scene")(scene)[:, None]
        )
        return split_slices(Conv(self.width, 1, name="mix")(merge_slices(nn.silu(x))), slices)


def _sharpness(grey: Features, cell: int) -> Features:
    """The logarithm of the diagonal differences' size in each cell."""
    batch, height, width, _ = grey.shape
    corners = grey.reshape(batch, height // 2, 2, width // 2, 2, 1)
    detail = jnp.abs(corners[:, :, 0, :, 0] - corners[:, :, 1, :, 1])
    detail += jnp.abs(corners[:, :, 0, :, 1] - corners[:, :, 1, :, 0])
    return 2 * jnp.log(average_pool(detail, cell // 2) + 0.02)


def _position(like: Features) -> Features:
    """The distances from the centre, down and across: photographers put their subjects there."""
    axes = (jnp.abs(jnp.linspace(-2, 2, length, dtype=like.dtype)) - 1 for length in like.shape[1:3])
    return jnp.stack(jnp.meshgrid(*axes, indexing="ij"), -1)[None]
