"""Synthetic haze, from a clear picture and its depth."""

from fnmatch import fnmatchcase
from typing import Literal, TypeAlias

import numpy as np
from jaxtyping import Float
from PIL import Image
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jaxhaze import physics
from jaxhaze.data.records import Record
from jaxhaze.media.pixels import from_unit, to_unit
from jaxhaze.settings import Settings

Range: TypeAlias = tuple[float, float]
Picture: TypeAlias = Float[np.ndarray, "height width 3"]
Plane: TypeAlias = Float[np.ndarray, "height width 1"]
Grid: TypeAlias = Float[np.ndarray, "height width"]

#: Floats under `hazy` and `clear`, and under `transmission` and `light` where they are known.
Example: TypeAlias = dict[str, np.ndarray]

# Logarithms of the colour gains along the line from blue haze, through grey, to dust.
_WARM = np.array([0.35, 0.0, -0.65], np.float32)
_BLUER = np.array([-1, 0, 1], np.float32).reshape(3, 1, 1)

# Relative depth maps put the sky at 1, and little else above this.
_SKY_BEGINS, _SKY_RAMP = 0.87, 0.09


class Atmosphere(Settings):
    """One kind of weather. Each range is sampled uniformly, afresh for every picture."""

    #: Its share of the examples, against the other atmospheres' weights.
    weight: NonNegativeFloat = 1.0
    #: Scenes count as indoor when "indoor" is in their folder's name.
    scenes: Literal["indoor", "outdoor", "all"] = "all"
    #: Scenes that it skips, as patterns such as "outdoor/foggy*": the folder, then the name without its ending.
    leave_out: tuple[str, ...] = ()
    #: The share of `augment.recolour` that its scenes get.
    recolour: NonNegativeFloat = 1.0
    #: If set, this replaces `augment.window`, as for close-ups.
    window: Range | None = None
    #: How many crops are drawn, of which the one with the palest shadows is kept.
    palest_of: PositiveInt = 1
    #: How far a scene's darkest and brightest values are first stretched toward black and white.
    levels: Range = (0.0, 0.0)

    #: β in t = exp(−β·depth), with depth in [0, 1].
    density: Range = (0.5, 2.0)
    #: If set, β is per metre, and a scene whose depth has no unit is taken to be this deep.
    metres: PositiveFloat | None = None
    #: Where the haze begins: at the camera (0), the nearest object (1), or the median distance (2).
    onset: Range = (0.0, 0.0)
    #: The exponent on depth. Above 1 the haze gathers in the distance.
    perspective: Range = (1.0, 1.0)
    #: How far depth is blended toward one distance for everything.
    flatten: Range = (0.0, 0.0)
    #: A gap that is opened at some depth, as behind a ridge or a near object, against the depth of the scene.
    gap: Range = (0.0, 0.0)
    #: The share of the picture that is nearer than the horizon. Below 1, far land is as hazy as the sky.
    horizon: Range = (1.0, 1.0)
    #: The share of the density that the sky is spared, because a photo's sky has its haze already.
    open_sky: Range = (0.0, 0.0)
    #: The standard deviation of a smooth field on the logarithm of the density.
    patchiness: Range = (0.0, 0.0)
    #: The lowest transmission to be undone. Thicker haze partly stays, so that a model does not learn to darken skies.
    reach: float = Field(default=0.0, ge=0, lt=1)
    #: The share of the density that is to stay, as the glow of a city at night should.
    stays: float = Field(default=0.0, ge=0, le=1)

    #: The light's brightest channel, before `tint`.
    light: Range = (0.7, 1.0)
    #: A factor drawn for each of its channels. The result is clipped to [`dimmest`, 1].
    tint: Range = (1.0, 1.0)
    dimmest: float = 0.02
    #: Its colour: below 0 is blue, above 0 is sand.
    warmth: Range = (0.0, 0.0)
    #: How much red it lacks besides, as a logarithm. This turns violet blue into sky blue.
    cyan: Range = (0.0, 0.0)
    #: The standard deviation of a smooth field on its logarithm.
    unevenness: Range = (0.0, 0.0)
    #: How much of its colour tints the scene, and is to be removed with the haze.
    cast: Range = (0.0, 0.0)
    #: How much of its colour tints the scene and is to stay, as under street lamps.
    ambience: Range = (0.0, 0.0)

    #: The share of its brightness that the scene loses against the light, as under a dull sky.
    gloom: Range = (0.0, 0.0)
    #: How much more than green blue is scattered, and red less, as a logarithm.
    dispersion: Range = (0.0, 0.0)

    #: A factor on the brightness of both the scene and the light.
    exposure: Range = (1.0, 1.0)
    #: The encoding exponent. 1 mixes haze in stored values; 2.2 mixes it in linear light.
    gamma: Range = (1.0, 1.0)
    #: The share of brightness that the corners lose, in both pictures.
    vignette: Range = (0.0, 0.0)
    #: The level that becomes black, in both pictures. Below 0 it is flare, which lifts the shadows.
    black: Range = (0.0, 0.0)
    #: The standard deviation of sensor noise.
    noise: Range = (0.0, 0.0)

    def suits(self, record: Record) -> bool:
        in_place = self.scenes in ("all", "indoor" if record.indoor else "outdoor")
        return in_place and not any(fnmatchcase(record.name, pattern) for pattern in self.leave_out)


