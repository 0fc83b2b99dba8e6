"""HEIC, through libheif. It is an extra because the wheels hold an encoder that is under the GPL."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pillow_heif

from jaxhaze.media import xmp
from jaxhaze.media.formats import heif
from jaxhaze.media.photo import Metadata, Photo, Saving

HOLDS = {"grey", "alpha", "16 bits", "exif", "xmp", "icc", "cicp"}

_QUALITY = 70


def size(path: Path) -> tuple[int, int]:
    width, height = pillow_heif.open_heif(path.read_bytes()).size
    return height, width


def read(path: Path) -> Photo:
    """libheif turns it upright. `native` is the chroma subsampling."""
    data = path.read_bytes()
    file = pillow_heif.open_heif(data, convert_hdr_to_8bit=False)
    contents = heif.contents(data)
    metadata = Metadata(
        exif=(file.info.get("exif") or b"").removeprefix(b"Exif\0\0") or None,
        xmp=xmp.without_clip(file.info.get("xmp")),
        iptc=next((block["data"] for block in file.info["metadata"] if block["type"] == "iptc"), None),
        icc=file.info.get("icc_profile"),
        cicp=contents.cicp(),
    )
    lost = contents.lost()
    if metadata.xmp != file.info.get("xmp"):
        lost.append("the clip")
    return Photo(np.array(file), "heic", metadata, native=file.info.get("chroma"), lost=tuple(lost))


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    pixels, metadata = photo.pixels, photo.metadata
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[pixels.shape[2]] + ";16" * (pixels.itemsize > 1)
    options: dict[str, Any] = dict(exif=metadata.exif and b"Exif\0\0" + metadata.exif, xmp=metadata.xmp)
    options |= dict(icc_profile=metadata.icc, quality=saving.quality or _QUALITY, chroma=photo.native or 420)
    if metadata.cicp:
        options |= dict(color_primaries=metadata.cicp[0], transfer_characteristics=metadata.cicp[1])
    pillow_heif.encode(mode, pixels.shape[1::-1], pixels.tobytes(), file, **options)
