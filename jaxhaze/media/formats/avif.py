"""AVIF. Pillow writes metadata but only 8-bit sRGB. imagecodecs writes deep and HDR pixels but no metadata."""

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile

from jaxhaze.media import exif, xmp
from jaxhaze.media.colour import SRGB, Encoding
from jaxhaze.media.formats import heif, pillow
from jaxhaze.media.photo import SEVERAL_FRAMES, Photo, Saving, Unsupported
from jaxhaze.media.pixels import from_unit, to_stored

HOLDS = {"grey", "alpha", "16 bits", "exif", "xmp", "icc", "cicp"}

_QUALITY, _SPEED = 80, 8

# libavif's own limit, which neither binding can raise.
_MAX_PIXELS = 16384**2


def size(path: Path) -> tuple[int, int]:
    properties = dict(heif.contents(path.read_bytes()).main)
    width, height = struct.unpack_from(">II", properties[b"ispe"], 4)
    quarter_turns = properties.get(b"irot", b"\0")[0]
    return (width, height) if quarter_turns % 2 else (height, width)


def read(path: Path) -> Photo:
    """`native` is the chroma subsampling and the bit depth."""
    if math.prod(size(path)) > _MAX_PIXELS:
        raise Unsupported(f"is larger than the {_MAX_PIXELS // 10**6} megapixels that can be read from AVIF")
    data = path.read_bytes()
    contents = heif.contents(data)
    with AvifImageFile(path) as image:
        if image.n_frames > 1:
            raise Unsupported(SEVERAL_FRAMES)
        metadata = pillow.metadata_of(image)
    lost = contents.lost()
    if b"iptc" in contents.other_items:
        lost.append("IPTC")
    if metadata.xmp != xmp.without_clip(metadata.xmp):
        lost.append("the clip")
    # The container's own turn counts. If EXIF disagrees, Pillow rewrites the block, which breaks maker notes.
    turned = exif.orientation(metadata.exif) or 1
    if metadata.exif and metadata.exif not in data and exif.has_maker_notes(metadata.exif):
        lost.append("the maker notes")
    metadata = metadata._replace(xmp=xmp.without_clip(metadata.xmp), cicp=contents.cicp())

    subsampling, bits = _coding(contents)
    pixels = imagecodecs.avif_decode(data)
    if bits > 8:
        pixels = from_unit(pixels / np.float32(2**bits - 1), np.uint16)
    return Photo(pixels, "avif", metadata, native=(subsampling, bits), lost=tuple(lost), orientation=turned)


def _coding(contents: heif.Contents) -> tuple[int, int]:
    """Returns the chroma subsampling and the bit depth. A picture made of tiles has those of its first tile."""
    flags = next(content[2] for kind, content in contents.main + contents.properties if kind == b"av1C")
    subsampling = {0x00: 444, 0x08: 422, 0x0C: 420}[flags & 0x0C]
    bits = {0x00: 8, 0x40: 10, 0x60: 12}[flags & 0x60]
    return subsampling, bits


def write(file: BinaryIO, photo: Photo, saving: Saving) -> list[str]:
    pixels, metadata, quality = photo.pixels, photo.metadata, saving.quality or _QUALITY
    subsampling, bits = photo.native or (444, 10)
    chroma = "400" if pixels.shape[2] == 1 else str(subsampling or 444)
    deep, blocks = pixels.itemsize > 1, {"EXIF": metadata.exif, "XMP": metadata.xmp}
    needs_cicp = Encoding.from_cicp(*metadata.cicp) == photo.encoding != SRGB if metadata.cicp else False
    if (needs_cicp and (photo.encoding.is_hdr or not metadata.icc)) or (
        deep and not any((*blocks.values(), metadata.icc))
    ):
        primaries, transfer = metadata.cicp or (1, 13)
        pixels = ((pixels.astype(np.uint32) * (2**bits - 1) + 32767) // 65535).astype(np.uint16) if deep else pixels
        colours: Any = dict(primaries=primaries, transfer=transfer, matrix=9 if primaries == 9 else 6)
        layout: Any = dict(bitspersample=bits if deep else 8, pixelformat=f"yuv{chroma}")
        file.write(imagecodecs.avif_encode(np.ascontiguousarray(pixels), quality, speed=_SPEED, **layout, **colours))
        return [name for name, block in blocks.items() if block]
    pillow.from_pixels(to_stored(pixels, np.uint8)).save(
        file,
        "avif",
        quality=quality,
        speed=_SPEED,
        subsampling=":".join(chroma),
        exif=metadata.exif and exif.without_orientation(metadata.exif),
        xmp=metadata.xmp,
        icc_profile=metadata.icc,
    )
    return ["the bits past 8"] * deep
