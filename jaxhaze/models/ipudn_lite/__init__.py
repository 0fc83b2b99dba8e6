"""IPUDN's idea at a size that two cores can train.

A U-Net makes first estimates of transmission and light on a grid of 4×4 blocks. A ConvLSTM loop
then looks at the picture that those estimates give, and updates both. Four parts are optional: ImageNet
features and attention for the U-Net, a light that varies over the picture, and a last layer that fits the
transmission to the edges.
"""

from typing import Annotated, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from pydantic import Field, NonNegativeInt, PositiveInt

from jaxhaze import physics
from jaxhaze.arrays import Features, Images, Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.models.backbones.mobilenet import FEATURE_SIZE, MobileNet
from jaxhaze.models.convolution import Conv
from jaxhaze.models.guided import GuidedDehazer, Haze, colour_guided_lines, guided_lines, guides
from jaxhaze.models.ipudn_lite.attention import Transformer
from jaxhaze.models.ipudn_lite.local_light import LocalLight
from jaxhaze.models.layers import (
    ConvLSTM,
    Memory,
    Residual,
    darkest_channel,
    global_mean,
    join,
    repeat_pixels,
    rms_norm,
    scan,
    space_to_depth,
)
from jaxhaze.models.mode import Mode
from jaxhaze.resample import box_mean

BLOCK = 4
_ZEROS = nn.initializers.zeros


class Blocks(NamedTuple):
    """The mean, darkest and brightest value of each colour in each block."""

    mean: Images
    low: Images
    high: Images


class Logits(NamedTuple):
    """The estimates, unbounded. `light` holds RGB, then how much of its colour tints the scene."""

    transmission: Features
    light: Features

    def bounded(self) -> tuple[Features, Features, Features]:
        # Both ranges pass 1 a little, so that no haze and white light are within reach.
        transmission = 0.03 + nn.sigmoid(self.transmission)
        light = 0.02 + nn.sigmoid(self.light[..., :3])
        return transmission, light, nn.sigmoid(self.light[..., 3:] - 2)

    def with_light(self, light: Images) -> "Logits":
        share = jnp.clip(light - 0.02, 0.002, 0.998)
        return self._replace(light=join(jnp.log(share / (1 - share)), self.light[..., 3:]))


class IpudnLite(GuidedDehazer):
    """The default model. Its settings are in the manual's page on models."""

    optional_parts: ClassVar[tuple[str, ...]] = ("encoder", "adapter", "attention", "edges", "local_light")

    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (24, 48, 64, 96)
    loop_width: PositiveInt = 16
    memory_width: PositiveInt = 8
    steps: NonNegativeInt = 3
    lstm: bool = True
    #: Whether the U-Net also sees the features of a MobileNet.
    imagenet: bool = False
    #: The layers of self-attention at the U-Net's last level but one.
    attention_layers: NonNegativeInt = 0
    #: The width of `LocalLight`, or 0 for one light over the whole picture.
    light_width: NonNegativeInt = 0
    #: The width of `Edges`, or 0 for the guided filter alone.
    edge_width: NonNegativeInt = 0
    #: Whether the guided filter follows colour as well as brightness.
    colour_guide: bool = False

    @nn.nowrap
    def updater(self) -> type[nn.Module]:
        """A subclass may give another turn of the loop, with the fields and the call of `Update`."""
        return Update

    @nn.compact
    def estimates(self, small: Images, mode: Mode) -> list[Haze]:
        if self.size % (multiple := BLOCK * 2 ** (len(self.widths) - 1)):
            raise JaxhazeError(f"model.size must be a multiple of {multiple}, not {self.size}")
        grid, training = _summarise(small), bool(mode.training)
        features = _describe(grid).astype(mode.dtype)
        hints = []
        if self.imagenet:
            levels = MobileNet(min(3, len(self.widths)), name="encoder")(small.astype(mode.dtype))
            hints = Adapter(self.widths, name="adapter")(levels)
        attention = Transformer(self.attention_layers, name="attention") if self.attention_layers else None
        first, scene = Estimator(self.widths, self.loop_width, attention, name="estimator")(features, hints)
        context = join(features, scene, *hints[:1])
        if self.light_width:
            local_light = LocalLight(self.light_width, name="local_light")
            first = first.with_light(local_light(first.bounded()[1], grid.high, context))
        history = [first]
        if self.steps:
            update, memory = self.updater()(self.lstm, training, name="loop"), Memory.empty(scene, self.memory_width)
            _, updates = scan(update, self.steps, (first, memory), (grid, scene), mode.remat)
            history += [Logits(*(x[step] for x in updates)) for step in range(self.steps)]
        hazes = [
            _to_haze(grid, logits, self.colour_guide and logits is history[-1], training)
            for logits in (history if mode.every_step else history[-1:])
        ]
        if self.edge_width:
            transmission = _as_given(history[-1], training).bounded()[0]
            hazes[-1] = Edges(self.edge_width, training, name="edges")(hazes[-1], transmission, grid, context)
        return hazes


