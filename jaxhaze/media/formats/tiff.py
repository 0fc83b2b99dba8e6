"""TIFF and GeoTIFF, through tifffile."""

import dataclasses
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from PIL.TiffImagePlugin import TiffImageFile

from jaxhaze.arrays import Pixels
from jaxhaze.media import exif, formats, orientation
from jaxhaze.media.colour import LINEAR, SRGB
from jaxhaze.media.formats import pillow
from jaxhaze.media.photo import SEVERAL_FRAMES, Metadata, Photo, Saving, Unsupported
from jaxhaze.media.pixels import OVERSHOOT, colour_and_alpha, from_unit, to_unit

HOLDS = {"grey", "grey with alpha", "alpha", "16 bits", "floats", "exif", "xmp", "iptc", "icc", "native colour"}

_XMP, _IPTC, _ICC, _LAYERS, _DNG_VERSION = 700, 33723, 34675, 37724, 50706
_GDAL_METADATA, _NODATA = 42112, 42113
_GEO = {33550, 33922, 34264, 34735, 34736, 34737, 50844}
_COLOUR = {301, 318, 319}

# Tags about how the old file stored its pixels.
_STORAGE = {*range(254, 267), 273, *range(277, 282), 284, 288, 289, 292, 293, 297, 317, *range(320, 326), 330}
_STORAGE |= {332, 333, 334, *range(338, 342), 347, 400, *range(512, 533), 32995, 32996, 32997, 32998, 50674}

_LOSSLESS = {1: None, 5: "lzw", 32773: "packbits", 50000: "zstd", 34925: "lzma"}
_PHOTOMETRIC = tifffile.PHOTOMETRIC

_SIGNED_WHITE = 2**15 - 1

# A classic TIFF ends at 4 GiB, and compression can make noise a little larger.
_CLASSIC_BYTES = 3 * 2**30


class Native(NamedTuple):
    """The defaults are for a picture from another format."""

    order: str | None = None
    tags: tuple[exif.Entry, ...] = ()
    compression: int = 8
    tile: tuple[int, int] | None = None
    photometric: str | None = None
    dtype: Any = None
    #: Channels that are neither colour nor alpha, such as near infrared.
    bands: Pixels | None = None
    #: The value that marks a gap in a map, and which samples of colour have it.
    nodata: tuple[float, Pixels] | None = None
    #: Whether the photo's alpha is the file's, and not only the gaps.
    has_alpha: bool = True
    #: How the source's pixels were stored.
    orientation: int = 1


def size(path: Path) -> tuple[int, int]:
    with tifffile.TiffFile(path) as file:
        page = _picture(file)
        return orientation.upright_size(page.imagelength, page.imagewidth, page.tags.valueof(exif.ORIENTATION, 1))


def read(path: Path) -> Photo:
    with tifffile.TiffFile(path) as file:
        if _DNG_VERSION in file.pages.first.tags:
            return formats.module("raw", path).read(path)
        page, (metadata, lost) = _picture(file), metadata_of(file)
        handled = {*_STORAGE, *exif.DESCRIPTIVE, *exif.POINTERS, _XMP, _IPTC, _ICC, _LAYERS}
        tags = tuple(_true_after_editing(exif.entry(file, tag)) for tag in page.tags if tag.code not in handled)
        tile = (page.tilelength, page.tilewidth) if page.is_tiled else None
        turned = int(page.tags.valueof(exif.ORIENTATION, 1))
        native = Native(file.byteorder, tags, page.compression, tile, orientation=turned)
        lost += ("Photoshop's layers",) * (_LAYERS in page.tags)
        lost += ("the mask",) * any(other.is_mask for other in file.pages if isinstance(other, tifffile.TiffPage))
        if _is_plain(page):
            samples = orientation.upright(_samples(page), turned)  # all of them, before they are split
            photo = _with_roles(page, Photo(samples, "tiff", metadata, native=native, lost=lost))
        else:  # Pillow knows palettes, inks and the like, and turns them upright itself
            metadata = metadata._replace(icc=metadata.icc if (metadata.icc or b"")[16:19] == b"RGB" else None)
            photo = Photo(
                _through_pillow(path, page), "tiff", metadata, native=native._replace(compression=8), lost=lost
            )
    codes = {tag.code for tag in tags}
    names = {
        "the map position": codes & _GEO,
        "other TIFF tags": codes - _GEO - {_NODATA},
        "the extra bands": photo.native.bands is not None,
    }
    return dataclasses.replace(photo, native_names=tuple(name for name, present in names.items() if present))


def metadata_of(file: tifffile.TiffFile) -> tuple[Metadata, tuple[str, ...]]:
    """With the names of what cannot be carried."""
    tags, (block, had_maker_notes) = exif.directory(file), exif.from_tiff(file)
    packet, iptc, icc = (exif.entry(file, tags[code]).value if code in tags else None for code in (_XMP, _IPTC, _ICC))
    return Metadata(block, packet, iptc, icc), ("the maker notes",) * had_maker_notes


