"""Reading image files. Each is known by its content, and read by its module in `formats`."""

import contextlib
import dataclasses
import errno
import struct
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import numpy as np
from PIL.Image import DecompressionBombError

from jaxhaze.arrays import Pixels
from jaxhaze.errors import DamagedFile, JaxhazeError
from jaxhaze.media import exif, formats
from jaxhaze.media.colour import ADOBE_RGB_PRIMARIES, SRGB, Encoding
from jaxhaze.media.orientation import upright, upright_metadata
from jaxhaze.media.photo import LIMIT, MAX_PIXELS, Photo, Unsupported
from jaxhaze.media.pixels import colour_and_alpha


def read_photo(path: Path) -> Photo:
    """Upright, with metadata that is true of an edited copy."""
    with _reader(path) as reader:
        _checked_size(reader, path)
        photo: Photo = reader.read(path)
    pixels = upright(np.atleast_3d(photo.pixels), photo.orientation)
    metadata = upright_metadata(photo.metadata, pixels.shape)
    return dataclasses.replace(photo, pixels=pixels, metadata=metadata, encoding=_encoding(photo), orientation=1)


def read_rgb(path: Path) -> Pixels:
    """The stored values in three channels, whatever the file has."""
    colour, _ = colour_and_alpha(read_photo(path).pixels)
    return np.broadcast_to(colour, (*colour.shape[:2], 3))


def read_size(path: Path) -> tuple[int, int]:
    """The upright height and width, from the header alone."""
    with _reader(path) as reader:
        return _checked_size(reader, path)


@contextlib.contextmanager
def _reader(path: Path) -> Iterator[ModuleType]:
    reader = formats.module(formats.identify(path), path)
    try:
        yield reader
    except Unsupported as error:
        raise JaxhazeError(f"{path} {error}") from None
    except DecompressionBombError:
        raise JaxhazeError(f"{path} is too large; the limit is {LIMIT}") from None
    except MemoryError:
        raise JaxhazeError(f"{path} does not fit in this machine's memory") from None
    except Exception as error:  # decoders meet bad bytes with errors of every type
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise JaxhazeError(f"cannot read {path} ({error.strerror})") from None
        reason = "" if isinstance(error, struct.error | LookupError) else f" ({' '.join(str(error).split())})"
        raise DamagedFile(f"{path} is damaged or cut short{reason}") from None


def _checked_size(reader: ModuleType, path: Path) -> tuple[int, int]:
    height, width = reader.size(path)
    if height * width > MAX_PIXELS:
        raise Unsupported(f"is {width}×{height}; the limit is {LIMIT}")
    return height, width


def _encoding(photo: Photo) -> Encoding:
    metadata = photo.metadata
    coded = Encoding.from_cicp(*metadata.cicp) if metadata.cicp else None
    if metadata.icc and not (coded and coded.is_hdr):
        return Encoding.from_profile(metadata.icc)
    if coded and coded != SRGB:
        return coded
    return Encoding.of(2.2, ADOBE_RGB_PRIMARIES) if exif.says_adobe_rgb(metadata.exif) else photo.encoding
