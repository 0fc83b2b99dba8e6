"""The arrays and PIL images that people pass in."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from PIL import Image, ImageOps

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.checks import check_layout, one_picture


def map_pictures(function: Callable[[Pixels], Pixels], image: Any) -> Any:
    """Applies `function` to each picture in `image`, and returns the same kind of container."""
    if isinstance(image, list | tuple):
        return [map_pictures(function, item) for item in image]
    if isinstance(image, Image.Image):
        plain = _plain(image)
        dehazed = Image.fromarray(map_pictures(function, np.asarray(plain)))
        dehazed.info.update(plain.info)
        return dehazed
    array = as_array(image)
    if array.ndim != 4:
        return shaped_like(array, function(one_picture(array)))
    check_layout(array.shape)
    results = np.empty_like(array)
    for picture, result in zip(array, results, strict=True):
        result[...] = function(one_picture(picture))
    return results


def as_array(image: Any) -> np.ndarray:
    """The pixels of an array or a PIL image."""
    if isinstance(image, str | os.PathLike):
        raise JaxhazeError("this takes an array or a PIL image; jaxhaze.dehaze_files and saliency_files take paths")
    if isinstance(image, jax.core.Tracer):
        raise JaxhazeError("under jit, vmap or grad, use the pure function jaxhaze.load().apply")
    return np.asarray(_plain(image) if isinstance(image, Image.Image) else image)


def shaped_like(array: np.ndarray, result: Pixels) -> np.ndarray:
    return result.reshape(array.shape).astype(array.dtype, copy=False)


def _plain(image: Image.Image) -> Image.Image:
    """An upright copy in grey or RGB, with any transparency as alpha."""
    upright = ImageOps.exif_transpose(image)
    info = dict(upright.info)
    if upright.mode == "CMYK":
        info.pop("icc_profile", None)
    if info.pop("transparency", None) is not None or upright.mode not in _PLAIN_MODES:
        mode = "L" if upright.mode in ("1", "L", "La") else "RGB"
        if upright.has_transparency_data:
            mode += "A"
        upright = upright.convert(mode)
    upright.info = info
    return upright


_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")
