"""WebP, through Pillow."""

from pathlib import Path
from typing import BinaryIO

from PIL.WebPImagePlugin import WebPImageFile

from jaxhaze.media import orientation
from jaxhaze.media.formats import pillow
from jaxhaze.media.photo import SEVERAL_FRAMES, Photo, Saving, Unsupported

HOLDS = {"alpha", "exif", "xmp", "icc"}

# A lossy file does not say what quality it has.
_QUALITY = 90


def size(path: Path) -> tuple[int, int]:
    with WebPImageFile(path) as image:
        return orientation.upright_size(image.height, image.width, orientation.stated(pillow.metadata_of(image)))


def read(path: Path) -> Photo:
    """`native` is whether the file is lossy."""
    with WebPImageFile(path) as image:
        if image.n_frames > 1:
            raise Unsupported(SEVERAL_FRAMES)
        metadata, lossy = pillow.metadata_of(image), b"VP8L" not in path.read_bytes()
        return Photo(pillow.to_pixels(image), "webp", metadata, native=lossy, orientation=orientation.stated(metadata))


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    metadata, quality = photo.metadata, saving.quality or (_QUALITY if photo.native else 100)
    # For a lossless file, Pillow's `quality` is the effort.
    coding = dict(lossless=True, quality=20, exact=True) if quality == 100 else dict(quality=quality)
    blocks = dict(exif=metadata.exif or b"", xmp=metadata.xmp or b"", icc_profile=metadata.icc)
    pillow.from_pixels(photo.pixels).save(file, "webp", **coding, **blocks)