def add_weather(
    clear: Picture, depth: Plane, metres: float, atmosphere: Atmosphere, rng: np.random.Generator
) -> Example:
    """Draws one haze from `atmosphere`. The hazy picture is rounded to 8 bits, as a file would be.

    `metres` is the distance that a depth of 1 stands for, or 0 if that is not known.
    """

    def draw(bounds: Range) -> float:
        return bounds[0] + (bounds[1] - bounds[0]) * rng.random()

    # Channels go first here: NumPy is several times slower along a last axis of three.
    clear, depth = np.ascontiguousarray(clear.transpose(2, 0, 1)), depth[..., 0]

    if any(atmosphere.levels):
        clear = _stretched(clear, draw(atmosphere.levels))
    sky = ((depth - _SKY_BEGINS) / _SKY_RAMP).clip(0, 1)
    if onset := draw(atmosphere.onset):
        near = float(np.interp(onset, (0, 1, 2), (0, depth.min(), np.median(depth[::4, ::4]))))
        depth = (depth - near).clip(0, None) / max(1 - near, 0.3)
    if any(atmosphere.gap):
        gap, edge = draw(atmosphere.gap), float(np.quantile(depth[::4, ::4], draw((0.15, 0.7))))
        depth = (depth + gap * ((depth - edge) / 0.03).clip(0, 1)) / (1 + gap)
    if min(atmosphere.horizon) < 1:
        far = float(np.quantile(depth[::4, ::4], np.clip(draw(atmosphere.horizon), 0, 1)))
        depth = (depth / max(far, 0.05)).clip(0, 1)
    depth = depth ** draw(atmosphere.perspective)
    depth = depth + draw(atmosphere.flatten) * (0.6 - depth)
    if any(atmosphere.open_sky):
        depth = depth * (1 - draw(atmosphere.open_sky) * sky)
    patches = _field(depth.shape, int(rng.integers(2, 8)), draw(atmosphere.patchiness), rng)
    if atmosphere.metres:
        depth = depth * (metres or atmosphere.metres)
    transmission = np.exp(-draw(atmosphere.density) * depth * patches)

    colour = np.exp(draw(atmosphere.warmth) * _WARM)
    if any(atmosphere.cyan):
        colour[0] *= np.exp(-draw(atmosphere.cyan))
    tint = np.array([draw(atmosphere.tint) for _ in range(3)], np.float32)
    light = (draw(atmosphere.light) * colour / colour.max() * tint).clip(atmosphere.dimmest, 1)
    exposure = draw(atmosphere.exposure)
    light = (exposure * light).clip(0, 1).reshape(3, 1, 1)
    clear = (exposure * clear * (light / light.max()) ** draw(atmosphere.ambience)).clip(0, 1)
    if any(atmosphere.gloom):
        clear *= 1 - draw(atmosphere.gloom)
    cast = (light / light.mean()) ** draw(atmosphere.cast)
    local_light = light * _field(depth.shape, 2, draw(atmosphere.unevenness), rng)

    gamma = draw(atmosphere.gamma)

    def veiled(scene: np.ndarray, transmission: Grid, light: np.ndarray) -> np.ndarray:
        return physics.add_haze(scene**gamma, transmission, light**gamma).clip(0, None) ** (1 / gamma)

    spectrum = np.exp(draw(atmosphere.dispersion) * _BLUER) if any(atmosphere.dispersion) else 1
    hazy = veiled(clear * cast, transmission**spectrum, local_light)
    if atmosphere.reach or atmosphere.stays:
        undone = transmission ** (1 - atmosphere.stays)
        undone = np.hypot(undone, atmosphere.reach * (1 - undone))
        clear, transmission = veiled(clear, transmission / undone, local_light / cast).clip(0, 1), undone
    if any(atmosphere.vignette):
        shade = 1 - draw(atmosphere.vignette) * _from_centre(depth.shape)
        hazy, clear, light = hazy * shade, clear * shade, light * shade.mean()
    if any(atmosphere.black):
        black = draw(atmosphere.black)
        hazy, clear, light = (((x - black) / (1 - black)).clip(0, 1) for x in (hazy, clear, light))
    if noise := draw(atmosphere.noise):
        hazy += noise * rng.standard_normal(hazy.shape, np.float32)
    example = {
        "hazy": to_unit(from_unit(hazy, np.uint8)),
        "clear": clear,
        "transmission": _as_encoded(transmission, gamma)[None],
        "light": light,
    }
    return {name: planes.transpose(1, 2, 0) for name, planes in example.items()}


def _stretched(scene: np.ndarray, amount: float) -> np.ndarray:
    # A scene with no true shadow or highlight, such as a patch of sky, is not given one.
    black, white = amount * min(float(scene.min()), 0.2), 1 - amount * min(1 - float(scene.max()), 0.3)
    return (scene - black) / (white - black)


def _as_encoded(transmission: Grid, gamma: float) -> Grid:
    """The transmission that, applied to stored values, has the same effect on a typical tone."""
    tone = 0.4  # relative to the light
    return (1 - (1 - transmission * (1 - tone**gamma)) ** (1 / gamma)) / (1 - tone)


def _from_centre(shape: tuple[int, ...]) -> Grid:
    """The squared distance from the centre, which is 1 in the corners."""
    rows, columns = (np.linspace(-1, 1, length, dtype=np.float32) ** 2 for length in shape)
    return np.add.outer(rows, columns) / 2


def _field(shape: tuple[int, ...], cells: int, deviation: float, rng: np.random.Generator) -> Grid:
    """A smooth random factor about 1."""
    coarse = Image.fromarray(deviation * rng.standard_normal((cells, cells), np.float32))
    return np.exp(np.asarray(coarse.resize((shape[1], shape[0]), Image.Resampling.BICUBIC)))
