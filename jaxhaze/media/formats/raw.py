"""Camera raw files, developed by LibRaw to 16-bit sRGB with the camera's white balance. They are only read."""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rawpy
import tifffile
from PIL.JpegImagePlugin import JpegImageFile

from jaxhaze.media import exif
from jaxhaze.media.formats import pillow, tiff
from jaxhaze.media.photo import LIMIT, Metadata, Photo, Unsupported


def size(path: Path) -> tuple[int, int]:
    with _opened(path) as raw:
        sizes = raw.sizes
    return (sizes.width, sizes.height) if sizes.flip & 4 else (sizes.height, sizes.width)


def read(path: Path) -> Photo:
    with _opened(path) as raw:
        metadata, lost = _metadata(path, raw)
        pixels = raw.postprocess(use_camera_wb=True, output_bps=16, gamma=(2.4, 12.92))
    # The camera's own colour setting is about its JPEGs.
    block = metadata.exif and exif.as_srgb(metadata.exif)
    return Photo(pixels, "raw", metadata._replace(exif=block, icc=None), lost=lost)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, rawpy.RawPy() as raw:
            raw.open_buffer(file)
            yield raw
    except rawpy.LibRawFileUnsupportedError:
        raise Unsupported("is not a raw file that this version of LibRaw knows") from None
    except rawpy.LibRawTooBigError:
        raise Unsupported(f"is too large; the limit is {LIMIT}") from None


def _metadata(path: Path, raw: Any) -> tuple[Metadata, tuple[str, ...]]:
    """Most raw files are TIFFs. Some others keep their EXIF in the preview."""
    with contextlib.suppress(tifffile.TiffFileError), tifffile.TiffFile(path) as file:
        return tiff.metadata_of(file)[0], ("the maker notes and the raw file's own tags",)
    with contextlib.suppress(rawpy.LibRawError, SyntaxError, TypeError):
        if (metadata := pillow.metadata_of(JpegImageFile(io.BytesIO(raw.extract_thumb().data)))).exif:
            return metadata, ()
    return Metadata(), ("the camera's metadata",)
