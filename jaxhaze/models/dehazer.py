"""What every dehazing model has in common."""

from typing import ClassVar, NamedTuple, Self

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxhaze.arrays import Images, Tree
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.resample import Window, shrink


class Dehazed(NamedTuple):
    """A model's result, not clipped. `steps` runs from the first estimates to the last update."""

    image: Images
    transmission: Float[Array, "batch height width #3"]
    light: Float[Array, "batch #height #width 3"]
    steps: tuple["Dehazed", ...] = ()

    @classmethod
    def after(cls, steps: list["Dehazed"]) -> "Dehazed":
        return steps[-1]._replace(steps=tuple(steps))


class Dehazer(nn.Module):
    """A model in two halves, so that a photo of any size fits in memory.

    `estimate` sees the whole picture, as a small copy. `restore` works at full size, on any tile.
    """

    #: The entries of a batch that the model is called with.
    inputs: ClassVar[tuple[str, ...]] = ("hazy",)
    #: How far `restore` looks beyond a pixel, and what a tile's position must be a multiple of.
    halo: ClassVar[int] = 0
    alignment: ClassVar[int] = 1

    def __call__(self, hazy: Images, mode: Mode = INFERENCE) -> Dehazed:
        small = shrink(hazy, self.working_shape(*hazy.shape[1:3]))
        return self.restore(hazy, self.estimate(small, mode), mode=mode)

    @nn.nowrap
    def for_training(self) -> Self:
        """The module to take gradients through, with the same variables."""
        return self

    @nn.nowrap
    def blank_inputs(self) -> tuple[Array, ...]:
        """Enough to make the variables with."""
        return (jnp.zeros((1, 64, 64, 3)),)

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