class Adapter(nn.Module):
    """Turns ImageNet features into additions to the U-Net's levels."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, levels: list[Features]) -> list[Features]:
        hints = []
        for level, (x, width) in enumerate(zip(levels, self.widths, strict=False)):
            x = nn.silu(Conv(2 * width, 1, name=f"mix{level}")(x / FEATURE_SIZE))
            hints.append(Conv(width, 1, kernel_init=_ZEROS, name=f"hint{level}")(x))
        return hints


class Estimator(nn.Module):
    """A U-Net whose every level also sees a summary of the whole picture."""

    widths: tuple[int, ...]
    loop_width: int
    attention: Transformer | None

    @nn.compact
    def __call__(self, x: Features, hints: list[Features]) -> tuple[Logits, Features]:
        skips = []
        for level, width in enumerate(self.widths):
            x = Conv(width, 1, name=f"down{level}")(space_to_depth(x, 2) if level else x)
            x = Residual(name=f"encode{level}")(x + hints[level] if level < len(hints) else x)
            if self.attention and level == max(0, len(self.widths) - 2):
                x = self.attention(x)
            skips.append(x)

        summary = rms_norm(join(*map(global_mean, skips)))
        summary = nn.silu(Conv(2 * self.widths[-1], 1, name="summary0")(summary))
        summary = nn.silu(Conv(self.widths[-1], 1, name="summary1")(summary))

        for level, width in reversed(list(enumerate(self.widths))):
            if level < len(self.widths) - 1:
                x = skips[level] + repeat_pixels(Conv(width, 1, name=f"up{level}")(x), 2)
            x = Residual(name=f"decode{level}")(x + Conv(width, 1, name=f"context{level}")(summary))

        transmission = Conv(1, 1, kernel_init=_ZEROS, name="transmission")(x)
        light = Conv(4, 1, kernel_init=_ZEROS, name="light")(summary)
        logits = Logits(transmission.astype(jnp.float32) + 0.5, light.astype(jnp.float32) + 1)
        return logits, jnp.tanh(Conv(self.loop_width, 1, name="scene")(x))


class Update(nn.Module):
    """One turn of the loop: look at the current result, remember, and correct both estimates."""

    lstm: bool
    training: bool

    @nn.compact
    def __call__(
        self, carry: tuple[Logits, Memory], constants: tuple[Blocks, Features]
    ) -> tuple[tuple[Logits, Memory], Logits]:
        (logits, memory), (grid, scene) = carry, constants
        width = scene.shape[-1]

        transmission, light, _ = _as_given(logits, self.training).bounded()
        mean, low, high = (jnp.clip(physics.remove_haze(x, transmission, light), -0.5, 1.5) for x in grid)
        view = join(mean, low, high, darkest_channel(low), transmission, light)
        view = join(4 * view - 2, jnp.tanh(8 * darkest_channel(low))).astype(scene.dtype)
        x = nn.silu(Conv(width, 1, name="view")(join(view, scene)))

        if self.lstm:
            memory = ConvLSTM(name="lstm")(x, memory)
            x = join(x, memory.hidden)
        pooled = global_mean(nn.silu(Conv(2 * width, 1, name="pool")(x)))
        summary = nn.silu(Conv(4 * width, 1, name="summary")(pooled))
        x = nn.silu(Conv(width, name="refine")(x) + Conv(width, 1, name="context")(summary))

        transmission_step = Conv(1, 1, kernel_init=_ZEROS, name="transmission")(x)
        light_step = Conv(4, 1, kernel_init=_ZEROS, name="light")(summary)
        logits = jax.tree.map(lambda old, step: old + jnp.tanh(step), logits, Logits(transmission_step, light_step))
        return (logits, memory), logits


class Edges(nn.Module):
    """Corrects the guided filter's lines, which spread a depth edge over five blocks and so leave a halo."""

    width: int
    training: bool

    @nn.compact
    def __call__(self, haze: Haze, transmission: Features, grid: Blocks, context: Features) -> Haze:
        centre = join(*guides(grid.mean))
        slope, offset = _as_given((haze.slope, haze.offset), self.training)
        misfit = transmission - ((slope * centre[..., : slope.shape[-1]]).sum(-1, keepdims=True) + offset)
        view = join(4 * transmission - 2, 10 * misfit, jnp.tanh(slope[..., :1])).astype(context.dtype)
        x = Residual(name="mix")(Conv(self.width, 1, name="view")(join(view, context)))
        x = Conv(3, 1, kernel_init=_ZEROS, name="lines")(x).astype(jnp.float32)
        # Clear air is left exactly as it is.
        x *= jnp.clip(3 * (1 - box_mean(transmission, 1)), 0, 1)
        shift, tilt = x[..., :1] / 4, x[..., 1:]
        count = max(haze.slope.shape[-1], tilt.shape[-1])
        slopes = (jnp.pad(x, [(0, 0)] * 3 + [(0, count - x.shape[-1])]) for x in (haze.slope, tilt))
        return haze._replace(
            slope=jnp.add(*slopes), offset=haze.offset + shift - (tilt * centre[..., :2]).sum(-1, keepdims=True)
        )


