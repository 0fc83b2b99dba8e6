"""New scenes made of two, whose depth edges are exactly where the picture's are."""

import numpy as np
from scipy import ndimage

from jaxhaze.arrays import Picture, Plane


def collage(
    front: tuple[Picture, Plane], back: tuple[Picture, Plane], rng: np.random.Generator, lace: float = 0
) -> tuple[Picture, Plane]:
    """Cuts out the nearest part of `front` and stands it before all of `back`. Each is a picture and its depth.

    With the chance `lace`, only the dark pixels of that part are kept. Depth models fill in the gaps of a tree, so no
    scene alone shows far haze between near branches.
    """
    (near_picture, near), (far_picture, far) = front, back
    cut, gap = float(np.quantile(near[::4, ::4], rng.uniform(0.1, 0.45))), rng.uniform(0.15, 0.7)
    kept = near < cut
    if lace and rng.random() < lace and kept.any():
        shade = near_picture[..., 1:2]
        kept &= shade <= np.quantile(shade[kept], rng.uniform(0.3, 0.8))
    cover = ndimage.gaussian_filter(kept.astype(np.float32), (0.5, 0.5, 0))
    # The front fills half of the gap at most, so that the depth jumps all along its edge.
    near = gap / 2 * np.minimum(near / max(cut, gap), 1)
    far = gap + (1 - gap) * far
    return far_picture + cover * (near_picture - far_picture), far + cover * (near - far)
