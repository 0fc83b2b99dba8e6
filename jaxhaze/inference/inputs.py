"""The arrays and PIL images that people pass in, and what is wrong with those that cannot be used."""

import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageOps

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.photo import LIMIT, MAX_PIXELS
from jaxhaze.media.pixels import OVERSHOOT


def map_pictures(function: Callable[[Pixels], Pixels], image: Any) -> Any:
    """Applies `function` to each picture in `image`, and returns the same kind of container."""
    if isinstance(image, str | os.PathLike):
        raise JaxhazeError("this takes an array or a PIL image; jaxhaze.dehaze_files takes paths")
    if isinstance(image, list | tuple):
        return [map_pictures(function, item) for item in image]
    if isinstance(image, Image.Image):
        return _map_pil(function, image)
    if isinstance(image, jax.core.Tracer):
        raise JaxhazeError("under jit, vmap or grad, use the pure function jaxhaze.load().apply")
    array = np.asarray(image)
    if array.ndim != 4:
        return function(one_picture(array)).reshape(array.shape).astype(array.dtype, copy=False)
    _check_layout(array.shape)
    results = np.empty_like(array)
    for picture, result in zip(array, results, strict=True):
        result[...] = function(one_picture(picture))
    return results


def one_picture(array: np.ndarray) -> Pixels:
    """Checks one picture, and gives it a channel axis and a type that the engine computes on."""
    if array.ndim not in (2, 3) or not array.size:
        raise JaxhazeError(f"expected height × width × channels, but the shape is {array.shape}")
    pixels = array.reshape(*array.shape[:2], -1)
    _check_layout(pixels.shape)
    if pixels.shape[0] * pixels.shape[1] > MAX_PIXELS:
        raise JaxhazeError(f"the image is larger than the limit of {LIMIT}")
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2:
        return pixels.astype(pixels.dtype.name, copy=False)
    if not jnp.issubdtype(pixels.dtype, jnp.floating):
        raise JaxhazeError(f"expected uint8, uint16 or floats, but the type is {array.dtype}")
    _check_range(pixels)
    return pixels.astype(np.float32, copy=False)


def check_rgb(images: Any) -> None:
    """Checks the input of a pure function. Its values can be checked only outside a trace."""
    _check_layout(images.shape)
    if images.ndim < 3 or images.shape[-1] != 3 or not jnp.issubdtype(images.dtype, jnp.floating):
        raise JaxhazeError(f"expected float RGB with channels last, not {images.dtype} of shape {images.shape}")
    if not isinstance(images, jax.core.Tracer):
        _check_range(np.asarray(images))


def _check_layout(shape: tuple[int, ...]) -> None:
    if len(shape) >= 3 and shape[-1] > 4:
        if shape[-3] <= 4:
            raise JaxhazeError(f"the shape {shape} has channels first; move them last with np.moveaxis(x, -3, -1)")
        raise JaxhazeError(f"the last axis must hold 1 to 4 channels, but the shape is {shape}")


def _check_range(pixels: np.ndarray) -> None:
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise JaxhazeError("the image holds NaN or infinite values")
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        hint = "; divide values in 0–255 by 255" if low >= 0 and 2 < high < 300 else ""
        raise JaxhazeError(f"floats must be in [0, 1], but these run from {low:g} to {high:g}{hint}")


def _map_pil(function: Callable[[Pixels], Pixels], image: Image.Image) -> Image.Image:
    upright = ImageOps.exif_transpose(image)
    info = dict(upright.info)
    if upright.mode == "CMYK":
        info.pop("icc_profile", None)
    if info.pop("transparency", None) is not None or upright.mode not in _PLAIN_MODES:
        colour = "L" if upright.mode in ("1", "L", "La") else "RGB"
        upright = upright.convert(colour + "A" * upright.has_transparency_data)
    result = Image.fromarray(map_pictures(function, np.asarray(upright)))
    result.info.update(info)
    return result


_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")
