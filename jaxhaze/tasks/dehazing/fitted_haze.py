"""Labels for a real hazy photo that has no truth: a light and a transmission, fitted with the help of its disparity."""

import numpy as np
from PIL import Image
from scipy import ndimage

from jaxhaze.arrays import Picture, Pixels, Plane
from jaxhaze.data.haze.arrays import channels_first, channels_last
from jaxhaze.data.haze.distance import sharpened
from jaxhaze.media.pixels import to_unit

# The labels have about this many pixels a side, in which the sizes below are counted.
_SIDE = 156

# The transmission is never lower than the first, nor in flat sky than the second.
_FLOOR, _SKY_FLOOR = 0.1, 0.35

# The darkest things at each distance are taken to be this bright, against the light.
_SHADOW = 0.08

# No pixel is made darker than this share of the photo's brightest value.
_BLACK = 0.05

# How far thin haze gets the benefit of the doubt. At 0.4, shadows up to a quarter of the light mean clear air.
_DOUBT = 0.4

_BANDS = 8


def fit_labels(hazy: Pixels, disparity: Pixels) -> dict[str, np.ndarray]:
    """Small maps of the `transmission` and the `light`."""
    scale = _SIDE / np.sqrt(hazy.shape[0] * hazy.shape[1])
    shape = tuple(max(1, round(scale * side)) for side in hazy.shape[:2])
    photo, nearness = _resized(hazy, shape), _resized(disparity, shape)
    # Depth models draw near things too large, which would leave a rim of haze around them.
    nearness = ndimage.minimum_filter(nearness, (5, 5, 1))
    nearness = (nearness - nearness.min()) / max(np.ptp(nearness), 1e-6)

    light = _light(photo, nearness)
    relative = photo / light
    dark = relative.min(-1, keepdims=True)
    unlike_light = np.abs(1 - _box(relative, 1)).mean(-1, keepdims=True)
    # Distance alone misses patchy fog. The dark channel prior alone takes a bare road for fog, even in clear air.
    by_distance = _by_distance(dark, nearness, land=ndimage.maximum_filter(unlike_light, (5, 5, 1)) > 0.05)
    by_prior = _explaining(ndimage.grey_opening(dark, (19, 19, 1)))
    transmission = by_distance + 0.55 * (1 - by_distance**2) * (by_prior - by_distance)

    # Below this, a pixel would turn black.
    least = (1 - dark) / (1 - (_BLACK * photo.max() / light.mean(-1, keepdims=True)).clip(0, 0.3))
    grey = photo.mean(-1, keepdims=True) / light.mean()
    transmission = _guided(_along_edges(np.maximum(transmission, least), photo), (grey + dark) / 2)
    transmission = np.maximum(transmission, least).clip(_FLOOR, 1)
    light = _as_blue_as_veil(light, photo, transmission)

    # What is brighter than the light would turn into a glow, so it is spared as the sky is.
    brighter = _blur(((relative.mean(-1, keepdims=True) - 0.99) / 0.05).clip(0, 1), 1)
    sky = np.maximum(_flat_sky(grey, unlike_light), brighter)
    transmission = 1 / ((1 - sky) / transmission + sky / np.maximum(transmission, _SKY_FLOOR))
    return {"transmission": transmission.clip(_FLOOR, 1).astype(np.float32), "light": light.astype(np.float32)}


def _light(photo: Picture, nearness: Plane) -> Picture:
    """A wide blur of the locally brightest colour, in which the distance counts most. The median drops glints."""
    brightest = ndimage.maximum_filter(ndimage.median_filter(photo, (3, 3, 1)), (5, 5, 1))
    weight = np.exp(-nearness / 0.25)
    local = _weighted_blur(brightest, weight, 0.09 * _SIDE).clip(0.01)
    # Nearby, that colour is the scene's own, such as a field's. Only the distance shows the colour of the haze.
    far = _weighted_blur(brightest, weight**3, 0.25 * _SIDE).clip(0.01)
    far *= local.max(-1, keepdims=True) / far.max(-1, keepdims=True)
    return far + (1.5 * _blur(weight, 0.1 * _SIDE)).clip(0, 1) * (local - far)


