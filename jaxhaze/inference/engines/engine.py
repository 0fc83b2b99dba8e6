"""One picture through a model, a tile at a time."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxhaze import models
from jaxhaze.arrays import Pixels, Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.engines.compiling import compiled, free_bytes
from jaxhaze.inference.engines.progress import counting_tiles
from jaxhaze.inference.engines.small_copy import small_copy
from jaxhaze.inference.engines.tiles import Tile, fixed_tiles, overlapping_cuts
from jaxhaze.inference.engines.traces import cached_trace
from jaxhaze.inference.look import Conversion, Stored
from jaxhaze.models.dehazer import Dehazed, Dehazer
from jaxhaze.models.layers import join
from jaxhaze.models.mode import Mode
from jaxhaze.resample import Window


class Result(NamedTuple):
    """A dehazed picture, with the haze that was found in it.

    Attributes:
        image: It has the shape and type of the input.
        transmission: A map in [0, 1] of the picture's size, or None if the model estimates none.
        light: The atmospheric light's mean over the picture, as RGB, or None likewise.
    """

    image: np.ndarray
    transmission: Float[np.ndarray, "height width"] | None = None
    light: Float[np.ndarray, "3"] | None = None


class Engine:
    #: The longest side of a tile, for models that convolve at full size.
    longest = 512
    #: For the others: small enough to stay in cache, and a close fit for HD and 4K frames.
    fixed_tile = (360, 640)

    def __init__(self, module: Dehazer, variables: Tree) -> None:
        self.module, self.variables = module, variables
        estimate = functools.partial(module.apply, mode=Mode(every_step=False), method="estimate")
        # Only such a model has one small copy for pictures of every size, and so one trace.
        self._estimate = compiled(cached_trace(estimate, module) if module.halo == 0 else estimate)
        self._restore_tile = compiled(self._restored, static_argnames=("with_haze", "step"))
        self._estimate_steps = compiled(functools.partial(module.apply, method="estimate"))
        self._steps_tile = compiled(self._steps)
        # Handing over weights that it does not use would add a third to a guided model's time.
        self._weightless = not module.restore_has_weights and models.is_built_in(module)

    def small_copy(self, pixels: Pixels) -> Float[np.ndarray, "1 _ _ 3"]:
        return small_copy(pixels, self.module.working_shape(*pixels.shape[:2]))[None]

    @functools.cached_property
    def outline(self) -> Dehazed:
        """The shapes of the module's result, found without computing it."""
        return jax.eval_shape(self.module.apply, self.variables, *self.module.blank_inputs())

    def estimate(self, small: Float[np.ndarray, "1 _ _ 3"], every_step: bool = False) -> Tree:
        estimator = self._estimate_steps if every_step else self._estimate
        estimate = estimator(self.variables, small)
        check_finite(estimate)
        return estimate

    def restore(self, pixels: Pixels, estimate: Tree, conversion: Conversion, with_haze: bool = False) -> Result:
        return self._restore(pixels, estimate, conversion, with_haze, step=None)

    def steps(self, pixels: Pixels, estimate: Tree, conversion: Conversion) -> Iterator[Result]:
        """Yields what `restore` would give after each step, one at a time. The estimate must have every step."""
        for step in range(len(self.outline.history) - 1):
            yield self._restore(pixels, estimate, conversion, with_haze=True, step=step)
        yield self.restore(pixels, estimate, conversion, with_haze=True)

    def _restore(
        self, pixels: Pixels, estimate: Tree, conversion: Conversion, with_haze: bool, step: int | None
    ) -> Result:
        image, variables = np.empty(pixels.shape, pixels.dtype), {} if self._weightless else self.variables
        transmission, light = np.empty((*pixels.shape[:2], int(with_haze)), np.float32), np.zeros(3)
        tiles = list(self._tiles(*pixels.shape[:2]))
        started = (
            self._restore_tile(variables, tile.take(pixels), estimate, tile.window, conversion, with_haze, step)
            for tile in tiles
        )
        with counting_tiles(len(tiles)) as advance:
            for tile, (restored, haze, total) in zip(tiles, one_ahead(started), strict=True):
                check_finite(total)
                tile.put(restored, image)
                if haze:
                    tile.put(haze[0], transmission)
                    light += tile.trim(haze[1]).sum((0, 1), dtype=np.float64) / transmission.size
                advance()
        return Result(image, transmission[..., 0], light.astype(np.float32)) if haze else Result(image)

    def history(self, pixels: Pixels) -> list[Result]:
        """Every step's result in floats, the first estimates first."""
        height, width = pixels.shape[:2]
        estimate, canvases = self._estimate_steps(self.variables, self.small_copy(pixels)), list[Pixels]()
        tiles = list(self._tiles(height, width))
        if self.module.stepwise or self.module.halo is None:
            (tile,) = tiles = list(fixed_tiles(height, width, (height, width)))
            needed = self._steps_tile.bytes_needed(self.variables, tile.take(pixels), estimate, tile.window)
            require_memory(needed, free_bytes(), pixels.shape)
        for tile in tiles:
            steps = self._steps_tile(self.variables, tile.take(pixels), estimate, tile.window)
            canvases = canvases or [np.empty((height, width, x.shape[-1]), np.float32) for x in steps]
            for step, canvas in zip(steps, canvases, strict=True):
                tile.put(step, canvas)
        return [
            Result(x[..., :3], x[..., 3], x[..., 4:].mean((0, 1))) if x.shape[2] > 3 else Result(x) for x in canvases
        ]

    def _steps(self, variables: Tree, tile: Stored, estimate: Tree, window: Window | None) -> list[Array]:
        result: Any = self.module.apply(variables, Conversion().to_rgb(tile), estimate, window, method="restore")
        return [join(step.image, *_haze_of(step)) for step in result.history]

    def _tiles(self, height: int, width: int) -> Iterable[Tile]:
        halo, alignment = self.module.halo, self.module.alignment
        if not halo:
            return fixed_tiles(height, width, self.fixed_tile)
        longest = self.longest if self.longest > 2 * halo + alignment else 4 * max(halo, alignment)
        rows, columns = (overlapping_cuts(side, longest, halo, alignment) for side in (height, width))
        return [Tile(row, column) for row in rows for column in columns]

    def _restored(
        self,
        variables: Tree,
        tile: Stored,
        estimate: Tree,
        window: Window,
        conversion: Conversion,
        with_haze: bool,
        step: int | None,
    ) -> tuple[Array, tuple[Array, ...], Array | None]:
        """The stored pixels, the haze, and a sum that shows any NaN, which storing would turn to black."""
        result: Any = self.module.apply(variables, conversion.to_rgb(tile), estimate, window, method="restore")
        if step is not None:
            result = result.steps[step]
        haze = _haze_of(result) if with_haze else ()
        # Without weights, a finite estimate gives a finite picture.
        return conversion.to_stored(result.image, tile), haze, None if self._weightless else result.image.sum()


