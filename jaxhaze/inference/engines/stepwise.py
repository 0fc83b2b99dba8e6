"""IPUDN on a photo of any size.

Each turn of its loop changes the light by a mean over the whole picture, so no tile can run ahead.
Every tile takes one turn, the mean is taken, and then every tile takes the next.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxhaze.arrays import Colours, Features, Pixels, Tree
from jaxhaze.inference.engines.compiling import compiled
from jaxhaze.inference.engines.engine import Engine, Result, check_finite, require_memory
from jaxhaze.inference.engines.progress import counting_tiles
from jaxhaze.inference.engines.tiles import Tile
from jaxhaze.inference.look import Conversion, Stored
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.models.ipudn import Estimate, Ipudn
from jaxhaze.models.ipudn.loop import Progress
from jaxhaze.models.layers import Memory
from jaxhaze.resample import Window
from jaxhaze.resources import free_memory


class Canvas(NamedTuple):
    """The loop's state at every pixel. All zeros is its start."""

    #: J − I, T′ − T, and with a local light also A′ − A.
    changes: Pixels
    #: Half precision, because these 64 channels are nearly all of the memory that a photo needs.
    memory: Pixels


class StepwiseEngine(Engine):
    module: Ipudn
    longest = 448

    def __init__(self, module: Any, variables: Tree) -> None:
        super().__init__(module, variables)
        self._turn = module.turn(parent=None)
        self._turn_tile = compiled(self._turned)
        self._finish_tile = compiled(self._finished)

    def restore(self, pixels: Pixels, estimate: Tree, conversion: Conversion, with_haze: bool = False) -> Result:
        *_, (canvas, light) = self._states(pixels, estimate, conversion)
        result = self._result(pixels, estimate, conversion, canvas, light)
        return result if with_haze else Result(result.image)

    def steps(self, pixels: Pixels, estimate: Tree, conversion: Conversion) -> Iterator[Result]:
        for canvas, light in self._states(pixels, estimate, conversion):
            yield self._result(pixels, estimate, conversion, canvas, light)

    def _states(self, pixels: Pixels, estimate: Estimate, conversion: Conversion) -> Iterator[tuple[Canvas, Colours]]:
        """Yields the canvas and the light at the start and after each turn. The one canvas changes in place."""
        height, width = pixels.shape[:2]
        changes = 7 if self._turn.local_light else 4
        memory = 2 * self.module.loop_width
        require_memory(height * width * (4 * changes + 2 * memory), free_memory(), pixels.shape)
        canvas = Canvas(np.zeros((height, width, changes), np.float32), np.zeros((height, width, memory), np.float16))
        tiles = list(self._tiles(height, width))
        bands = [list(band) for _, band in itertools.groupby(tiles, lambda tile: tile.rows)]
        light = estimate.light
        yield canvas, light
        with counting_tiles(self.module.steps * len(tiles)) as advance:
            for _ in range(self.module.steps):
                light = light + self._turn_everywhere(pixels, estimate, light, canvas, bands, conversion, advance)
                yield canvas, light

    def _result(
        self, pixels: Pixels, estimate: Estimate, conversion: Conversion, canvas: Canvas, light: Colours
    ) -> Result:
        height, width = pixels.shape[:2]
        image, transmission = np.empty(pixels.shape, pixels.dtype), np.empty((height, width, 1), np.float32)
        for tile in self._tiles(height, width):
            check_finite(changes := tile.take(canvas.changes))
            results = self._finish_tile(tile.take(pixels), estimate, tile.window, changes, conversion)
            for result, target in zip(results, (image, transmission), strict=True):
                tile.put(result, target)
        return Result(image, transmission[..., 0], np.broadcast_to(light, (1, 1, 1, 3)).flatten())

    def _turn_everywhere(
        self,
        pixels: Pixels,
        estimate: Estimate,
        light: Colours,
        canvas: Canvas,
        bands: list[list[Tile]],
        conversion: Conversion,
        advance: Callable[[], None],
    ) -> Colours:
        """Updates the canvas in place, and returns the mean change to the light."""
        total = np.zeros(3)
        waiting: list[tuple[Tile, Canvas]] = []
        for band in [*bands, []]:
            turned = []
            for tile in band:
                before = Canvas(*map(tile.take, canvas))
                after, change = self._turn_tile(
                    self.variables, tile.take(pixels), estimate, tile.window, light, before, conversion
                )
                total += tile.trim(change).sum((0, 1), dtype=np.float64)
                turned.append((tile, after))
                advance()
            # A band is written only once the next has read the rows that they share.
            for tile, after in waiting:
                for result, target in zip(after, canvas, strict=True):
                    tile.put(result, target)
            waiting = turned
        return jnp.asarray(total / (pixels.shape[0] * pixels.shape[1]), jnp.float32).reshape(1, 1, 1, 3)

    def _turned(
        self,
        variables: Tree,
        tile: Stored,
        estimate: Estimate,
        window: Window,
        light: Colours,
        before: Canvas,
        conversion: Conversion,
    ) -> tuple[tuple[Features, Features], Features]:
        first = self.module.start(conversion.to_rgb(tile), estimate, window)
        changes = jnp.asarray(before.changes)
        current = Dehazed(
            first.image + changes[..., :3],
            first.transmission + changes[..., 3:4],
            first.light + changes[..., 4:] if self._turn.local_light else light,
        )
        progress = Progress(current, Memory(*jnp.split(jnp.asarray(before.memory, jnp.float32), 2, -1)))
        loop = {"params": variables["params"]["loop"]}
        (current, memory), change = self._turn.bind(loop).propose(progress, first)
        parts = [current.image - first.image, current.transmission - first.transmission]
        parts += [changes[..., 4:] + change] if self._turn.local_light else []
        return (jnp.concatenate(parts, -1), jnp.concatenate(memory, -1).astype(jnp.float16)), change

    def _finished(
        self, tile: Stored, estimate: Estimate, window: Window, changes: Features, conversion: Conversion
    ) -> tuple[Array, Array]:
        first = self.module.start(conversion.to_rgb(tile), estimate, window)
        transmission = (first.transmission + changes[..., 3:4]).clip(0, 1)
        return conversion.to_stored(first.image + changes[..., :3], tile), transmission
