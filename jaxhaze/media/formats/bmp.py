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
        return Photo(pillow.to_pixels(image), "bmp", pillow.metadata_of(image))


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    # Pillow writes alpha with a header under which no reader takes it for alpha.
    pixels = np.ascontiguousarray(photo.pixels[..., 0] if photo.pixels.shape[2] == 1 else photo.pixels)
    file.write(imagecodecs.bmp_encode(pixels, ppm=round((photo.metadata.dpi or (96,))[0] / 0.0254)))