def _as_blue_as_veil(light: Picture, photo: Picture, transmission: Plane) -> Picture:
    """Shadows show the veil alone, which is often bluer than the sky. Under the sky's light they would stay blue."""
    shadows = ndimage.minimum_filter(_box(photo, 1), (7, 7, 1)) / light + 0.02
    # Only where most of a shadow's brightness is veil does its colour tell.
    weight = ((1 - transmission) / shadows.mean(-1, keepdims=True)).clip(0, 1) ** 4 * (1 - transmission)
    blueness = _weighted_blur(np.log(shadows[..., 2:] / shadows[..., :1]), weight, 0.2 * _SIDE, weight_of_zero=0.02)
    return (light * np.exp(blueness.clip(0, 0.4) * [-0.5, 0, 0.5])).clip(0.01, 1)


def _by_distance(dark: Plane, nearness: Plane, land: Plane) -> Plane:
    """Cuts the land into bands of distance, and finds the transmission that explains each one's darkest values."""
    land = land if land.mean() > 0.02 else np.ones_like(land)
    bands = np.array_split(np.argsort(nearness[land], kind="stable"), _BANDS)
    centres = [nearness[land][band].mean() for band in bands]
    darkest = np.array([np.percentile(dark[land][band], 18) for band in bands])
    return np.interp(nearness, centres, np.maximum.accumulate(_explaining(darkest)))


def _explaining(dark: np.ndarray) -> np.ndarray:
    """The transmission under which a shadow looks as bright as `dark`. Clear photos have pale shadows too."""
    transmission = (1 - dark).clip(0, 1) / (1 - _SHADOW)
    return (transmission + _DOUBT * transmission**4).clip(_FLOOR, 1)


def _flat_sky(grey: Plane, unlike_light: Plane) -> Plane:
    """Near 1 where dehazing would bring out only noise and JPEG blocks."""
    texture = np.sqrt(np.maximum(_box(grey**2, 2) - _box(grey, 2) ** 2, 0))
    texture = _blur(ndimage.maximum_filter(texture, (5, 5, 1)), 3)
    return np.exp(-((texture / 0.012) ** 2) - (_blur(unlike_light, 2) / 0.15) ** 2)


def _along_edges(values: Plane, photo: Picture) -> Plane:
    """Carries the far side's values right up to a near object, and into the gaps between such objects."""
    planes, guide = channels_first(values), channels_first(photo)
    return channels_last(sharpened(sharpened(planes, guide), guide))


def _guided(values: Plane, guide: Plane, radius: int = 3) -> Plane:
    """The guided filter (He, Sun and Tang, 2010)."""
    mean_guide, mean = _box(guide, radius), _box(values, radius)
    slope = (_box(guide * values, radius) - mean_guide * mean) / (_box(guide**2, radius) - mean_guide**2 + 1e-3)
    return _box(slope, radius) * guide + _box(mean - slope * mean_guide, radius)


def _box(x: np.ndarray, radius: int) -> np.ndarray:
    return ndimage.uniform_filter(x, 2 * radius + 1, mode="nearest", axes=(0, 1))


def _blur(x: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(x, sigma, mode="nearest", axes=(0, 1))


def _weighted_blur(x: np.ndarray, weight: Plane, sigma: float, weight_of_zero: float = 0) -> np.ndarray:
    return _blur(weight * x, sigma) / (_blur(weight, sigma) + weight_of_zero)


def _resized(pixels: Pixels, shape: tuple[int, ...]) -> np.ndarray:
    planes = (Image.fromarray(to_unit(plane)) for plane in np.moveaxis(pixels, -1, 0))
    return np.dstack([np.asarray(plane.resize((shape[1], shape[0]), Image.Resampling.HAMMING)) for plane in planes])
