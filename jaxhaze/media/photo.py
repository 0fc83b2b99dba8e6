"""A picture, with all that its file said about it."""

import dataclasses
from typing import Any, NamedTuple

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.colour import SRGB, Encoding

#: Above the 400 megapixels of the largest pixel-shift cameras.
MAX_PIXELS = 500_000_000
LIMIT = f"{MAX_PIXELS // 10**6} megapixels"


class Metadata(NamedTuple):
    """What several formats can hold, as the bytes that were read."""

    exif: bytes | None = None
    xmp: bytes | None = None
    iptc: bytes | None = None
    icc: bytes | None = None
    #: The codes of ITU-T H.273 for the primaries and the transfer curve.
    cicp: tuple[int, int] | None = None
    dpi: tuple[float, float] | None = None


@dataclasses.dataclass(frozen=True)
class Photo:
    #: Grey or RGB, then straight alpha if any.
    pixels: Pixels
    format: str = "png"
    metadata: Metadata = dataclasses.field(default_factory=Metadata)
    encoding: Encoding = SRGB
    #: What only this format's own writer understands, and the names of those parts that a user would miss.
    native: Any = None
    native_names: tuple[str, ...] = ()
    #: The names of what the file held and no writer can carry.
    lost: tuple[str, ...] = ()
    #: The EXIF orientation of `pixels`. `read_photo` applies it.
    orientation: int = 1


class Saving(NamedTuple):
    #: From 1 to 100, for lossy formats. None stays near the source's.
    quality: int | None = None
    #: Whether to keep only what the picture needs to look right.
    strip_metadata: bool = False


class Unsupported(JaxhazeError):
    """A sound file that cannot be taken. The message follows the file's name."""


SEVERAL_FRAMES = "holds several frames or pages; save each as a file of its own"
