"""The eight EXIF orientations."""

from jaxhaze.arrays import Pixels
from jaxhaze.media import exif, xmp
from jaxhaze.media.photo import Metadata


def stated(metadata: Metadata) -> int:
    in_xmp = xmp.value(metadata.xmp, "tiff:Orientation") or ""
    return exif.orientation(metadata.exif) or (int(in_xmp) if in_xmp.isdecimal() else 1)


def upright_size(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if 5 <= orientation <= 8 else (height, width)


def upright(pixels: Pixels, orientation: int) -> Pixels:
    pixels = pixels.swapaxes(0, 1) if 5 <= orientation <= 8 else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def as_oriented(pixels: Pixels, orientation: int) -> Pixels:
    """The inverse of `upright`."""
    return upright(pixels, {6: 8, 8: 6}.get(orientation, orientation))


def reoriented(metadata: Metadata, orientation: int, shape: tuple[int, ...]) -> Metadata:
    """For pixels that are now stored in `orientation`, with `shape`."""
    return metadata._replace(
        exif=metadata.exif and exif.updated(metadata.exif, orientation, shape),
        xmp=metadata.xmp and xmp.with_value(metadata.xmp, "tiff:Orientation", orientation),
    )
