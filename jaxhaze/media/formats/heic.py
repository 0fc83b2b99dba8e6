"""HEIC. Its one encoder is under the GPL, so writing needs an extra."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jaxhaze.media import formats
from jaxhaze.media.formats import heif
from jaxhaze.media.photo import Photo, Saving, Unsupported

HOLDS = {"grey", "alpha", "16 bits", "exif", "xmp", "icc", "cicp"}

_QUALITY = 70


def size(path: Path) -> tuple[int, int]:
    width, height = heif.opened(path).size
    return height, width


def read(path: Path) -> Photo:
    """libheif turns it upright. `native` is the chroma subsampling."""
    file = heif.opened(path)
    metadata, lost = heif.metadata_of(file)
    return Photo(np.array(file), "heic", metadata, native=file.info.get("chroma"), lost=lost)


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    try:
        import pillow_heif
    except ModuleNotFoundError:
        raise Unsupported(formats.needs_extra("heic")) from None

    pixels, metadata = photo.pixels, photo.metadata
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[pixels.shape[2]] + ";16" * (pixels.itemsize > 1)
    options: dict[str, Any] = dict(exif=metadata.exif and b"Exif\0\0" + metadata.exif, xmp=metadata.xmp)
    options |= dict(icc_profile=metadata.icc, quality=saving.quality or _QUALITY, chroma=photo.native or 420)
    if metadata.cicp:
        options |= dict(color_primaries=metadata.cicp[0], transfer_characteristics=metadata.cicp[1])
    pillow_heif.encode(mode, pixels.shape[1::-1], pixels.tobytes(), file, **options)
