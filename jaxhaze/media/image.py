"""Reading image files, through OpenImageIO."""

import dataclasses
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO
from PIL import Image, JpegImagePlugin

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.pixels import colour_and_alpha, convert, from_unit, to_unit

oiio: Any = OpenImageIO

FORMATS = {
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".jpe": "jpeg",
    ".jfif": "jpeg",
    ".png": "png",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".webp": "webp",
    ".bmp": "bmp",
}

#: Above the 400 megapixels of the largest pixel-shift cameras.
MAX_PIXELS = 500_000_000
LIMIT = f"{MAX_PIXELS // 10**6} megapixels"

_TYPES = ("uint8", "uint16", "half", "float")

# Attributes about how a file was stored, which say nothing of the picture.
_STORAGE = re.compile(r"(oiio|jpeg|png|tiff|webp|bmp|ICCProfile):|compression|planarconfig|thumbnail_", re.IGNORECASE)

# libjpeg warns of these in sound files from real cameras. Any other complaint means lost pixels.
_HARMLESS = re.compile("extraneous bytes before marker|Invalid SOS parameters|unknown JFIF revision")


@dataclasses.dataclass(frozen=True)
class Photo:
    """Upright pixels (grey or RGB, then straight alpha if any), and what else the file said."""

    pixels: Pixels
    format: str = "png"
    #: OpenImageIO's attributes: EXIF, XMP, IPTC and the colour profile.
    metadata: tuple[Any, ...] = ()


def read_photo(path: Path) -> Photo:
    with _opened(path) as file:
        spec = oiio.ImageSpec(file.spec())
        pixels = file.read_image(spec.format)
        complaint = file.geterror().partition("\n")[0]
        if pixels is None or (complaint and not (_HARMLESS.search(complaint) and _is_whole_jpeg(path))):
            raise JaxhazeError(f"{path} is damaged or cut short ({complaint})")
        kind = file.format_name()
        if file.seek_subimage(1, 0) and file.spec().roi == spec.roi:
            raise JaxhazeError(f"{path} holds several frames or pages; save each as a file of its own")

    pixels = pixels.reshape(spec.height, spec.width, spec.nchannels)
    if {spec.getattribute(f"{kind}:ColorSpace")} & {"CMYK", "YCbCrK"}:
        pixels = _through_print_profile(path, spec, pixels)
    if kind == "tiff" and spec.alpha_channel >= 0 and not spec.getattribute("oiio:UnassociatedAlpha"):
        pixels = _unpremultiplied(pixels)
    pixels = _upright(pixels, spec)
    kept = [item for item in spec.extra_attribs if not _STORAGE.match(item.name) or item.name == "oiio:ColorSpace"]
    return Photo(pixels, kind, tuple(kept))


def read_rgb(path: Path) -> Pixels:
    """Three channels, whatever the file has."""
    colour, _ = colour_and_alpha(read_photo(path).pixels)
    return np.broadcast_to(colour, (*colour.shape[:2], 3))


def read_size(path: Path) -> tuple[int, int]:
    """The upright height and width, from the header alone."""
    with _opened(path) as file:
        spec = file.spec()
        return (spec.width, spec.height) if 5 <= _orientation(spec) <= 8 else (spec.height, spec.width)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    path.open("rb").close()  # for the system's own word on a missing or forbidden file
    hints = oiio.ImageSpec()
    hints.attribute("oiio:UnassociatedAlpha", 1)
    file = oiio.ImageInput.open(str(path), hints)
    if file is None or file.format_name() not in FORMATS.values():
        reason = oiio.geterror()
        if "limits:" in reason or "header claims" in reason:
            raise JaxhazeError(f"{path} claims more pixels than it holds, or than the limit of {LIMIT}")
        raise JaxhazeError(f"{path} is damaged, or is not a JPEG, PNG, TIFF, WebP or BMP image")
    try:
        spec = file.spec()
        if spec.image_pixels() > MAX_PIXELS:
            raise JaxhazeError(f"{path} is {spec.width}×{spec.height}; the limit is {LIMIT}")
        if spec.nchannels > 4 or str(spec.format) not in _TYPES:
            raise JaxhazeError(f"{path} has {spec.nchannels} channels of {spec.format}, which is not a photo's layout")
        yield file
    finally:
        file.close()


def _is_whole_jpeg(path: Path) -> bool:
    """libjpeg reports only its first warning, so a harmless one can hide a missing end."""
    try:
        with JpegImagePlugin.JpegImageFile(path) as image:
            image.draft(None, (1, 1))
            image.load()
    except (OSError, SyntaxError):
        return False
    return True


def _orientation(spec: Any) -> int:
    return spec.get_int_attribute("Orientation", 1)


def _upright(pixels: Pixels, spec: Any) -> Pixels:
    """Applies the EXIF orientation, and makes `spec` say so."""
    orientation = _orientation(spec)
    if 5 <= orientation <= 8:
        pixels = pixels.swapaxes(0, 1)
        for name, side in (("Exif:PixelYDimension", spec.width), ("Exif:PixelXDimension", spec.height)):
            if spec.getattribute(name):
                spec.attribute(name, side)
    if orientation != 1:
        spec.attribute("Orientation", 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _through_print_profile(path: Path, spec: Any, pixels: Pixels) -> Pixels:
    """OpenImageIO turns CMYK into RGB without the profile, which then no longer applies."""
    from PIL import ImageCms

    profile = spec.getattribute("ICCProfile")
    spec.erase_attribute("ICCProfile")
    if profile is None or bytes(profile[16:20]) != b"CMYK":
        return pixels
    with Image.open(path) as inks:
        inks.getexif().pop(0x0112, None)  # the orientation is applied later
        rgb = ImageCms.profileToProfile(inks, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
    return convert(np.asarray(rgb), pixels.dtype)


def _unpremultiplied(pixels: Pixels) -> Pixels:
    straight = pixels.copy()
    for row in straight:
        row[:, :-1] = from_unit(to_unit(row[:, :-1]) / np.maximum(to_unit(row[:, -1:]), 1e-6), row.dtype)
    return straight
