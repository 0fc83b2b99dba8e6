"""What every dehazing model has in common."""

from typing import Any, ClassVar, NamedTuple

import flax.linen as nn

from jaxhaze.arrays import Colours, Features, Images, Tree
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.models.network import Network
from jaxhaze.resample import Window, shrink


class Dehazed(NamedTuple):
    """A model's result, not clipped.

    Attributes:
        image: The clear picture J, batch × height × width × 3.
        transmission: t, with one or three channels, or None if the model estimates none.
        light: The atmospheric light A, as one colour (batch × 1 × 1 × 3) or a map, or None.
        steps: The same for each step of an iterative model, from the first estimates to the last update.
    """

    image: Images
    transmission: Any = None
    light: Any = None
    steps: tuple["Dehazed", ...] = ()

    @classmethod
    def after(cls, steps: list["Dehazed"]) -> "Dehazed":
        return steps[-1]._replace(steps=tuple(steps))

    @property
    def history(self) -> tuple["Dehazed", ...]:
        """`steps`, or the result alone if the model takes none."""
        return self.steps or (self,)


class Estimate(NamedTuple):
    """The transmission, as a map of the whole picture at any resolution, and one atmospheric light."""

    transmission: Features
    light: Colours


class Dehazer(Network):
    """The base for a model in two halves, which lets a photo of any size fit in memory and a video be smoothed.

    `estimate` sees the whole picture, as a small copy. `restore` works at full size.

    Attributes:
        halo: Declares that `restore` looks no further than this beyond a pixel, so that it may run on tiles.
            None runs it on the whole picture.
        alignment: What a tile's position must be a multiple of.
    """

    halo: ClassVar[int | None] = None
    alignment: ClassVar[int] = 1
    #: Declares that all tiles must take each turn of a loop together. See `StepwiseEngine`.
    stepwise: ClassVar[bool] = False
    #: False spares handing the variables to every tile.
    restore_has_weights: ClassVar[bool] = True

    def __call__(self, hazy: Images, mode: Mode = INFERENCE) -> Dehazed:
        small = shrink(hazy, self.working_shape(*hazy.shape[1:3]))
        return self.restore(hazy, self.estimate(small, mode), mode=mode)

    @nn.nowrap
    def working_shape(self, height: int, width: int) -> tuple[int, int]:
        """The size of the copy that `estimate` is given."""
        raise NotImplementedError

    def estimate(self, small: Images, mode: Mode = INFERENCE) -> Tree:
        """Maps that cover the whole picture at any resolution, and 1×1 maps for what is global."""
        raise NotImplementedError

    def restore(self, hazy: Images, estimate: Tree, window: Window | None = None, mode: Mode = INFERENCE) -> Dehazed:
        """Removes the haze from whole images, or from the tiles at `window`."""
        raise NotImplementedError
