"""DLLF: deep learning for light field saliency detection (Wang, Piao, Li, Zhang and Lu, ICCV 2019).

One stream sees the all-focus image, and another each slice of the focal stack. With fᵢ the features of slice i and
h the memory of a ConvLSTM, each step computes

    a = softmax(conv(mean(conv([f₁, …, f_N]) + conv(h))))
    h ← ConvLSTM(Σ aᵢ·fᵢ, h)

Each stream then predicts the salient object, and the two predictions are added.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import Field, PositiveInt

from jaxhaze.arrays import Counts, Features, Images, Maps, Stacks
from jaxhaze.media.pixels import to_unit
from jaxhaze.models.backbones.vgg import Vgg
from jaxhaze.models.convolution import Conv
from jaxhaze.models.layers import ConvLSTM, Memory, global_mean, imagenet_normalise, rms_norm, scan
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.models.network import Network
from jaxhaze.resample import enlarge, shrink

SliceFeatures = Float[Array, "batch slices _ _ _"]
Present = Bool[Array, "batch slices"]

# How much surer its mask must be for a stack to be read backward.
_MARGIN = 0.02


class Salient(NamedTuple):
    """The log odds that each pixel is salient: merged, and from each stream. A missing stream gives None."""

    logits: Maps
    all_focus: Maps
    focal: Maps | None
    #: The weight of each of the model's slices at each step.
    attention: Float[Array, "batch steps slices"] | None

    @property
    def mask(self) -> Maps:
        return nn.sigmoid(self.logits)

    @property
    def confidence(self) -> Float[Array, " batch"]:
        """The mean probability within each mask."""
        return jnp.square(self.mask).mean((1, 2, 3)) / (self.mask.mean((1, 2, 3)) + 1e-3)


jax.export.register_namedtuple_serialization(Salient, serialized_name="jaxhaze.Salient")


class Streams(NamedTuple):
    """The features that each stream predicts from, and the attention that went into the focal stream's."""

    all_focus: Features
    focal: Features | None = None
    attention: Float[Array, "batch steps slices"] | None = None


