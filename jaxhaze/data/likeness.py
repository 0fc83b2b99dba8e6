"""Telling whether two pictures show one scene, whatever haze is in them."""

import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy import ndimage

from jaxhaze.arrays import Pixels
from jaxhaze.media.pixels import to_stored


def thumbnail(pixels: Pixels, side: int = 32, margin: float = 0.0) -> Float[np.ndarray, "side side"]:
    """Shrinks a picture to a grey square, in levels from 0 to 255. `margin` is the share cut off each side."""
    grey = Image.fromarray(to_stored(pixels, np.uint8)).convert("L").convert("F")
    width, height = grey.size
    box = (margin * width, margin * height, (1 - margin) * width, (1 - margin) * height)
    return np.asarray(grey.resize((side, side), Image.Resampling.BILINEAR, box))


def signatures(thumbnails: Float[np.ndarray, "count side side"]) -> Float[np.ndarray, "count cells"]:
    """Turns thumbnails into unit vectors of their local contrast, so that the product of two is their correlation.

    Without their broad shading, all landscapes stop looking alike. A blank picture gives zeros.
    """
    detail = thumbnails - ndimage.gaussian_filter(thumbnails, 1.5, axes=(1, 2))
    detail /= np.sqrt(ndimage.gaussian_filter(detail**2, 2, axes=(1, 2))) + 2
    vectors = detail.reshape(len(detail), -1)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)
