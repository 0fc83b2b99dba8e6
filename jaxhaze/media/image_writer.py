"""Writing image files, through OpenImageIO."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxhaze.arrays import Pixels
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import atomically
from jaxhaze.media.image import Photo, oiio
from jaxhaze.media.pixels import colour_and_alpha, convert, to_unit

_ENCODING: dict[str, dict[str, Any]] = {
    "jpeg": {"compression": "jpeg:95", "jpeg:subsampling": "4:4:4"},
    "png": {"png:compressionLevel": 3, "png:filter": 16},
    "tiff": {"compression": "zip:3"},
    "webp": {"compression": "lossless:20"},
    "bmp": {},
}


def write_photo(path: Path, photo: Photo) -> None:
    """Writes atomically, in `photo.format`, with as much of the bit depth as that can hold."""
    pixels = _storable(photo, path)
    spec = oiio.ImageSpec(
        pixels.shape[1], pixels.shape[0], pixels.shape[2], pixels.dtype.name.replace("float32", "float")
    )
    if pixels.shape[2] == 2:
        spec.channelnames, spec.alpha_channel = ("Y", "A"), 1
    for item in photo.metadata:
        # A grey profile is not valid on the RGB that WebP makes of grey.
        if not (item.name == "ICCProfile" and pixels.shape[2] >= 3 > photo.pixels.shape[2]):
            spec.extra_attribs.append(item)
    for name, value in {**_ENCODING[photo.format], "oiio:UnassociatedAlpha": 1}.items():
        spec.attribute(name, value)
    with atomically(path) as partial:
        file = oiio.ImageOutput.create(photo.format)
        written = file.open(str(partial), spec) and file.write_image(np.ascontiguousarray(pixels))
        if not (file.close() and written):
            reason = " ".join(file.geterror().replace(str(partial), str(path)).split())
            raise JaxhazeError(f"cannot write {path} ({reason})")


def _storable(photo: Photo, path: Path) -> Pixels:
    pixels = photo.pixels
    colour, alpha = colour_and_alpha(pixels)
    if photo.format == "jpeg" and alpha is not None:
        if to_unit(alpha.min()) < 1:
            raise JaxhazeError(f"{path} cannot keep the picture's transparency; write PNG, TIFF or WebP")
        pixels = colour
    if (photo.format, pixels.shape[2]) in (("webp", 1), ("webp", 2), ("bmp", 2)):
        pixels = pixels[..., [0, 0, 0, 1][: pixels.shape[2] + 2]]
    if pixels.dtype == np.uint8 or photo.format not in ("png", "tiff"):
        return convert(pixels, np.uint8)
    return convert(pixels, np.float32 if photo.format == "tiff" and pixels.dtype.kind == "f" else np.uint16)