def write(file: BinaryIO, photo: Photo, saving: Saving) -> list[str]:
    native, metadata = photo.native or Native(), photo.metadata
    samples, roles = _all_samples(photo.pixels, native)
    if not saving.strip_metadata and any(tag.code in _GEO for tag in native.tags):
        # A map's position is that of the pixels as they were stored.
        samples, metadata = orientation.as_stored(samples, metadata, native.orientation)
    big = samples.nbytes > _CLASSIC_BYTES
    order, first = exif.first_entries(metadata.exif or b"")
    order = native.order or order
    if big or (metadata.exif or b"")[:2] != {"<": b"II", ">": b"MM"}[order]:
        first = {code: entry for code, entry in first.items() if code not in exif.POINTERS}
    resolution = _resolution(
        {code: first.pop(code).value for code in (282, 283, 296) if code in first}, order, metadata
    )

    # By name, because tifffile refuses pointers that are given by their codes.
    tags: list[Any] = [
        (tifffile.TIFF.TAGS[e.code] if e.code in exif.POINTERS else e.code, *e[1:]) for e in first.values()
    ]
    tags += [tag for tag in native.tags if tag.code in {*_COLOUR, _NODATA} or not saving.strip_metadata]
    blocks = {(_XMP, 1): metadata.xmp, (_IPTC, 7): metadata.iptc, (_ICC, 7): metadata.icc}
    tags += [(code, kind, len(block), block) for (code, kind), block in blocks.items() if block]

    with tifffile.TiffWriter(file, bigtiff=big, byteorder=order, shaped=False, ome=False) as writer:  # type: ignore[arg-type]
        if first.keys() & exif.POINTERS:
            # An EXIF block is a TIFF without pixels. Placed at the start, every position in it stays true.
            writer.filehandle.write((metadata.exif or b"")[8:])
        writer.write(
            samples[..., 0] if samples.shape[2] == 1 else samples,
            photometric=native.photometric or ("rgb" if photo.pixels.shape[2] >= 3 else "minisblack"),
            planarconfig="contig" if samples.shape[2] > 1 else None,
            extrasamples=roles or None,
            tile=native.tile,
            software=False,
            extratags=[_packable(order, *tag) for tag in tags],
            **resolution,
            **_compression(native, samples, saving),
        )
    return ["the camera's EXIF"] * (big and bool(metadata.exif))


def _picture(file: tifffile.TiffFile) -> Any:
    """The one full picture, beside which a file may have smaller copies and masks."""
    pages: list[Any] = [page.aspage() for page in file.pages]
    pictures = [page for page in pages if not page.is_mask] or pages
    largest = max(pictures, key=lambda page: page.imagelength * page.imagewidth)
    if sum(page.shape == largest.shape for page in pictures) > 1 or largest.imagedepth > 1:
        raise Unsupported(SEVERAL_FRAMES)
    return largest


def _is_plain(page: Any) -> bool:
    if page.compression == tifffile.COMPRESSION.OJPEG:  # only libtiff finds its tables
        return False
    decoded_to_rgb = page.photometric == _PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
    grey_or_rgb = page.photometric in (_PHOTOMETRIC.MINISBLACK, _PHOTOMETRIC.RGB) or decoded_to_rgb
    return grey_or_rgb and page.bitspersample != 1 and page.compression in tifffile.TIFF.DECOMPRESSORS


