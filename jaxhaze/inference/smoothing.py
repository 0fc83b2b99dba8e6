"""Steadying the haze estimate over the frames of a video.

The estimate is a running average that follows the camera's pan. Where the picture has changed in
some other way the average forgets quickly, where it has not changed at all the estimate is held,
and at a cut it starts again.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxhaze.arrays import Features, Images, Scalar, Tree
from jaxhaze.models.guided import Haze
from jaxhaze.resample import box_mean, separable, shrink

#: How long the average remembers, in seconds.
MEMORY = 0.5

_GUIDE = (128, 128)

# A change of brightness that is more than noise, and so means that something has moved.
_MOVED = 0.08

# A drift of colour from what the average was made for, at which it follows at its full rate.
_DRIFTED = 0.012

# A change of the whole picture's exposure that is followed at once. Under a light that lags, a fade turns black.
_FADED = 0.03

# With this share of the picture both detailed and unchanged, the camera and the shot are the same.
_STILL_SHARE, _DETAIL = 0.1, 0.01

# A cut leaves this share of the two frames' variance unexplained, or moves the mean colour this far.
_UNEXPLAINED, _COLOUR_JUMP = 0.5, 0.08


class Past(NamedTuple):
    """The frame before, the running average of the estimates, and the picture that this average describes."""

    frame: Images
    estimate: Tree
    reference: Images


class TemporalSmoother:
    def __init__(self) -> None:
        self._past: Past | None = None
        self._frames = 0

    def __call__(self, small: Float[np.ndarray, "1 _ _ 3"], estimate: Tree, seconds: float) -> Tree:
        """Takes a frame's small copy and own estimate, and the time since the frame before."""
        guide, past, air = _guide(small), self._past, _for_hazes(lambda haze: haze._replace(backdrop=None), estimate)
        self._past, self._frames = Past(guide, air, guide), self._frames + 1
        if past and jax.tree.all(jax.tree.map(lambda a, b: a.shape == b.shape, past.estimate, air)):
            # The first frames of a shot count equally, so that the very first is not favoured.
            share = max(1 / self._frames, min(1, seconds / MEMORY))
            blended, is_cut = _blend(past, guide, air, share)
            self._past, self._frames = (self._past, 1) if is_cut else (blended, self._frames)
        return _for_hazes(lambda steady, own: steady._replace(backdrop=own.backdrop), self._past.estimate, estimate)


def _for_hazes(change: Callable[..., Haze], *trees: Tree) -> Tree:
    """The first tree, with each `Haze` in it changed."""
    return jax.tree.map(
        lambda x, *rest: change(x, *rest) if isinstance(x, Haze) else x, *trees, is_leaf=lambda x: isinstance(x, Haze)
    )


@jax.jit
def _guide(small: Images) -> Images:
    return shrink(small, _GUIDE)


@jax.jit
def _blend(past: Past, now: Images, estimate: Tree, share: Scalar) -> tuple[Past, Array]:
    old, new = past.frame.mean(-1, keepdims=True), now.mean(-1, keepdims=True)
    pan = _pan(old[0, ..., 0], new[0, ..., 0])
    difference = box_mean(new - _shifted(old, pan), 1)
    moved = jnp.minimum(box_mean(jnp.square(difference / _MOVED), 4), 1)
    reference = _shifted(past.reference, pan)
    drift = box_mean(now - reference, 1) / _DRIFTED
    drifted = jnp.minimum(box_mean(jnp.square(drift).mean(-1, keepdims=True), 2), 1)
    detailed = box_mean(jnp.abs(new - box_mean(new, 4)), 4) > _DETAIL
    is_still = (detailed & (drifted < 0.2)).mean() > _STILL_SHARE
    gain = jnp.median(((now + 0.01) / (reference + 0.01))[:, ::8, ::8])
    faded = jnp.where(is_still, 0, jnp.minimum(jnp.square((gain - 1) / _FADED), 1))
    rate = jnp.maximum(jnp.maximum(share * drifted, moved), faded)

    def follow(old_map: Features, new_map: Features) -> Features:
        if new_map.shape[1:3] == (1, 1):
            return old_map + jnp.maximum(share * jnp.where(is_still, 0.1, 1), faded) * (new_map - old_map)
        old_map = _shifted(old_map, pan)
        return old_map + shrink(rate, (new_map.shape[1], new_map.shape[2])) * (new_map - old_map)

    unexplained = difference.var() / (old.var() + new.var() + 1e-4)
    colour_jump = jnp.abs((now - past.frame).mean((0, 1, 2))).max()
    is_cut = ((unexplained > _UNEXPLAINED) | (colour_jump > _COLOUR_JUMP)) & ~is_still
    return Past(now, jax.tree.map(follow, past.estimate, estimate), follow(past.reference, now)), is_cut


def _pan(old: Float[Array, "side side"], new: Float[Array, "side side"]) -> Float[Array, "2"]:
    """How far the picture has moved down and right, as shares of its sides, by phase correlation."""
    side = len(old)
    taper = jnp.outer(jnp.hanning(side), jnp.hanning(side))
    cross = jnp.fft.fft2((new - new.mean()) * taper) * jnp.fft.fft2((old - old.mean()) * taper).conj()
    # The low-pass gives the peak a Gaussian's shape, whose logarithm a parabola fits exactly.
    low_pass = jnp.exp(-40 * jnp.fft.fftfreq(side) ** 2)
    surface = jnp.fft.fftshift(jnp.fft.ifft2(cross / (jnp.abs(cross) + 1e-3) * jnp.outer(low_pass, low_pass)).real)
    surface = jnp.log(jnp.maximum(surface, 1e-9)).at[side // 2, side // 2].add(1e-3)  # ties mean no pan
    row, column = jnp.unravel_index(surface.argmax(), surface.shape)

    def peak(line: Array, index: Array) -> Array:
        left, middle, right = line[index - 1], line[index], line[(index + 1) % side]
        return index + (right - left) / (2 * jnp.maximum(2 * middle - left - right, 1e-6))

    return (jnp.stack([peak(surface[:, column], row), peak(surface[row], column)]) - side // 2) / side


def _shifted(maps: Features, pan: Float[Array, "2"]) -> Features:
    def weights(length: int, share: Array) -> Array:
        sources = jnp.clip(jnp.arange(length) - share * length, 0, length - 1)
        return jnp.maximum(1 - jnp.abs(sources[:, None] - jnp.arange(length)[None]), 0)

    return separable(maps, weights(maps.shape[1], pan[0]), weights(maps.shape[2], pan[1]))
