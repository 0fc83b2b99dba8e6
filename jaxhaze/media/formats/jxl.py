"""JPEG XL. No one binding under a permissive licence gives its metadata, its deep pixels and its colour space."""

import tempfile
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import OpenImageIO
import pylibjxl

from jaxhaze.media.photo import SEVERAL_FRAMES, Metadata, Photo, Saving, Unsupported
from jaxhaze.media.pixels import from_unit

HOLDS = {"grey", "alpha", "exif", "xmp", "icc"}

_QUALITY = 90
_SIGNATURE = b"\0\0\0\x0cJXL \r\n\x87\n"


def size(path: Path) -> tuple[int, int]:
    header = pylibjxl.probe(path.read_bytes())
    return header["height"], header["width"]


def read(path: Path) -> Photo:
    """libjxl turns it upright."""
    data = path.read_bytes()
    header = pylibjxl.probe(data)
    if header["have_animation"]:
        raise Unsupported(SEVERAL_FRAMES)
    boxes, pixels, bits = (
        pylibjxl.decode(data, metadata=True)[1],
        imagecodecs.jpegxl_decode(data),
        header["bits_per_sample"],
    )
    if pixels.dtype.kind == "u" and bits < 8 * pixels.itemsize:
        pixels = from_unit(pixels / np.float32(2**bits - 1), pixels.dtype)
    icc, cicp = (boxes["icc"], None) if "icc" in boxes else _named_colour_space(data)
    return Photo(pixels, "jxl", Metadata(boxes.get("exif"), boxes.get("xmp"), None, icc, cicp))


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    metadata, quality = photo.metadata, saving.quality or _QUALITY
    # libjxl's own scale from JPEG's quality.
    distance = 0.1 + 0.09 * (100 - quality)
    encoded = pylibjxl.encode(photo.pixels, 5, distance, lossless=quality == 100, icc=metadata.icc)
    # The library would compress these boxes, which many programs then cannot read.
    boxes = _box(b"Exif", metadata.exif and bytes(4) + metadata.exif) + _box(b"xml ", metadata.xmp)
    if encoded.startswith(_SIGNATURE) or not boxes:
        file.write(encoded + boxes)
    else:
        file.write(_SIGNATURE + _box(b"ftyp", b"jxl \0\0\0\0jxl ") + boxes + _box(b"jxlc", encoded))


def _box(kind: bytes, content: bytes | None) -> bytes:
    return (len(content) + 8).to_bytes(4) + kind + content if content else b""


def _named_colour_space(data: bytes) -> tuple[bytes, Any]:
    """The profile and the codes that stand for it."""
    with tempfile.TemporaryDirectory() as folder:
        # OpenImageIO opens only files with plain names and of some length.
        (copy := Path(folder, "copy.jxl")).write_bytes(data + bytes(256))
        file: Any = OpenImageIO.ImageInput.open(str(copy))
        if not file:
            raise ValueError(OpenImageIO.geterror())
        icc, cicp = (file.spec().getattribute(name) for name in ("ICCProfile", "CICP"))
        file.close()
    return bytes(icc), cicp and cicp[:2]
