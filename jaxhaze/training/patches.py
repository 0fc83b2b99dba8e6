"""Estimating on whole scenes while restoring patches of them.

A small crop has no context for the transmission and the light, and a costly `restore` cannot afford a large one.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jaxhaze.arrays import Features, Images
from jaxhaze.errors import JaxhazeError
from jaxhaze.models.dehazer import Dehazed, Dehazer, Estimate
from jaxhaze.models.layers import global_mean
from jaxhaze.models.mode import Mode
from jaxhaze.resample import Span, Window, shrink
from jaxhaze.tasks.task import Batch
from jaxhaze.training.config import Patches
from jaxhaze.training.state import AXIS

#: The top row and left column of each patch.
Corners = Int[Array, "scenes patches 2"]


def draw_corners(key: Array, scenes: Images, patches: Patches) -> Corners:
    """Draws the patches' places in this device's scenes."""
    # Drawn for the whole batch, so that they do not depend on how it is spread.
    shape = (lax.axis_size(AXIS), len(scenes), patches.count, 2)
    corners = jax.random.randint(key, shape, 0, scenes.shape[1] - patches.size + 1)
    return corners[lax.axis_index(AXIS)]


def cut(maps: Features, corners: Corners, size: int) -> Features:
    """Cuts each scene's patches out, as one batch. A 1×1 map is repeated."""
    if maps.shape[1:3] == (1, 1):
        return jnp.repeat(maps, corners.shape[1], axis=0)

    def patch(scene: Array, corner: Array) -> Array:
        return lax.dynamic_slice(scene, (corner[0], corner[1], 0), (size, size, scene.shape[-1]))

    patches = jax.vmap(jax.vmap(patch, (None, 0)))(maps, corners)
    return patches.reshape(-1, size, size, maps.shape[-1])


def dehaze_patches(
    model: Dehazer, hazy: Images, batch: Batch, corners: Corners, patches: Patches, mode: Mode
) -> Dehazed:
    """Dehazes the patches of `hazy`. This is a `method` for the model's `apply`."""
    height, width = hazy.shape[1:3]
    small = shrink(hazy, model.working_shape(height, width))
    hazy_patches = cut(hazy, corners, patches.size)
    if patches.true_haze:
        # The result is unused, so it is traced but never computed.
        if not isinstance(model.estimate(small), Estimate):
            raise JaxhazeError("`true_haze` needs a model whose estimate is an `Estimate`, as IPUDN's and DCPDN's are")
        transmission = cut(batch["transmission"], corners, patches.size)
        light = cut(global_mean(batch["light"]), corners, patches.size)
        return model.restore(hazy_patches, Estimate(transmission, light), mode=mode)

    estimate = model.estimate(small, mode)
    estimate = jax.tree.map(lambda maps: jnp.repeat(maps, patches.count, axis=0), estimate)
    rows, columns = corners.reshape(-1, 2).T
    return model.restore(hazy_patches, estimate, Window(Span(rows, height), Span(columns, width)), mode)
