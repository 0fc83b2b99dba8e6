"""Haze estimated on a small copy of a photo, and removed at full size.

The transmission is carried to full size by the fast guided filter (He and Sun, 2015): within
each neighbourhood it is a linear function of brightness, so its edges follow the photo's.
"""

from typing import Annotated, ClassVar, NamedTuple, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jaxhaze import physics
from jaxhaze.arrays import Colours, Features, Images, Maps
from jaxhaze.models import finishing, noise
from jaxhaze.models.dehazer import Dehazed, Dehazer
from jaxhaze.models.layers import brightness, darkest_channel, global_mean, join
from jaxhaze.models.mode import INFERENCE, Mode
from jaxhaze.resample import Window, box_mean, enlarge

# Each guide's share of the softness. Colour varies less than brightness does.
_SOFTNESS = (1.0, 0.5, 0.25)


class Haze(NamedTuple):
    """Transmission as slope · `guides` + offset, the light, and a white balance for the result."""

    #: For as many of the guides as it has channels.
    slope: Float[Array, "batch rows columns guides"]
    offset: Float[Array, "batch rows columns 1"]
    light: Float[Array, "batch #rows #columns 3"]
    gain: Colours
    #: From `noise.backdrop`. It describes one picture and not the air, so a video must not average it.
    backdrop: Float[Array, "batch _ _ 4"] | None = None


jax.export.register_namedtuple_serialization(Haze, serialized_name="jaxhaze.Haze")


class GuidedDehazer(Dehazer):
    """A model that only has to estimate the haze on a size × size copy. Its settings say what is done around that."""

    halo: ClassVar[int | None] = 0
    restore_has_weights: ClassVar[bool] = False

    size: PositiveInt = 128
    #: A picture whose brightest part is below this is brightened to it for the estimate.
    white_level: Annotated[float, Field(ge=0, le=1)] = 0.0
    #: Whether a brighter picture is dimmed to that level too, so that exposure does not matter at all.
    dim_to_white_level: bool = False
    #: Whether black bars and thin borders are left out of the estimate.
    ignore_frame: bool = True
    #: Whether the estimate is averaged with the mirror image's, which errs differently.
    mirror: bool = True
    #: Whether a picture without colour gets a light without colour.
    keep_grey: bool = False
    #: Dehazing fades out as a picture's mean value falls from this to half of it.
    dusk: NonNegativeFloat = 0.0
    #: Dividing by less than this turns noise and JPEG blocks into the picture.
    min_transmission: PositiveFloat = 0.15
    #: The floor for the part of a pixel that is not the light's colour. Without it, skies turn to rainbows.
    min_colour_transmission: NonNegativeFloat = 0.4
    #: Whether white balance stops at neutral or beige.
    limit_balance: bool = True
    #: Whether what is brighter than the light rolls off toward white, instead of clipping.
    soft_highlights: bool = False
    #: Noise in flat parts, such as the sky, is not amplified. This is the most that the small copy is taken to have.
    max_noise: Annotated[float, Field(ge=0, le=0.02)] = 0.0

    def estimates(self, small: Images, mode: Mode) -> list[Haze]:
        """Successive estimates, the best last."""
        raise NotImplementedError

    @nn.nowrap
    def working_shape(self, height: int, width: int) -> tuple[int, int]:
        return self.size, self.size

    @nn.nowrap
    def for_training(self) -> Self:
        """Without the steps that hide an estimate's errors, from which it could then not learn."""
        return self.clone(
            ignore_frame=False,
            mirror=False,
            keep_grey=False,
            dusk=0.0,
            min_transmission=0.08,
            min_colour_transmission=0.0,
            limit_balance=False,
            soft_highlights=False,
            max_noise=0.0,
        )

    def estimate(self, small: Images, mode: Mode = INFERENCE) -> list[Haze]:
        small = jnp.where(small < 0, 0, small)  # the estimate takes logarithms
        exposure = finishing.exposure(small, self.white_level, self.dim_to_white_level) if self.white_level else 1
        seen = jnp.minimum(small / exposure, 1) if self.white_level else small
        seen = finishing.without_frame(seen) if self.ignore_frame else seen
        if self.mirror:
            both = self.estimates(jnp.concatenate([seen, seen[:, :, ::-1]]), mode)
            hazes = jax.tree.map(lambda x: (x[: len(seen)] + x[len(seen) :, :, ::-1]) / 2, both)
        else:
            hazes = self.estimates(seen, mode)
        hazes = [haze._replace(slope=haze.slope / exposure, light=haze.light * exposure) for haze in hazes]
        if self.keep_grey:
            hazes = [_paled(haze, finishing.colourfulness(seen)) for haze in hazes]
        if self.dusk:
            daylight = jnp.clip(2 * global_mean(brightness(seen * exposure)) / self.dusk - 1, 0, 1)
            hazes = [_thinned(haze, daylight) for haze in hazes]
        if self.max_noise:
            backdrop = noise.backdrop(small, hazes[-1].light, self.max_noise * exposure)
            hazes = [haze._replace(backdrop=backdrop) for haze in hazes]
        return hazes

    def restore(
        self, hazy: Images, estimate: list[Haze], window: Window | None = None, mode: Mode = INFERENCE
    ) -> Dehazed:
        return Dehazed.after([self._remove(hazy, haze, window) for haze in estimate])

    @nn.nowrap
    def _remove(self, hazy: Images, haze: Haze, window: Window | None) -> Dehazed:
        grain = 0 if haze.backdrop is None else noise.in_picture(hazy, enlarge(haze.backdrop, hazy, window))
        hazy = hazy - grain
        transmission = enlarge(haze.offset, hazy, window)
        for slope, guide in zip(jnp.split(haze.slope, haze.slope.shape[-1], -1), guides(hazy), strict=False):
            transmission += enlarge(slope, hazy, window) * guide
        transmission = jnp.clip(transmission, self.min_transmission, 1)
        light = haze.light if haze.light.shape[1:3] == (1, 1) else enlarge(haze.light, hazy, window)
        if self.min_colour_transmission > self.min_transmission:
            image = finishing.remove_haze_calmly(hazy, transmission, light, self.min_colour_transmission)
        else:
            image = physics.remove_haze(hazy, transmission, light)
        image = finishing.balanced(image, haze.gain) if self.limit_balance else image * haze.gain
        image = finishing.rolled_off(image, hazy) if self.soft_highlights else image
        return Dehazed(image + grain, transmission, light)