class TwoStreams(Network):
    """What DLLF does with its two streams' features, whichever networks make them."""

    task: ClassVar[str] = "saliency"
    inputs: ClassVar[tuple[str, ...]] = ("image", "stack", "count")

    size: Annotated[int, Field(ge=32, multiple_of=32)] = 256
    #: Longer stacks are sampled evenly.
    slices: PositiveInt = 12
    width: PositiveInt = 64
    steps: PositiveInt = 4
    fusion: Literal["recurrent", "attention", "late", "all_focus"] = "recurrent"
    #: "linear" is the paper's. "product" scores each slice by its match with the guide, whatever its place.
    scoring: Literal["linear", "product"] = "linear"
    #: Whether the stack is also read backward, because a camera may sweep its focus either way.
    either_order: bool = False

    def streams(self, image: Images, stack: Stacks, present: Present, mode: Mode) -> Streams:
        raise NotImplementedError

    @nn.nowrap
    def blank_inputs(self, side: int = 32) -> tuple[Array, ...]:
        return jnp.zeros((1, side, side, 3)), jnp.zeros((1, self.slices, side, side, 3)), jnp.ones(1, jnp.int32)

    @nn.nowrap
    def for_training(self) -> Self:
        return self.clone(either_order=False)

    @nn.compact
    def __call__(self, image: Images, stack: Stacks, count: Counts, mode: Mode = INFERENCE) -> Salient:
        """Only the first `count` slices of each stack matter. The rest are padding, and may hold anything."""
        square = (self.size, self.size)
        stack, present = fitted(stack, count, self.slices)
        stack = split_slices(shrink(merge_slices(to_unit(stack)), square), self.slices)
        find = self._find_in_either_order if self.either_order else self._find
        *maps, attention = find(shrink(image, square), stack, present, mode)
        logits, all_focus, focal = jax.tree.map(lambda x: enlarge(x, image), maps)
        return Salient(logits, all_focus, focal, attention)

    def _find_in_either_order(self, small: Images, stack: Stacks, present: Present, mode: Mode) -> Salient:
        """Read the wrong way round, a stack contradicts its image, and the mask comes out unsure."""
        places = jnp.arange(self.slices)
        # A product, so that the padding stays last.
        reversal = (places[None, :, None] + places[None, None] + 1 == present.sum(1)[:, None, None]).astype(stack.dtype)
        backward = (reversal @ stack.reshape(*stack.shape[:2], -1)).reshape(stack.shape)
        # The image is not mapped, so its stream runs once.
        find = nn.vmap(TwoStreams._find, {True: None}, {True: False}, in_axes=(None, 0, None, None))
        both = find(self, small, jnp.stack([stack, backward]), present, mode)
        given, turned = jax.tree.map(lambda x: x[0], both), jax.tree.map(lambda x: x[1], both)
        if turned.attention is not None:
            turned = turned._replace(attention=turned.attention @ reversal)
        surer = turned.confidence > given.confidence + _MARGIN
        return jax.tree.map(lambda a, b: jnp.where(surer.reshape(-1, *[1] * (a.ndim - 1)), a, b), turned, given)

    def _find(self, small: Images, stack: Stacks, present: Present, mode: Mode) -> Salient:
        streams = self.streams(small.astype(mode.dtype), stack.astype(mode.dtype), present, mode)

        def head(features: Features, name: str) -> Maps:
            classes = Conv(2, name=name)(features).astype(jnp.float32)
            return enlarge(classes[..., 1:] - classes[..., :1], small)

        all_focus = head(streams.all_focus, "head")
        if streams.focal is None:
            return Salient(all_focus, all_focus, None, None)
        focal = head(streams.focal, "focal_head")
        return Salient(all_focus + focal, all_focus, focal, streams.attention)

    def _fuse(self, sliced: SliceFeatures, present: Present, mode: Mode) -> tuple[Features, Array | None]:
        if self.fusion == "late":
            return slice_mean(sliced, present), None
        sliced = _masked(sliced, present)
        # This does not change from step to step, so it is convolved once.
        every = as_channels(sliced) if self.scoring == "linear" else slice_mean(sliced, present)
        joined = Conv(self.width, name="joined")(every)
        if self.fusion == "attention":
            fused, weights = Attention(self.scoring, name="attention")(joined, sliced, present)
            return fused, weights[:, None]
        memory, step = Memory.empty(joined, self.width), Step(self.scoring, name="loop")
        memory, weights = scan(step, self.steps, memory, (joined, sliced, present), mode.remat)
        return memory.hidden, weights.swapaxes(0, 1)


class Dllf(TwoStreams):
    """The paper's model, on two VGGs. "early" and "layerwise" feed the stack into the all-focus stream."""

    fusion: Literal["recurrent", "attention", "late", "all_focus", "early", "layerwise"] = "recurrent"  # type: ignore[assignment]
    #: The convolutions in each block, and the first block's width. (2, 2, 3, 3, 3) is VGG-16.
    layers: tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt, PositiveInt] = (2, 2, 4, 4, 4)
    vgg_width: PositiveInt = 64

    def streams(self, image: Images, stack: Stacks, present: Present, mode: Mode) -> Streams:
        blocks = tuple((self.vgg_width * min(2**i, 8),) * count for i, count in enumerate(self.layers))
        ends = tuple(f"relu{block}_{count}" for block, count in enumerate(self.layers, 1))
        additions, sliced = {}, None
        if self.fusion == "early":
            # With the image's own first convolution, this is one convolution of all the inputs joined.
            joined = as_channels(_masked(split_slices(imagenet_normalise(merge_slices(stack)), self.slices), present))
            additions = {"conv1_1": Conv(self.vgg_width, use_bias=False, name="early")(joined)}
        elif self.fusion != "all_focus":
            levels = Vgg(blocks, ends, name="focal_encoder")(merge_slices(stack))
            if self.fusion == "layerwise":
                additions = {
                    end: slice_mean(split_slices(x, self.slices), present) for end, x in zip(ends, levels, strict=True)
                }
            else:
                sliced = split_slices(Merge(self.width, name="focal_merge")(levels[2:]), self.slices)
        whole = Merge(self.width, name="merge")(Vgg(blocks, ends, name="encoder")(image, additions)[2:])
        return Streams(whole) if sliced is None else Streams(whole, *self._fuse(sliced, present, mode))