def _as_given(estimate: Tree, training: bool) -> Tree:
    """In training, an estimate learns from its own errors and not from how it steers later layers."""
    return lax.stop_gradient(estimate) if training else estimate


def _summarise(images: Images) -> Blocks:
    batch, height, width, _ = images.shape
    pixels = images.reshape(batch, height // BLOCK, BLOCK, width // BLOCK, BLOCK, 3)
    return Blocks(pixels.mean((2, 4)), pixels.min((2, 4)), pixels.max((2, 4)))


def _describe(grid: Blocks) -> Features:
    """The cues that haze leaves, each spread over about [−2, 2]."""
    dark, bright = darkest_channel(grid.low), -darkest_channel(-grid.high)
    grey = grid.mean.mean(-1, keepdims=True)
    # Haze multiplies contrast and colour by the transmission, so their logarithms shift with it.
    contrast = jnp.log((grid.high - grid.low).mean(-1, keepdims=True) + 0.004) + 3
    colour = jnp.log(jnp.abs(grid.mean - grey).mean(-1, keepdims=True) + 0.004) + 3.5
    floor, ceiling = grid.low.min((1, 2), keepdims=True), grid.high.max((1, 2), keepdims=True)
    above_floor = jnp.log(darkest_channel(grid.low - floor) + 0.02) + 2
    levels = join(*grid, dark, bright, global_mean(grid.mean), floor, ceiling)
    return join(4 * levels - 2, 10 * (grid.mean - grey), contrast, colour, above_floor, jnp.log(dark + 0.02) + 1.5)


def _to_haze(grid: Blocks, logits: Logits, colour_guide: bool, training: bool) -> Haze:
    transmission, light, cast = logits.bounded()
    # Only haze casts a colour: a clear photo keeps its white balance, whatever that is.
    haziness = jnp.clip(3 * (1 - global_mean(_as_given(transmission, training))), 0, 1)
    colour = global_mean(light)
    gain = jnp.clip(colour.mean(-1, keepdims=True) / colour, 0.5, 2.5) ** (global_mean(cast) * haziness)
    lines = colour_guided_lines if colour_guide else guided_lines
    return Haze(*lines(grid.mean, transmission, radius=1, softness=1e-3), light, gain)
