"""What a focal stack says of depth, measured with nothing learned."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxhaze.arrays import Counts, Features, Maps, Stacks
from jaxhaze.media.pixels import to_unit
from jaxhaze.models.dllf import Present, SliceFeatures, fitted, merge_slices, slice_mean, split_slices
from jaxhaze.models.layers import average_pool, brightness
from jaxhaze.resample import box_mean

# Detail weaker than this is mostly noise and rounding.
_FAINT = 0.004

# The slices' weights are in proportion to this power of their detail.
_PEAKING = 8


def focus_cues(stack: Stacks, present: Present) -> SliceFeatures:
    """Nine maps for each slice at 1/4 of its size, which are all zero if the slices are alike.

    For each of three measures of detail: how much sharper this slice is than the others, how far behind it the
    sharpest slice lies, and how much that one stands out.
    """
    grey = brightness(merge_slices(stack))
    fine, coarse = average_pool(_detail(grey), 4), average_pool(_detail(average_pool(grey, 2)), 2)
    details = jnp.concatenate([fine, coarse, box_mean(fine, 1)], -1)
    sharpness = split_slices(jnp.log(details + _FAINT), stack.shape[1])
    sharpness -= slice_mean(sharpness, present)[:, None]

    places = jnp.arange(stack.shape[1])[None] / jnp.maximum(present.sum(1, keepdims=True) - 1, 1)
    places, real = (x[:, :, None, None, None] for x in (2 * places - 1, present))
    depth = (nn.softmax(jnp.where(real, _PEAKING * sharpness, -1e9), 1) * places).sum(1, keepdims=True)
    peak = jnp.where(real, sharpness, 0).max(1, keepdims=True)
    behind = depth - places * jnp.tanh(_PEAKING * peak)
    return jnp.concatenate([2 * sharpness, behind, jnp.broadcast_to(2 * peak, behind.shape)], -1).astype(stack.dtype)


def object_focus(stack: Stacks, count: Counts, mask: Maps, slices: int) -> Float[Array, "batch slices"]:
    """Weights that sum to 1 over a model's `slices`, and are high where the masked object is sharp."""
    stack, present = fitted(to_unit(stack), count, slices)
    detail = split_slices(average_pool(_detail(brightness(merge_slices(stack))), 4), slices)
    # Cells on the outline show the ground too.
    inside = average_pool(mask, 4)[:, None] ** 4
    mean = (detail * inside).sum((2, 3, 4)) / (inside.sum((2, 3, 4)) + 1e-6)
    return nn.softmax(jnp.where(present, _PEAKING * jnp.log(mean + _FAINT), -1e9))


def _detail(grey: Features) -> Features:
    """How far each pixel is from the mean of its four neighbours, or 0 on the border."""
    x = jnp.pad(grey[..., 0], ((0, 0), (1, 1), (1, 1)))
    around = (x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:]) / 4
    inner = np.pad(np.ones(np.subtract(grey.shape[1:3], 2), bool), 1)[None]
    return jnp.where(inner, jnp.abs(x[:, 1:-1, 1:-1] - around), 0)[..., None]
