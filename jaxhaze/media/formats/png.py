"""PNG. Pillow handles the chunks, and imagecodecs the pixels, which Pillow would cut to 8 bits."""

import logging
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from jaxhaze.arrays import Pixels
from jaxhaze.media import orientation
from jaxhaze.media.colour import SRGB, Encoding
from jaxhaze.media.photo import SEVERAL_FRAMES, Metadata, Photo, Saving, Unsupported
from jaxhaze.media.pixels import colour_and_alpha, from_unit

# libpng remarks on sound files, such as interlaced ones.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())

HOLDS = {"grey", "grey with alpha", "alpha", "16 bits", "exif", "xmp", "icc", "cicp", "native colour"}

_XMP, _EXIF_AS_TEXT = b"XML:com.adobe.xmp\0", "Raw profile type exif"
_KEYWORDS = (_XMP, _EXIF_AS_TEXT.encode())
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_COLOUR = (b"gAMA", b"cHRM", b"sRGB", b"mDCV", b"cLLI", b"mDCv", b"cLLi")

# Those that describe the old file's pixels, and those that `Metadata` holds.
_NOT_CARRIED = (b"tRNS", b"bKGD", b"sBIT", b"hIST", b"sPLT", b"iDOT", b"acTL", b"fcTL", b"caBX")
_SHARED = (b"eXIf", b"iCCP", b"cICP")

# The signature and the first chunk.
_HEAD = 33

Chunk = tuple[bytes, bytes]


def size(path: Path) -> tuple[int, int]:
    (width, height), _, metadata, _ = _parsed(path)
    return orientation.upright_size(height, width, orientation.stated(metadata))


def read(path: Path) -> Photo:
    """`native` is the chunks to carry."""
    _, info, metadata, chunks = _parsed(path)
    kinds = {kind for kind, _ in chunks}
    if any(kind == b"acTL" and int.from_bytes(content[:4]) > 1 for kind, content in chunks):
        raise Unsupported(SEVERAL_FRAMES)
    chunks = [c for c in chunks if c[0] not in _NOT_CARRIED and not c[1].startswith(_KEYWORDS)]
    others = {kind for kind, _ in chunks} - {*_COLOUR, *_SHARED, b"pHYs", b"tIME"}
    pixels = imagecodecs.png_decode(path.read_bytes())
    if any(kind == b"cICP" and content[3] == 0 for kind, content in chunks):
        pixels = _to_full_range(pixels)
    return Photo(
        pixels,
        "png",
        metadata,
        _encoding(info),
        native=chunks,
        native_names=("PNG's text and other chunks",) * bool(others),
        lost=("the content credentials, which sign the unedited picture",) * (b"caBX" in kinds),
        orientation=orientation.stated(metadata),
    )


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    metadata, pixels = (
        photo.metadata,
        np.ascontiguousarray(photo.pixels[..., 0] if photo.pixels.shape[2] == 1 else photo.pixels),
    )
    profile_name = dict(photo.native or ()).get(b"iCCP", b"ICC Profile").partition(b"\0")[0]
    dpi = None if photo.native is not None else metadata.dpi
    shared = {
        b"cICP": metadata.cicp and bytes((*metadata.cicp, 0, 1)),
        b"iCCP": metadata.icc and profile_name + bytes(2) + zlib.compress(metadata.icc),
        b"eXIf": metadata.exif,
        b"iTXt": metadata.xmp and _XMP + bytes(4) + metadata.xmp,
        b"pHYs": dpi and struct.pack(">IIB", *(round(x / 0.0254) for x in dpi), 1),
    }
    own = [chunk for chunk in photo.native or () if chunk[0] in _COLOUR or not saving.strip_metadata]
    own = [chunk for chunk in own if chunk[0] not in _SHARED]
    encoded = memoryview(imagecodecs.png_encode(pixels, 3, filter=imagecodecs.PNG.FILTER.SUB))
    file.write(encoded[:_HEAD])
    for kind, content in (*shared.items(), *own):
        if content:
            PngImagePlugin.putchunk(file, kind, content)
    file.write(encoded[_HEAD:])


def _parsed(path: Path) -> tuple[tuple[int, int], dict[Any, Any], Metadata, list[Chunk]]:
    """The width and height, Pillow's `info`, and every optional chunk, wherever in the file it lies."""
    chunks = []
    with path.open("rb") as file:
        file.seek(8)
        stream = PngImagePlugin.PngStream(file)
        while (chunk := stream.read())[0] != b"IEND":
            kind, start, length = chunk
            if kind[:1].islower() and kind != b"fdAT":
                chunks.append((kind, file.read(length)))
                file.seek(start)
            if kind in (b"IHDR", b"gAMA", b"cHRM", b"sRGB", b"pHYs") or (
                kind in _TEXT and chunks[-1][1].startswith(_KEYWORDS)
            ):
                stream.call(*chunk)
            file.seek(start + length + 4)
    info, found = stream.im_info, dict(chunks)
    block = found.get(b"eXIf") or bytes.fromhex("".join(info.get(_EXIF_AS_TEXT, "").split("\n")[3:]))
    # Not through Pillow, which refuses a profile of more than 1 MiB.
    icc = zlib.decompressobj().decompress(found.get(b"iCCP", b"").partition(b"\0")[2][1:], 2**26) or None
    cicp = (found[b"cICP"][0], found[b"cICP"][1]) if b"cICP" in found else None
    metadata = Metadata(block.removeprefix(b"Exif\0\0") or None, info.get("xmp"), None, icc, cicp, info.get("dpi"))
    return stream.im_size, info, metadata, chunks


def _to_full_range(pixels: Pixels) -> Pixels:
    """Stretches video's narrow range, in which black is 16 and white 235 at eight bits."""
    step = 256 ** (pixels.itemsize - 1)
    levels = from_unit((np.arange(256 * step) / step - 16) / 219, pixels.dtype)
    colour, alpha = colour_and_alpha(np.atleast_3d(pixels))
    return levels[colour] if alpha is None else np.dstack([levels[colour], alpha])


def _encoding(info: dict[Any, Any]) -> Encoding:
    if "srgb" in info:
        return SRGB
    white_first = info.get("chromaticity", ())
    primaries = (*white_first[2:], *white_first[:2]) if all(white_first) else None
    exponent = 1 / (info.get("gamma") or 1 / 2.2)
    # Programs write 2.2 for sRGB.
    return Encoding.of("srgb" if abs(exponent - 2.2) < 0.1 else exponent, primaries)