class Merge(nn.Module):
    """Sums the levels at the size of the first."""

    width: int

    @nn.compact
    def __call__(self, levels: Sequence[Features]) -> Features:
        # VGG's features are far from unit size, so small kernels keep the gates out of saturation.
        small = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
        parts = [Conv(self.width, 1, kernel_init=small, name=f"level{i}")(x) for i, x in enumerate(levels, 3)]
        return sum((enlarge(x, parts[0]).astype(x.dtype) for x in parts[1:]), parts[0])


class Step(nn.Module):
    """Attention over the slices, guided by the memory, and then the ConvLSTM."""

    scoring: str

    @nn.compact
    def __call__(self, memory: Memory, constants: tuple[Features, SliceFeatures, Present]) -> tuple[Memory, Array]:
        joined, sliced, present = constants
        guide = joined + Conv(joined.shape[-1], name="recall")(memory.hidden)
        fused, weights = Attention(self.scoring, name="attention")(guide, sliced, present)
        return ConvLSTM(name="lstm")(fused, memory), weights


class Attention(nn.Module):
    """Returns the weighted sum of the slices' features, and the weights."""

    scoring: str

    @nn.compact
    def __call__(self, guide: Features, sliced: SliceFeatures, present: Present) -> tuple[Features, Array]:
        if self.scoring == "product":
            scores = jnp.einsum("bhwc,bnhwc->bn", guide, sliced) / (guide.shape[1] * guide.shape[2])
        else:
            # Left to grow, the summary saturates the softmax, which then stays on one slice for every scene.
            summary = rms_norm(global_mean(guide))
            scores = Conv(present.shape[1], 1, kernel_init=nn.initializers.zeros, name="scores")(summary)[:, 0, 0]
        weights = nn.softmax(jnp.where(present, scores.astype(jnp.float32), -1e9))
        return weighted_sum(sliced, weights), weights


def weighted_sum(sliced: SliceFeatures, weights: Float[Array, "batch slices"]) -> Features:
    return jnp.einsum("bn,bnhwc->bhwc", weights.astype(sliced.dtype), sliced)


def slice_mean(sliced: SliceFeatures, present: Present) -> Features:
    return _masked(sliced, present).sum(1) / present.astype(sliced.dtype).sum(1)[:, None, None, None]


def as_channels(sliced: SliceFeatures) -> Features:
    return jnp.moveaxis(sliced, 1, 3).reshape(sliced.shape[0], *sliced.shape[2:4], -1)


def fitted(stack: Stacks, count: Counts, slices: int) -> tuple[Stacks, Present]:
    """Exactly `slices` slices, with black for those that are absent."""
    place, count = jnp.arange(slices)[None], count[:, None]
    present = place < count
    if stack.shape[1] > slices:
        spread = (place * (count - 1) + (slices - 1) // 2) // max(slices - 1, 1)
        stack = stack[jnp.arange(len(stack))[:, None], jnp.where(count > slices, spread, place)]
    stack = jnp.pad(stack, ((0, 0), (0, slices - stack.shape[1]), (0, 0), (0, 0), (0, 0)))
    return _masked(stack, present), present


def _masked(sliced: SliceFeatures, present: Present) -> SliceFeatures:
    return jnp.where(present[:, :, None, None, None], sliced, 0)


def merge_slices(sliced: SliceFeatures) -> Features:
    return sliced.reshape(sliced.shape[0] * sliced.shape[1], *sliced.shape[2:])


def split_slices(features: Features, slices: int) -> SliceFeatures:
    return features.reshape(-1, slices, *features.shape[1:])
