"""Between Pillow's images and arrays, for the formats that it handles."""

import io

import numpy as np
from PIL import Image

from jaxhaze.arrays import Pixels
from jaxhaze.media.photo import MAX_PIXELS, Metadata

# Pillow refuses a phone's 200 megapixels, and has only this one setting for the whole process.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def metadata_of(image: Image.Image) -> Metadata:
    info = image.info
    block = (info.get("exif") or b"").removeprefix(b"Exif\0\0")
    # A print profile is applied by `to_pixels`, and then no longer describes them.
    icc = None if image.mode in ("CMYK", "LAB") else info.get("icc_profile")
    dpi = info.get("dpi") if all(x > 0 for x in info.get("dpi", [0])) else None
    return Metadata(block or None, info.get("xmp") or None, None, icc or None, None, dpi)


def to_pixels(image: Image.Image) -> Pixels:
    """8-bit grey or RGB, with alpha if it has any."""
    profile = image.info.get("icc_profile") or b""
    if image.mode == "CMYK" and profile[16:20] == b"CMYK":
        from PIL import ImageCms

        srgb = ImageCms.createProfile("sRGB")
        return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))


def from_pixels(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