def guides(images: Images) -> tuple[Maps, Maps, Maps]:
    """What transmission may follow from pixel to pixel: brightness, saturation and warmth."""
    grey = brightness(images)
    return grey, grey - darkest_channel(images), (images[..., :1] - images[..., 2:]) / 2


def guided_lines(images: Images, transmission: Maps, radius: int, softness: float) -> tuple[Features, Maps]:
    """The guided filter's slope and offset. Brightness variance below `softness` is not an edge."""
    guide = brightness(images)
    mean_guide, mean_target = box_mean(guide, radius), box_mean(transmission, radius)
    covariance = box_mean(guide * transmission, radius) - mean_guide * mean_target
    variance = box_mean(guide * guide, radius) - mean_guide**2
    slope = covariance / (variance + softness)
    return box_mean(slope, radius), box_mean(mean_target - slope * mean_guide, radius)


def colour_guided_lines(images: Images, transmission: Maps, radius: int, softness: float) -> tuple[Features, Maps]:
    """The same for all three `guides`, which tell a brown tree from blue haze of the same brightness."""
    guide = join(*guides(images))
    mean_guide, mean_target = box_mean(guide, radius), box_mean(transmission, radius)

    def covariance(x: Maps, mean: Maps) -> Features:
        return box_mean(guide * x, radius) - mean_guide * mean

    ridge = softness * jnp.diag(jnp.array(_SOFTNESS))[:, None, None, None]
    a, b, c = (covariance(guide[..., i : i + 1], mean_guide[..., i : i + 1]) + ridge[i] for i in range(3))
    # Cramer's rule, because export formats have no solver.
    adjugate, target = (jnp.cross(b, c), jnp.cross(c, a), jnp.cross(a, b)), covariance(transmission, mean_target)
    slope = join(*(_dot(row, target) for row in adjugate)) / _dot(a, adjugate[0])
    return box_mean(slope, radius), box_mean(mean_target - _dot(slope, mean_guide), radius)


def _dot(a: Features, b: Features) -> Maps:
    return (a * b).sum(-1, keepdims=True)


def _thinned(haze: Haze, share: Maps) -> Haze:
    return Haze(share * haze.slope, 1 + share * (haze.offset - 1), haze.light, 1 + share * (haze.gain - 1))


def _paled(haze: Haze, share: Maps) -> Haze:
    """Keeps `share` of the colour in the light and the white balance."""
    light, gain = (brightness(x) + share * (x - brightness(x)) for x in (haze.light, haze.gain))
    return haze._replace(light=light, gain=gain)
