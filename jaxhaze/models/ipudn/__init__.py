"""IPUDN: the iterative, prior-updated dehazing network (Kar, Dhara, Sen and Biswas, arXiv 2008.01701).

Two networks make first estimates of the transmission T and the atmospheric light A in I = J·T + A·(1 − T). A loop then
dehazes, and updates both estimates from its result. The defaults are those of the authors' code.
"""

from typing import Annotated, Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from pydantic import Field, NonNegativeInt, PositiveInt

from jaxhaze.arrays import Images
from jaxhaze.models import ModelConfig
from jaxhaze.models.backbones.dense_pyramid import DensePyramid
from jaxhaze.models.convolution import UNIFORM_INIT
from jaxhaze.models.dehazer import Dehazed, Dehazer, Estimate
from jaxhaze.models.ipudn.light import SMALLEST_SIDE, LightNetwork
from jaxhaze.models.ipudn.loop import Progress, Turn
from jaxhaze.models.layers import Memory, imagenet_normalise, scan
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.models.normalisation import Norm
from jaxhaze.resample import Window, enlarge, shrink


class Ipudn(Dehazer):
    """The paper's model. Its parts are `transmission`, `light` and `loop`."""

    stepwise: ClassVar[bool] = True

    #: The side of the copy on which T and A are first estimated. None uses the full size.
    size: Annotated[int, Field(ge=SMALLEST_SIDE)] | None = 224
    #: The side of a smaller copy for A alone. None gives it the same copy as T.
    light_size: Annotated[int, Field(ge=SMALLEST_SIDE)] | None = None
    #: Whether T is clipped to [0, 1] once enlarged, as in the authors' test on real photos.
    clip_transmission: bool = False
    #: Another model, to take the place of the residual blocks in the loop.
    network: ModelConfig = None

    # The paper's ablations.
    steps: PositiveInt = 6
    residual_blocks: NonNegativeInt = 6
    lstm: bool = True
    updaters: bool = True
    #: False hides T and A from the loop, which leaves the updaters nothing to do.
    guidance: bool = True
    light_pool: Literal["max", "mean"] = "max"
    light_update: Literal["global", "local"] = "global"
    light_channels: Literal[1, 3] = 3
    #: The updaters' activation. The paper says ReLU.
    activation: Literal["prelu", "relu"] = "prelu"

    # The sizes of the three networks.
    dense_layers: tuple[PositiveInt, PositiveInt, PositiveInt] = (6, 12, 24)
    growth: Annotated[int, Field(ge=2)] = 32
    light_width: Annotated[int, Field(gt=0, multiple_of=4)] = 64
    loop_width: PositiveInt = 32

    def setup(self) -> None:
        self.transmission = DensePyramid(1, self.dense_layers, self.growth, UNIFORM_INIT)
        self.light = LightNetwork(self.light_width, self.light_channels, self.light_pool)

    @property
    def halo(self) -> int | None:  # type: ignore[override]
        return getattr(self.turn(parent=None), "halo", None)

    @nn.nowrap
    def working_shape(self, height: int, width: int) -> tuple[int, int]:
        return self.size or max(height, SMALLEST_SIDE), self.size or max(width, SMALLEST_SIDE)

    def estimate(self, small: Images, mode: Mode = INFERENCE) -> Estimate:
        logits = self.transmission(imagenet_normalise(small).astype(mode.dtype), Norm.of("transmission", mode))
        if self.light_size:
            small = shrink(small, (self.light_size, self.light_size))
        return Estimate(nn.sigmoid(logits), self.light(small.astype(mode.dtype)))

    @nn.compact
    def restore(
        self, hazy: Images, estimate: Estimate, window: Window | None = None, mode: Mode = INFERENCE
    ) -> Dehazed:
        first = self.start(hazy, estimate, window)
        progress = Progress(first, Memory.empty(hazy.astype(mode.dtype), self.loop_width))
        turn = self.turn(name="loop", **({"training": "loop" in mode.training} if self.network else {}))
        _, turns = scan(turn, self.steps, progress, first, mode.remat)
        return Dehazed.after([first, *(jax.tree.map(lambda x, i=i: x[i], turns) for i in range(self.steps))])

    @nn.nowrap
    def start(self, hazy: Images, estimate: Estimate, window: Window | None = None) -> Dehazed:
        """J = I, with the first estimates at full size."""
        light = jnp.broadcast_to(estimate.light, hazy.shape) if self.light_update == "local" else estimate.light
        transmission = enlarge(estimate.transmission, hazy, window, cubic=True)
        return Dehazed(hazy, transmission.clip(0, 1) if self.clip_transmission else transmission, light)

    @nn.nowrap
    def turn(self, kind: Any = Turn, **module: Any) -> Turn:
        """The module whose parameters are stored under "loop". A subclass may give another `kind`."""
        return kind(
            width=self.loop_width,
            residual_blocks=self.residual_blocks,
            lstm=self.lstm,
            guidance=self.guidance,
            updaters=self.updaters and self.guidance,
            activation=self.activation,
            light_channels=self.light_channels,
            local_light=self.light_update == "local",
            network=self.network,
            **module,
        )