class WholeEngine(Engine):
    """The picture as one tile, if there is memory for that."""

    def __init__(self, module: Dehazer, variables: Tree) -> None:
        super().__init__(module, variables)
        self._fitting: set[tuple[int, ...]] = set()

    def _restore(
        self, pixels: Pixels, estimate: Tree, conversion: Conversion, with_haze: bool, step: int | None
    ) -> Result:
        if pixels.shape not in self._fitting:
            (tile,), like = self._tiles(*pixels.shape[:2]), jax.ShapeDtypeStruct((1, *pixels.shape), pixels.dtype)
            needed = self._restore_tile.bytes_needed(
                self.variables, like, estimate, tile.window, conversion, with_haze, step
            )
            require_memory(needed, free_bytes(), pixels.shape)
            self._fitting.add(pixels.shape)
        return super()._restore(pixels, estimate, conversion, with_haze, step)

    def _tiles(self, height: int, width: int) -> Iterable[Tile]:
        return fixed_tiles(height, width, (height, width))


def _haze_of(result: Dehazed) -> tuple[Array, ...]:
    """A map of the transmission and one of the light, or nothing."""
    if result.transmission is None or result.light is None:
        return ()
    return result.transmission.mean(-1, keepdims=True).clip(0, 1), jnp.broadcast_to(result.light, result.image.shape)


def require_memory(needed: int, free: int, shape: tuple[int, ...]) -> None:
    # The libraries behind XLA take some memory that it does not count.
    if needed > (spare := 0.8 * free):
        raise JaxhazeError(
            f"this model runs on the whole picture, which at {shape[1]}×{shape[0]} needs {needed / 2**30:.1f} GiB; "
            f"{spare / 2**30:.1f} GiB can be spared, so shrink the picture or use a larger machine"
        )


def check_finite(results: Tree) -> None:
    if not all(np.isfinite(x).all() for x in jax.tree.leaves(results)):
        raise JaxhazeError("the model gave NaN or infinite values, so its weights are unusable")


def one_ahead(items: Iterator[Tree]) -> Iterator[Tree]:
    """Makes each item before the one before it is used, so that work which it starts goes on in the meantime."""
    return (item for item, _ in itertools.pairwise(itertools.chain(items, [None])))
