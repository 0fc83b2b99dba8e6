"""One picture through a model, a tile at a time."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxhaze.arrays import Pixels, Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.compiling import compiled
from jaxhaze.inference.look import Conversion, Stored
from jaxhaze.inference.small_copy import small_copy
from jaxhaze.inference.tiles import Tile, fixed_tiles, overlapping_cuts
from jaxhaze.inference.traces import remembered
from jaxhaze.models.dehazer import Dehazer
from jaxhaze.models.guided import GuidedDehazer
from jaxhaze.models.mode import Mode
from jaxhaze.resample import Window

# Small enough to stay in cache, and a close fit for HD and 4K frames.
_FIXED_TILE = (360, 640)


class Result(NamedTuple):
    """A dehazed picture, with the haze that was found in it."""

    image: np.ndarray
    #: These two only when asked for. The light is its mean over the picture.
    transmission: Float[np.ndarray, "height width"] | None = None
    light: Float[np.ndarray, "3"] | None = None


class Engine:
    #: The longest side of a tile, for models that convolve at full size.
    longest = 512

    def __init__(self, module: Dehazer, variables: Tree) -> None:
        self.module, self.variables = module, variables
        estimate = functools.partial(module.apply, mode=Mode(every_step=False), method="estimate")
        self._estimate = compiled(remembered(estimate, module) if isinstance(module, GuidedDehazer) else estimate)
        self._restore_tile = compiled(self._restored, static_argnames="with_haze")

    def small_copy(self, pixels: Pixels) -> Float[np.ndarray, "1 _ _ 3"]:
        return small_copy(pixels, self.module.working_shape(*pixels.shape[:2]))[None]

    def estimate(self, small: Float[np.ndarray, "1 _ _ 3"]) -> Tree:
        estimate = self._estimate(self.variables, small)
        check_finite(estimate)
        return estimate

    def restore(self, pixels: Pixels, estimate: Tree, conversion: Conversion, with_haze: bool = False) -> Result:
        image, light = np.empty(pixels.shape, pixels.dtype), np.zeros(3)
        transmission = np.empty((*pixels.shape[:2], int(with_haze)), np.float32)
        # Handing over weights that it does not use would add a third to a guided model's time.
        variables = {} if type(self.module).restore is GuidedDehazer.restore else self.variables
        started = (
            (tile, self._restore_tile(variables, tile.take(pixels), estimate, tile.window, conversion, with_haze))
            for tile in self._tiles(*pixels.shape[:2])
        )
        for tile, (restored, haze, total) in _one_ahead(started):
            check_finite(total)
            tile.put(restored, image)
            if with_haze:
                tile.put(haze[0], transmission)
                light += tile.trim(haze[1]).sum((0, 1), dtype=np.float64) / transmission.size
        return Result(image, transmission[..., 0], light.astype(np.float32)) if with_haze else Result(image)

    def _tiles(self, height: int, width: int) -> Iterable[Tile]:
        if not self.module.halo:
            return fixed_tiles(height, width, _FIXED_TILE)
        cuts = functools.partial(
            overlapping_cuts, longest=self.longest, halo=self.module.halo, alignment=self.module.alignment
        )
        return [Tile(rows, columns) for rows in cuts(height) for columns in cuts(width)]

    def _restored(
        self, variables: Tree, tile: Stored, estimate: Tree, window: Window, conversion: Conversion, with_haze: bool
    ) -> tuple[Array, tuple[Array, Array] | None, Array | None]:
        """The stored pixels, the haze, and a sum that shows any NaN, which storing would turn to black."""
        result = self.module.bind(variables).restore(conversion.to_rgb(tile), estimate, window)
        transmission = result.transmission.mean(-1, keepdims=True).clip(0, 1)
        haze = transmission, jnp.broadcast_to(result.light, result.image.shape)
        # Without weights, a finite estimate gives a finite picture.
        total = result.image.sum() if variables else None
        return conversion.to_stored(result.image, tile), haze if with_haze else None, total


def check_finite(results: Tree) -> None:
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(results)):
        raise JaxhazeError("the model gave NaN or infinite values, so its weights are unusable")


def _one_ahead(items: Iterator[Tree]) -> Iterator[Tree]:
    """Makes each item before the one before it is used, so that the device computes while the host copies."""
    return (item for item, _ in itertools.pairwise(itertools.chain(items, [None])))
