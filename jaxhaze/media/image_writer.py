"""Writing image files, and naming whatever the format cannot take."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media import exif, formats, xmp
from jaxhaze.media.atomic import atomically
from jaxhaze.media.colour import LINEAR, SRGB, Encoding, diffuse_white, linear_profile
from jaxhaze.media.files import PathName
from jaxhaze.media.photo import Metadata, Photo, Saving, Unsupported
from jaxhaze.media.pixels import colour_and_alpha, from_unit, to_stored, to_unit

_NAMES = {"exif": "EXIF", "xmp": "XMP", "iptc": "IPTC"}


def write_photo(
    path: Path, photo: Photo, format: str | None = None, like: Sequence[PathName | None] = (), overwrite: bool = True
) -> None:
    """Writes atomically, by default in the photo's own format."""
    with atomically(path, like, overwrite) as partial, partial.open("wb") as file:
        encode_photo(file, path, photo, format or photo.format, Saving())


def encode_photo(file: BinaryIO, path: Path, photo: Photo, format: str, saving: Saving) -> list[str]:
    """Writes to `file`, which is to be `path`. Returns the names of what was left out without being asked."""
    writer, left_out = formats.module(format, path), list(photo.lost)
    if format != photo.format:
        left_out += photo.native_names
        photo = dataclasses.replace(
            photo, native=None, metadata=photo.metadata._replace(xmp=xmp.without_clip(photo.metadata.xmp))
        )
    if saving.strip_metadata:
        photo, left_out = dataclasses.replace(photo, metadata=_stripped(photo.metadata)), []
    left_out += [name for key, name in _NAMES.items() if getattr(photo.metadata, key) and key not in writer.HOLDS]
    if (converted := _in_colours_for(writer, photo, format)) is not photo:
        left_out += ["the colour space (converted to sRGB)"] * (converted.encoding == SRGB)
        photo = converted
    if photo.pixels.itemsize > 1 and not writer.HOLDS & {"16 bits", "floats"}:
        left_out.append("the bits past 8")
    try:
        photo = _storable(photo, writer)
        return left_out + (writer.write(file, photo, saving) or [])
    except Unsupported as error:
        raise JaxhazeError(f"{path} {error}") from None
    except (ValueError, RuntimeError) as error:  # such as a side that is too long for the format
        raise JaxhazeError(f"cannot write {path} ({' '.join(str(error).split())})") from None


def _stripped(metadata: Metadata) -> Metadata:
    mark = exif.adobe_rgb_mark() if exif.says_adobe_rgb(metadata.exif) else None
    return Metadata(mark, xmp.only_projection(metadata.xmp), None, metadata.icc, metadata.cicp)


def _in_colours_for(writer: ModuleType, photo: Photo, format: str) -> Photo:
    """The photo itself if the format can say what its values mean. Otherwise linear floats, or else sRGB."""
    encoding, metadata, floats = photo.encoding, photo.metadata, photo.pixels.dtype.kind == "f"
    if format == photo.format and "native colour" in writer.HOLDS:
        return photo
    mark = "icc" if metadata.icc and not encoding.is_hdr else "cicp" if metadata.cicp else "exif"
    marked = mark in writer.HOLDS and (mark != "exif" or exif.says_adobe_rgb(metadata.exif))
    # Linear light and HDR would show bands in 8 bits, and highlights above 1 fit only in floats.
    fits = "floats" in writer.HOLDS if floats and encoding.curve == 1 else "16 bits" in writer.HOLDS
    if "linear only" not in writer.HOLDS and (encoding == SRGB or (marked and (fits or _suits_8_bits(encoding)))):
        return photo
    linear = "linear only" in writer.HOLDS or ("floats" in writer.HOLDS and (floats or encoding.is_hdr))
    icc = linear_profile() if linear and photo.pixels.shape[2] >= 3 else None
    return dataclasses.replace(
        photo,
        pixels=_converted(photo.pixels, encoding, linear),
        metadata=metadata._replace(icc=icc, cicp=None),
        encoding=LINEAR if linear else SRGB,
    )


def _suits_8_bits(encoding: Encoding) -> bool:
    return not encoding.is_hdr and encoding.curve != 1


def _converted(pixels: Pixels, encoding: Encoding, linear: bool) -> Pixels:
    """A row at a time, so that no float copy of the whole is made."""
    result = np.empty(pixels.shape, np.float32 if linear else np.uint16 if pixels.itemsize > 1 else np.uint8)
    white = diffuse_white(encoding.to_srgb(to_unit(colour_and_alpha(pixels[::16, ::16])[0])))
    scale = 1 if encoding.curve == "srgb" else white
    for row, target in zip(pixels, result, strict=True):
        colour, alpha = colour_and_alpha(to_unit(row))
        colour = encoding.to_light(colour) if linear else LINEAR.to_srgb(encoding.to_light(colour)) / scale
        values = colour if alpha is None else np.concatenate([colour, alpha], -1)
        target[...] = values if linear else from_unit(values, result.dtype)
    return result


def _storable(photo: Photo, writer: ModuleType) -> Photo:
    pixels, metadata, holds = photo.pixels, photo.metadata, writer.HOLDS
    colour, alpha = colour_and_alpha(pixels)
    if "alpha" not in holds and alpha is not None:
        if to_unit(alpha.min()) < 1:
            raise Unsupported("cannot keep the picture's transparency; write PNG, TIFF or WebP")
        pixels = colour
    if {1: "grey", 2: "grey with alpha"}.get(pixels.shape[2], "colour") not in {"colour", *holds}:
        # A grey profile is not valid on RGB.
        pixels, metadata = pixels[..., [0, 0, 0, 1][: pixels.shape[2] + 2]], metadata._replace(icc=None)
    if not (pixels.dtype.kind == "f" and "floats" in holds):
        pixels = to_stored(pixels, np.uint16 if pixels.itemsize > 1 and "16 bits" in holds else np.uint8)
    return dataclasses.replace(photo, pixels=pixels, metadata=metadata)
