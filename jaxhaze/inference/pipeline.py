"""From a stored picture to its result: the small copy, the estimate, what is made of that, and the tiles."""

import dataclasses
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxhaze.arrays import Features, Pixels, Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.engines.engine import Engine, Result
from jaxhaze.inference.look import Conversion, Look, lifted
from jaxhaze.inference.smoothing import TemporalSmoother
from jaxhaze.media.colour import SRGB, Encoding, diffuse_white

# A sequence of photos is steadied as if it were played at this rate.
_FRAME_SECONDS = 1 / 25


@dataclasses.dataclass(frozen=True)
class Pipeline:
    engine: Engine
    look: Look
    #: With one, the pictures are taken as the frames of one video.
    smoother: TemporalSmoother | None = None

    def __call__(
        self,
        pixels: Pixels,
        seconds: float = _FRAME_SECONDS,
        *,
        encoding: Encoding | None = None,
        wraps_around: bool = False,
        with_haze: bool = False,
    ) -> Result:
        """`seconds` is the time since the frame before. Without an `encoding`, values are sRGB and end at 1."""
        estimate, conversion = self._prepare(pixels, seconds, encoding, wraps_around, every_step=False)
        return _at_white(self.engine.restore(pixels, estimate, conversion, with_haze), conversion.white)

    def steps(
        self, pixels: Pixels, *, encoding: Encoding | None = None, wraps_around: bool = False
    ) -> Iterator[Result]:
        """Yields each step's result with its haze, from the first estimates to the final result."""
        estimate, conversion = self._prepare(pixels, _FRAME_SECONDS, encoding, wraps_around, every_step=True)
        for result in self.engine.steps(pixels, estimate, conversion):
            yield _at_white(result, conversion.white)

    def _prepare(
        self, pixels: Pixels, seconds: float, encoding: Encoding | None, wraps_around: bool, every_step: bool
    ) -> tuple[Tree, Conversion]:
        """Does all that needs only the small copy."""
        small, white = self.engine.small_copy(pixels), None
        if encoding and (encoding != SRGB or pixels.dtype.kind == "f"):
            small = encoding.to_srgb(small)
            white = diffuse_white(small) if encoding.is_hdr or pixels.dtype.kind == "f" else 1.0
            small = (small / white).clip(0, 1)
        estimate = self.engine.estimate(small, every_step)
        if wraps_around:
            estimate = _seamless(estimate, self.engine.estimate(np.roll(small, small.shape[2] // 2, 2), every_step))
        if self.smoother:
            estimate, steady_white = self.smoother(small, (estimate, np.full((1, 1, 1, 1), white or 1, "f4")), seconds)
            white = white and steady_white.item()
        if self.look.light is not None:
            estimate = _with_light(estimate, np.divide(self.look.light, white or 1))

        conversion = Conversion(float(self.look.strength), keep_colours=self.look.keep_colours)
        if self.look.keep_brightness:
            conversion = dataclasses.replace(conversion, lift=self._lift(small[0], estimate, conversion))
        return estimate, dataclasses.replace(conversion, white=white, encoding=encoding or SRGB)

    def _lift(self, small: Pixels, estimate: Tree, conversion: Conversion) -> float:
        """The slope that gives the small copy's result its own mean back, by bisection."""
        preview, low, high = self.engine.restore(small, estimate, conversion).image, -3.0, 3.0
        for _ in range(16):
            middle = (low + high) / 2
            too_dark = lifted(preview, np.exp(middle).item(), conversion.keep_colours).mean() < small.mean()
            low, high = (middle, high) if too_dark else (low, middle)
        return np.exp((low + high) / 2).item()


def _at_white(result: Result, white: float | None) -> Result:
    """Scales the light back to the picture's own levels."""
    return result if result.light is None else result._replace(light=result.light * (white or 1))


def _seamless(estimate: Tree, turned: Tree) -> Tree:
    """Blends the estimate with that of the view turned half way round, in which the seam lies in the middle."""

    def blend(ahead: Features, behind: Features) -> Features:
        if np.ndim(ahead) != 4 or (width := ahead.shape[2]) == 1:
            return (ahead + behind) / 2
        weight = np.sin(np.pi * (np.arange(width, dtype="f4") + 0.5) / width)[:, None] ** 2
        maps = weight * np.asarray(ahead) + (1 - weight) * np.roll(np.asarray(behind), -(width // 2), 2)
        # Enlarging does not wrap around, so the outer cells must agree.
        maps[:, :, [0, -1]] = maps[:, :, [0, -1]].mean(2, keepdims=True)
        return jnp.asarray(maps)

    return jax.tree.map(blend, estimate, turned)


def _with_light(estimate: Tree, light: Sequence[float] | np.ndarray) -> Tree:
    if isinstance(estimate, list):
        return [_with_light(step, light) for step in estimate]
    if "light" not in getattr(estimate, "_fields", ()):
        raise JaxhazeError("this model estimates no light that could be given by hand")
    return estimate._replace(light=jnp.asarray(light, jnp.float32).reshape(1, 1, 1, 3))
