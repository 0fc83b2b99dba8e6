"""Separable resampling, written as one matrix per axis.

A matrix can describe any window of an image, so a tile is resampled exactly as it would be
within the whole, and its position and the image's size need not be known at compile time.
"""

from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxhaze.arrays import Features

Matrix: TypeAlias = Float[Array, "_ _"]


class Span(NamedTuple):
    """Where a tile starts along one axis of an image, and the length of that axis.

    `start` is one number, or one for each tile of a batch.
    """

    start: int | Array
    total: int | Array


class Window(NamedTuple):
    """Where a tile lies in its image."""

    rows: Span
    columns: Span

    @classmethod
    def whole(cls, images: Features) -> "Window":
        return cls(Span(0, images.shape[1]), Span(0, images.shape[2]))


def separable(maps: Features, rows: Matrix, columns: Matrix) -> Features:
    """Applies one (out, in) matrix down the rows and another along the columns."""
    # Accelerators round float32 products by default, which shows as bands in a smooth sky.
    with jax.default_matmul_precision("highest"):
        # In this order one image needs no transposing before its largest product.
        return jnp.einsum("jw,inwc->nijc", columns, jnp.tensordot(rows, maps, (1, 1)))


def shrink(images: Features, shape: tuple[int, int]) -> Features:
    """Averages by area to `shape`."""
    if images.shape[1:3] == shape:
        return images
    return separable(images, _area(shape[0], images.shape[1]), _area(shape[1], images.shape[2]))


def enlarge(maps: Features, like: Features, window: Window | None = None, cubic: bool = False) -> Features:
    """Interpolates maps of a whole image onto the pixels of the tiles `like`, as PyTorch would."""
    if window is None and maps.shape[1:3] == like.shape[1:3]:
        return maps
    rows, columns = window or Window.whole(like)
    if jnp.ndim(rows.start):

        def enlarge_one(one: Array, row: Array, column: Array) -> Array:
            own = Window(Span(row, rows.total), Span(column, columns.total))
            return enlarge(one[None], like[:1], own, cubic)[0]

        return jax.vmap(enlarge_one)(maps, jnp.asarray(rows.start), jnp.asarray(columns.start))
    weights = _cubic if cubic else _linear
    return separable(maps, weights(like.shape[1], maps.shape[1], rows), weights(like.shape[2], maps.shape[2], columns))


def box_mean(maps: Features, radius: int) -> Features:
    """The mean over a square neighbourhood, or over the part of it that is inside the map."""

    def box(length: int) -> Matrix:
        near = jnp.abs(jnp.arange(length)[:, None] - jnp.arange(length)[None]) <= radius
        return near / near.sum(1, keepdims=True)

    return separable(maps, box(maps.shape[1]), box(maps.shape[2]))


def gaussian_mean(maps: Features, sigma: float, shape: tuple[int, ...]) -> Features:
    """Blurs, and samples the result at `shape`. `sigma` is a share of each side."""

    def bell(length: int, cells: int) -> Matrix:
        offsets = (jnp.arange(length)[:, None] + 0.5) / length - (jnp.arange(cells)[None] + 0.5) / cells
        weights = jnp.exp(-0.5 * (offsets / sigma) ** 2)
        return weights / weights.sum(1, keepdims=True)

    return separable(maps, bell(shape[0], maps.shape[1]), bell(shape[1], maps.shape[2]))


def _area(cells: int, length: int) -> Matrix:
    # A cell narrower than a pixel is widened to one, which makes enlarging bilinear.
    pitch = length / cells
    width = jnp.maximum(pitch, 1)
    edges = jnp.clip((jnp.arange(cells) + 0.5) * pitch - width / 2, 0, length - width)
    left = edges[:, None] - jnp.arange(length)[None]
    return (jnp.clip(left + width, 0, 1) - jnp.clip(left, 0, 1)) / width


def _linear(length: int, cells: int, span: Span) -> Matrix:
    distance = jnp.clip(_centres(length, cells, span), 0, cells - 1) - jnp.arange(cells)[None]
    return jnp.maximum(1 - jnp.abs(distance), 0)


def _cubic(length: int, cells: int, span: Span) -> Matrix:
    a = -0.75
    x = jnp.abs(_centres(length, cells, span) - jnp.arange(-2, cells + 2)[None])
    weights = jnp.where(x < 1, ((a + 2) * x - a - 3) * x * x + 1, a * (x - 1) * jnp.minimum(x - 2, 0) ** 2)
    # Taps beyond the ends fall on the first and last cells.
    cell = jnp.arange(cells)[None]
    before, after = (ends.sum(1, keepdims=True) for ends in (weights[:, :2], weights[:, -2:]))
    return weights[:, 2:-2] + before * (cell == 0) + after * (cell == cells - 1)


def _centres(length: int, cells: int, span: Span) -> Matrix:
    return (span.start + jnp.arange(length)[:, None] + 0.5) * (cells / span.total) - 0.5
