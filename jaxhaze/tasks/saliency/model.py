"""A loaded saliency model."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxhaze.arrays import Counts, Images, Maps, Pixels, Stacks, Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.engines.compiling import compiled, refuse_forked_process
from jaxhaze.inference.engines.engine import check_finite
from jaxhaze.inference.engines.small_copy import small_copy
from jaxhaze.inference.engines.traces import cached_trace
from jaxhaze.inference.inputs import as_array
from jaxhaze.inference.loaded import Loaded
from jaxhaze.inference.saliency_pictures import SaliencyResult
from jaxhaze.media.checks import check_rgb, one_picture
from jaxhaze.media.pixels import colour_and_alpha
from jaxhaze.weights.sources import DEFAULT_SALIENCY


class SaliencyModel(Loaded):
    """A saliency model that is ready to run, on any picture and any stack. It has the attributes of a `Model`."""

    default, purpose = DEFAULT_SALIENCY, "find salient objects in light fields"

    @functools.cached_property
    def _find(self) -> compiled:
        refuse_forked_process()
        return compiled(cached_trace(self.module.apply, self.module))

    def __call__(self, image: Any, stack: Any) -> Float[np.ndarray, "height width"]:
        """The probability that each pixel is salient.

        `stack` is an array or a list of slices, in the order of their focus. Without an `image`, one is composed.
        """
        return self.analyse(image, stack).mask

    def analyse(self, image: Any, stack: Any) -> SaliencyResult:
        """The same, with the all-focus image that was used and the attention over the slices."""
        from jaxhaze.data.focus import all_in_focus, evenly

        slices, square = _slices(stack), (self.module.size, self.module.size)
        pixels = all_in_focus(slices) if image is None else _rgb(image)
        seen = evenly(len(slices), self.module.slices)
        padded = np.zeros((1, self.module.slices, *square, 3), np.float32)
        padded[0, : len(seen)] = [small_copy(slices[index], square) for index in seen]
        result = self._find(self.variables, small_copy(pixels, square)[None], padded, np.array([len(seen)], np.int32))
        check_finite(result.logits)
        mask = _enlarged_mask(np.asarray(result.logits[0, ..., 0]), pixels.shape[:2])
        attention = None if result.attention is None else np.asarray(result.attention[0, :, : len(seen)])
        return SaliencyResult(mask, pixels, seen, attention)

    def apply(self, images: Images, stacks: Stacks, counts: Counts | None = None) -> Maps:
        """A pure function of float batches, for `jit` and `grad`. `counts` says how many slices are not padding."""
        return self.predict(images, stacks, counts).mask

    def predict(self, images: Images, stacks: Stacks, counts: Counts | None = None) -> Tree:
        """The module's own result: each stream's logits, and the attention. Pure."""
        refuse_forked_process()
        check_rgb(images)
        check_rgb(stacks)
        counts = jnp.full(len(stacks), stacks.shape[1]) if counts is None else counts
        with jax.default_matmul_precision("highest"):
            return self.module.apply(self.variables, jnp.asarray(images), jnp.asarray(stacks), jnp.asarray(counts))


def _enlarged_mask(logits: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolates as `resample.enlarge` does, but with no compilation for each size."""
    from scipy import ndimage, special

    zoom = np.divide(shape, logits.shape)
    return special.expit(ndimage.zoom(logits, zoom, order=1, mode="nearest", grid_mode=True))


def _rgb(picture: Any) -> Pixels:
    colour, _ = colour_and_alpha(one_picture(as_array(picture)))
    return np.broadcast_to(colour, (*colour.shape[:2], 3))


def _slices(stack: Any) -> list[Pixels]:
    if not isinstance(stack, list | tuple) and np.ndim(stack) != 4:
        raise JaxhazeError("a stack is a list of pictures, or an array of slices × height × width × channels")
    slices = [_rgb(picture) for picture in stack]
    if not slices:
        raise JaxhazeError("the stack has no slices")
    if len(sizes := {f"{x.shape[1]}×{x.shape[0]} {x.dtype}" for x in slices}) > 1:
        raise JaxhazeError(f"the slices differ in size or type: {', '.join(sorted(sizes))}")
    return slices
