"""The eight EXIF orientations."""

from jaxhaze.arrays import Pixels
from jaxhaze.media import exif, xmp
from jaxhaze.media.photo import Metadata

# The steps that turn each orientation upright, in this order. Mirroring swaps left and right.
_TRANSPOSED = (5, 6, 7, 8)
_MIRRORED = (2, 3, 6, 7)
_FLIPPED = (3, 4, 7, 8)


def stated(metadata: Metadata) -> int:
    in_xmp = xmp.value(metadata.xmp, "tiff:Orientation") or ""
    return exif.orientation(metadata.exif) or (int(in_xmp) if in_xmp.isdecimal() else 1)


def upright_size(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if orientation in _TRANSPOSED else (height, width)


def upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation in _TRANSPOSED:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _MIRRORED:
        pixels = pixels[:, ::-1]
    if orientation in _FLIPPED:
        pixels = pixels[::-1]
    return pixels


def upright_metadata(metadata: Metadata, shape: tuple[int, ...]) -> Metadata:
    """Returns a file's metadata for its picture once that is upright, with `shape`."""
    return _tagged(_with_regions_turned(metadata, stated(metadata), shape), 1, shape)


def as_stored(pixels: Pixels, metadata: Metadata, orientation: int) -> tuple[Pixels, Metadata]:
    """Turns an upright picture and its metadata back to `orientation`."""
    inverse = {6: 8, 8: 6}.get(orientation, orientation)
    pixels = upright(pixels, inverse)
    return pixels, _tagged(_with_regions_turned(metadata, inverse, pixels.shape), orientation, pixels.shape)


def _tagged(metadata: Metadata, orientation: int, shape: tuple[int, ...]) -> Metadata:
    return metadata._replace(
        exif=metadata.exif and exif.updated(metadata.exif, orientation, shape),
        xmp=metadata.xmp and xmp.with_value(metadata.xmp, "tiff:Orientation", orientation),
    )


def _with_regions_turned(metadata: Metadata, orientation: int, shape: tuple[int, ...]) -> Metadata:
    """Moves faces and other marked regions as `upright` moves the pixels. `shape` is that of its result."""
    height, width = shape[:2]
    block, packet = metadata.exif or b"", metadata.xmp or b""
    if orientation in _TRANSPOSED:
        block = exif.transpose_subject(block)
        packet = xmp.transpose_regions(packet, height, width)
    if orientation in _MIRRORED:
        block = exif.mirror_subject(block, "x", width)
        packet = xmp.mirror_regions(packet, "x", width)
    if orientation in _FLIPPED:
        block = exif.mirror_subject(block, "y", height)
        packet = xmp.mirror_regions(packet, "y", height)
    return metadata._replace(exif=block or None, xmp=packet or None)
