"""The settings of one kind of weather. Each range is sampled uniformly, afresh for every picture."""

from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jaxhaze.data.records import Record
from jaxhaze.settings import Range, Settings


class Sampling(Settings):
    """Which scenes get the weather, and how they are shown."""

    #: Its share of the synthetic examples, against the other atmospheres' weights.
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

    def suits(self, record: Record) -> bool:
        in_place = self.scenes in ("all", "indoor" if record.indoor else "outdoor")
        return in_place and not any(fnmatchcase(record.name, pattern) for pattern in self.leave_out)


class Distance(Settings):
    """How a scene's map becomes the distance that its light travels through haze."""

    #: If set, a scene with disparity in [0, 1] lies at 1 / (disparity + offset). It is drawn on a logarithmic scale.
    offset: tuple[PositiveFloat, PositiveFloat] | None = None
    #: With an `offset`, how many times as far as the farthest land the sky is.
    sky: Range = (1.0, 1.0)
    #: Where the haze begins: at the camera (0), the nearest object (1), or the median distance (2).
    onset: Range = (0.0, 0.0)
    #: A gap that is opened at some depth, as behind a ridge or a near object, against the depth of the scene.
    gap: Range = (0.0, 0.0)
    #: The share of the picture that is nearer than the horizon. Below 1, far land is as hazy as the sky.
    horizon: Range = (1.0, 1.0)
    #: The exponent on depth. Above 1 the haze gathers in the distance.
    perspective: Range = (1.0, 1.0)
    #: How far depth is blended toward one distance for everything.
    flatten: Range = (0.0, 0.0)
    #: The share of the density that the sky is spared, because a photo's sky has its haze already.
    open_sky: Range = (0.0, 0.0)


class Medium(Settings):
    """How thick the haze is, and how much of it a model should remove."""

    #: β in t = exp(−β·depth), where the far part of a scene has a depth of 1.
    density: Range = (0.5, 2.0)
    #: If set, β is per metre, and a scene whose depth has no unit is taken to be this deep.
    metres: PositiveFloat | None = None
    #: The standard deviation of a smooth field on the logarithm of the density.
    patchiness: Range = (0.0, 0.0)
    #: How much more than green blue is scattered, and red less, as a logarithm.
    dispersion: Range = (0.0, 0.0)
    #: The lowest transmission to be undone. Haze that hides the scene stays, so that a model leaves the sky alone.
    reach: float = Field(default=0.0, ge=0, lt=1)
    #: The share of the density that is to stay, as the glow of a city at night should.
    stays: float = Field(default=0.0, ge=0, le=1)


class Lighting(Settings):
    """The atmospheric light, and what it does to the scene."""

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
    #: How much dimmer it is at the bottom of the picture than at the top, as a logarithm.
    falloff: Range = (0.0, 0.0)
    #: How much of its colour tints the scene, and is to be removed with the haze.
    cast: Range = (0.0, 0.0)
    #: How much of its colour tints the scene and is to stay, as under street lamps.
    ambience: Range = (0.0, 0.0)
    #: The share of its brightness that the scene loses against the light, as under a dull sky.
    gloom: Range = (0.0, 0.0)


class Camera(Settings):
    """What happens to both the hazy picture and the clear one."""

    #: How far a scene's darkest and brightest values are first stretched toward black and white.
    levels: Range = (0.0, 0.0)
    #: A factor on the scene's saturation. An overcast day has far less than most published pictures.
    saturation: Range = (1.0, 1.0)
    #: A factor on the brightness of both the scene and the light.
    exposure: Range = (1.0, 1.0)
    #: The encoding exponent. 1 mixes haze in stored values; 2.2 mixes it in linear light.
    gamma: Range = (1.0, 1.0)
    #: The share of brightness that the corners lose.
    vignette: Range = (0.0, 0.0)
    #: The level that becomes black. Below 0 it is flare, which lifts the shadows.
    black: Range = (0.0, 0.0)
    #: The standard deviation of sensor noise, which only the hazy picture has.
    noise: Range = (0.0, 0.0)


class Atmosphere(Camera, Lighting, Medium, Distance, Sampling):
    """One kind of weather. The defaults are the textbook's: I = J·t + A·(1 − t), with one grey light."""