def _samples(page: Any) -> Pixels:
    if page.dtype is None or page.dtype.name not in ("uint8", "uint16", "int16", "float16", "float32", "float64"):
        raise Unsupported(f"has samples of {page.dtype}, which is not a photo's layout")
    samples = page.asarray(squeeze=False)
    samples = np.moveaxis(samples[:, 0], 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    if samples.dtype.kind == "u" and isinstance(bits := page.bitspersample, int) and bits < 8 * samples.itemsize:
        return from_unit(samples / np.float32(2**bits - 1), samples.dtype)
    return samples


def _through_pillow(path: Path, page: Any) -> Pixels:
    try:
        with TiffImageFile(path) as image:
            image.seek(page.index)
            if image.mode.startswith("I;16"):
                return ~np.asarray(image).astype(np.uint16) if page.photometric == 0 else np.asarray(image, np.uint16)
            return pillow.to_pixels(image)
    except (SyntaxError, KeyError):
        raise Unsupported("is a kind of TIFF that cannot be read; save it as RGB") from None


def _with_roles(page: Any, photo: Photo) -> Photo:
    """Sorts the samples into colour, alpha and other bands. A map's gaps become transparent."""
    samples, roles = photo.pixels, list(page.extrasamples)
    count = samples.shape[2]
    alpha_at = next((count - len(roles) + i for i, role in enumerate(roles) if role), None)
    others = [channel for channel in range(count) if channel != alpha_at]
    colours, bands = np.split(others, [3 if len(others) >= 3 else 1])
    photometric = "minisblack" if page.photometric == _PHOTOMETRIC.MINISBLACK else None
    native = photo.native._replace(photometric=photometric, dtype=samples.dtype, has_alpha=alpha_at is not None)
    pixels = samples
    if len(bands):
        native = native._replace(bands=samples[..., bands])
        pixels = samples[..., [*colours, *([] if alpha_at is None else [alpha_at])]]
    scale = _SIGNED_WHITE if samples.dtype.kind == "i" else 1
    if scale != 1:  # as floats, whose values below 0 pass through
        pixels = pixels / np.float32(scale)
    if tifffile.EXTRASAMPLE.ASSOCALPHA in roles:
        pixels = _unpremultiplied(pixels)
    if (nodata := page.tags.valueof(_NODATA)) is not None:
        value, (colour, alpha) = float(nodata), colour_and_alpha(pixels)
        gaps = (
            np.isnan(colour)
            if np.isnan(value)
            else colour == (value if scale == 1 else np.float32(value) / np.float32(scale))
        )
        native, shown = native._replace(nodata=(value, gaps)), ~gaps.all(-1, keepdims=True)
        pixels = np.dstack([colour, shown * (from_unit(np.ones(1), pixels.dtype) if alpha is None else alpha)])
    # Only linear light goes far past 1. Other floats without a profile are taken as sRGB, as arrays are.
    linear = pixels.dtype.kind == "f" and np.nanmax(pixels) > 1 + OVERSHOOT
    return dataclasses.replace(photo, pixels=pixels, native=native, encoding=LINEAR if linear else SRGB)


def _unpremultiplied(pixels: Pixels) -> Pixels:
    straight = pixels.copy()
    for row in straight:
        colour = to_unit(row[:, :-1]) / np.maximum(to_unit(row[:, -1:]), 1e-6)
        row[:, :-1] = colour if row.dtype.kind == "f" else from_unit(colour, row.dtype)
    return straight


def _all_samples(pixels: Pixels, native: Native) -> tuple[Pixels, list[int]]:
    """The inverse of `_with_roles`, with the role of each sample that is not the photometric's own."""
    if native.dtype == np.int16:
        pixels = np.rint(pixels * _SIGNED_WHITE).clip(-_SIGNED_WHITE - 1, _SIGNED_WHITE)
    colour, alpha = colour_and_alpha(pixels.astype(native.dtype or pixels.dtype, copy=False))
    if native.nodata:
        value, gaps = native.nodata
        if colour.dtype.kind != "f":  # a pixel that dehazing has made black must not become a gap
            colour = np.where(colour == value, value - 1 if value > 0 else value + 1, colour).astype(colour.dtype)
        colour = np.where(gaps, value, colour).astype(colour.dtype)
    parts = [(colour, [0] * (colour.shape[2] - 1) if native.photometric else [])]
    if native.bands is not None:
        parts.append((native.bands, [0] * native.bands.shape[2]))
    if alpha is not None and native.has_alpha:
        parts.append((alpha, [tifffile.EXTRASAMPLE.UNASSALPHA]))
    samples = np.dstack([part for part, _ in parts]) if len(parts) > 1 else colour
    return samples, [role for _, roles in parts for role in roles]


def _true_after_editing(entry: exif.Entry) -> exif.Entry:
    if entry.code != _GDAL_METADATA:
        return entry
    return entry._replace(value=re.sub(rb'\s*<Item name="STATISTICS_[^<]*</Item>', b"", entry.value))


def _packable(order: str, code: int | str, kind: int, length: int, value: bytes) -> tuple[Any, ...]:
    if kind in (5, 10):  # tifffile miscounts fractions that are given as bytes
        return code, kind, length, struct.unpack(f"{order}{2 * length}{'I' if kind == 5 else 'i'}", value), True
    return code, kind, length, value, True


def _resolution(values: dict[int, bytes], order: str, metadata: Metadata) -> dict[str, Any]:
    fractions = [struct.unpack(order + "II", values[code]) for code in (282, 283) if len(values.get(code, b"")) == 8]
    if len(fractions) < 2 or not all(denominator for _, denominator in fractions):
        return dict(resolution=metadata.dpi)
    unit = int.from_bytes(values.get(296, b""), "little" if order == "<" else "big")
    return dict(resolution=fractions, resolutionunit=unit if unit in (1, 2, 3) else 2)


def _compression(native: Native, samples: Pixels, saving: Saving) -> dict[str, Any]:
    if native.compression == 7 and samples.dtype == np.uint8 and samples.shape[2] in (1, 3) and not native.nodata:
        return dict(compression="jpeg", compressionargs=dict(level=saving.quality or 95))
    method = _LOSSLESS.get(native.compression, "zlib")
    level = dict(compressionargs=dict(level=3)) if method == "zlib" else {}
    return dict(compression=method, predictor=method not in (None, "packbits"), **level)
