"""BMP, through Pillow."""

from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile

from jaxhaze.media.formats import pillow
from jaxhaze.media.photo import Photo, Saving

HOLDS = {"grey", "alpha"}


def size(path: Path) -> tuple[int, int]:
    with BmpImageFile(path) as image:
        return image.height, image.width


def read(path: Path) -> Photo:
    with BmpImageFile(path) as image:
        pixels = pillow.to_pixels(image)
        # BMP stores grey as a palette, and Pillow recognises only one way of writing that.
        if image.mode == "P" and (pixels == pixels[..., :1]).all():
            pixels = pixels[..., :1]
        return Photo(pixels, "bmp", pillow.metadata_of(image))


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    dpi = photo.metadata.dpi or (96, 96)
    if photo.pixels.shape[2] == 4:  # Pillow writes alpha with a header under which no reader takes it for alpha
        file.write(imagecodecs.bmp_encode(np.ascontiguousarray(photo.pixels), ppm=round(dpi[0] / 0.0254)))
    else:
        pillow.from_pixels(photo.pixels).save(file, "bmp", dpi=dpi)
