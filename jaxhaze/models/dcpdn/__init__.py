"""The generator of DCPDN, the densely connected pyramid dehazing network (Zhang and Patel, CVPR 2018).

One network estimates the transmission t and another the light A. J = (I − A) / t + A is then refined by a third.
"""

import math
from typing import Annotated, ClassVar, Literal

import flax.linen as nn
import jax.numpy as jnp
from pydantic import Field, NonNegativeFloat, PositiveInt

from jaxhaze import physics
from jaxhaze.arrays import Features, Images
from jaxhaze.models.backbones.dense_pyramid import STRIDE, DensePyramid, PyramidHead
from jaxhaze.models.convolution import GAN_INIT, Conv
from jaxhaze.models.dcpdn.light import LightUNet
from jaxhaze.models.dehazer import Dehazed, Dehazer, Estimate
from jaxhaze.models.layers import imagenet_normalise, join, leaky_relu, pad_to_multiple
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.models.normalisation import Norm
from jaxhaze.resample import Window, enlarge, shrink


class Dcpdn(Dehazer):
    """The paper's model. Its parts are `transmission`, `light` and `refinement`."""

    # A pooled cell, one pixel of the last convolution, and the cell's own margin, in whole cells.
    halo: ClassVar[int | None] = 2 * STRIDE
    alignment: ClassVar[int] = STRIDE
    draws_for_all_devices: ClassVar[bool] = True

    #: The authors train and test one image at a time, so each is normalised by its own statistics.
    #: "batch" is ordinary batch normalisation, with stored statistics at inference.
    statistics: Literal["image", "batch"] = "image"
    #: The floor under the divisor. The authors have none.
    min_transmission: NonNegativeFloat = 0.05
    #: The transmission of a larger photo is estimated on a copy with this many pixels.
    max_pixels: PositiveInt = 2**21
    #: If set, the transmission is instead always estimated on a square copy with this side.
    size: PositiveInt | None = None
    #: Whether the transmission network's input is normalised as ImageNet's was, and as IPUDN's is.
    normalise_input: bool = False
    #: The side of the copy that the light network is given.
    light_size: Annotated[int, Field(gt=0, multiple_of=256)] = 512
    #: False leaves the multi-level pooling out of the transmission network, as in the paper's ablation.
    pyramid_pooling: bool = True

    dense_layers: tuple[PositiveInt, PositiveInt, PositiveInt] = (6, 12, 24)
    growth: Annotated[int, Field(ge=2)] = 32
    light_width: PositiveInt = 8

    def setup(self) -> None:
        self.transmission = DensePyramid(3, self.dense_layers, self.growth, GAN_INIT, self.pyramid_pooling)
        self.light = LightUNet(self.light_width)
        self.refinement = Refinement()

    @nn.nowrap
    def working_shape(self, height: int, width: int) -> tuple[int, int]:
        if self.size:
            return self.size, self.size
        scale = min(1, math.sqrt(self.max_pixels / (height * width)))
        return math.ceil(height * scale), math.ceil(width * scale)

    def estimate(self, small: Images, mode: Mode = INFERENCE) -> Estimate:
        def norm(part: str) -> Norm:
            return Norm("image", mode.axis) if self.statistics == "image" else Norm.of(part, mode)

        x = imagenet_normalise(small) if self.normalise_input else small
        transmission = jnp.tanh(self.transmission(x.astype(mode.dtype), norm("transmission")))
        square = shrink(small, (self.light_size, self.light_size)).astype(mode.dtype)
        return Estimate(transmission, self.light(square, norm("light"), dropout="light" in mode.training))

    def restore(
        self, hazy: Images, estimate: Estimate, window: Window | None = None, mode: Mode = INFERENCE
    ) -> Dehazed:
        transmission = enlarge(estimate.transmission, hazy, window)
        divisor = jnp.maximum(jnp.abs(transmission) + 1e-10, self.min_transmission)
        coarse = Dehazed(physics.remove_haze(hazy, divisor, estimate.light), transmission, estimate.light)
        refined = self.refinement(join(coarse.image, hazy).astype(mode.dtype))
        return Dehazed.after([coarse, coarse._replace(image=refined)])


class Refinement(nn.Module):
    @nn.compact
    def __call__(self, pair: Features) -> Images:
        x = pad_to_multiple(pair, STRIDE)
        for layer in (1, 2):
            x = leaky_relu(Conv(20, kernel_init=GAN_INIT, name=f"conv{layer}")(x))
        x = PyramidHead(3, GAN_INIT, name="head")(x)
        return jnp.tanh(x[:, : pair.shape[1], : pair.shape[2]].astype(jnp.float32))
